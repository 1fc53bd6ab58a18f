"""Compares algorithms over the task suite, by the normalised scores of their runs.

A run's *normalised score* is its score against a table of `pretrained-v1`, divided by a fair share. So 1 means as good
as that network on any task, and 0 means that the run never wins. On the ladder, they are ranked by exploitability.
"""

import contextlib
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from railgym.agents.source import Kind
from railgym.agents.tasks import Task
from railgym.arena.benchmarking.caveats import has_several_seeds
from railgym.arena.benchmarking.grid import are_all_exact, exploitabilities_on, scores_on
from railgym.arena.benchmarking.groups import Group
from railgym.arena.benchmarking.records import (
    LADDER_REFERENCE_KEY,
    REFERENCE,
    REFERENCE_KEY,
    Algorithm,
    Figure,
    Grid,
    Point,
    Run,
)
from railgym.arena.execution.entrant import Entrant
from railgym.arena.stats.aggregates import are_told_apart, iqm_over_tasks, mean_over_tasks, probability_of_improvement
from railgym.arena.stats.intervals import Z


def describe_run(entrant: Entrant, task: Task) -> Run:
    """All that the benchmark says of a run. Its scores are 0 until it has played."""
    config, progress, players = config_of(entrant), entrant.progress, task.rules().num_players
    key = LADDER_REFERENCE_KEY if task.is_rung else REFERENCE_KEY
    curve = [
        Point(own["steps"], own["seconds"], own.get("simulator_calls"), players * own[key], own.get("exploitability"))
        for own in progress.get("curve", [])
        if key in own
    ]
    return Run(
        name=entrant.name,
        task=task.name,
        seed=config.get("seed"),
        step_budget=config.get("steps"),
        minute_budget=config.get("minutes"),
        evaluations=_settings(config).get("evaluations"),
        finished=progress.get("finished"),
        steps=progress.get("steps") or None,
        seconds=progress.get("seconds") or None,
        simulator_calls=progress.get("simulator_calls") or None,
        curve=curve,
        score=0.0,
        normalised_score=0.0,
        kept=_kept(config),
        counts_itself=progress.get("counts_itself") is not False,
    )


def config_of(entrant: Entrant) -> dict[str, Any]:
    with contextlib.suppress(ValueError):  # grouping has warned of it
        return entrant.config or {}
    return {}


def _kept(config: dict[str, Any]) -> str | None:
    settings = _settings(config)
    if not settings:
        return None
    if settings.get("keep_last") or not settings.get("evaluations"):
        return "the last"
    picks_by_reference = settings.get("by_pretrained") and not settings.get("by_regret")
    return f"the best against {REFERENCE} itself" if picks_by_reference else "the best"


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    settings = config.get("settings")
    return settings if isinstance(settings, dict) else {}


def head_start(entrant: Entrant) -> str:
    """What a run had beyond self-play from nothing; empty if it had nothing."""
    config, parts = config_of(entrant), []
    if config.get("start_from"):
        parts.append(f"warm start from {config['start_from']}")
    opponents = _settings(config).get("opponents")
    if opponents and isinstance(opponents, list):
        parts.append(f"trained against {' and '.join(map(str, opponents))}")
    return ", ".join(parts)


def without_copies(entrants: Sequence[Entrant]) -> tuple[list[Entrant], list[str]]:
    """Runs with the same settings, seed and weights are one run. Returns the first of each, and notes."""
    firsts: dict[str, Entrant] = {}
    kept, notes = [], []
    for number, entrant in enumerate(entrants):
        config, play = config_of(entrant), entrant.checksum or number
        if entrant.kind is Kind.PICKLE and config.get("steps"):  # its checksum covers its clock too
            play = config["seed"]
        settings = {key: value for key, value in config.items() if key != "seed"}
        key = json.dumps([play, str(entrant.trained_for), settings], sort_keys=True)
        twin = firsts.setdefault(key, entrant)
        first = firsts.setdefault(f"{key} {config['seed']}", entrant) if "seed" in config else entrant
        if first is not entrant:
            notes.append(f"{entrant.name} is the same run as {first.name}, so the two count once.")
            continue
        kept.append(entrant)
        if twin is not entrant:
            notes.append(f"{entrant.name} has the same weights as {twin.name}, so they show nothing about seeds.")
    return kept, notes


def name_algorithms(groups_by_task: Mapping[str, Sequence[Group]]) -> dict[tuple[str, str], str]:
    """A name for each task and group label. Where an algorithm was run with several settings, the label is added."""
    same_task: dict[tuple[str, str], list[Group]] = defaultdict(list)
    for task, groups in groups_by_task.items():
        for group in groups:
            recorded = getattr(group.runs[0].agent, "record", {}).get("algorithm")
            algorithm = str(config_of(group.runs[0]).get("algorithm") or recorded or group.label or "unknown")
            extra = head_start(group.runs[0])
            same_task[task, f"{algorithm} ({extra})" if extra else algorithm].append(group)
    varied = {
        algorithm
        for (_, algorithm), (first, *others) in same_task.items()
        if any(other.config is None or other.config != first.config for other in others)
    }
    return {
        (task, group.label): f"{algorithm} ({_what_differs(group, groups)})" if algorithm in varied else algorithm
        for (task, algorithm), groups in same_task.items()
        for group in groups
    }


def _what_differs(group: Group, groups: Sequence[Group]) -> str:
    """The folders of a `--grid` name their settings, which is enough if no two groups have the same."""
    settings = {own.label: " ".join(part for part in own.folder if "=" in part) for own in groups}
    is_enough = settings[group.label] and list(settings.values()).count(settings[group.label]) == 1
    return settings[group.label] if is_enough else group.label or "."


def compare(grid: Grid, tasks: Sequence[str]) -> list[Algorithm]:
    """`tasks` are those that every algorithm has."""
    scores = {name: [scores_on(runs, task) for task in tasks] for name, runs in grid.items()}
    exploits = {name: [exploitabilities_on(runs, task) for task in tasks] for name, runs in grid.items()}
    merits = scores  # higher is better
    if are_all_exact(grid, tasks):
        merits = {name: [[-round(figure, 9) for figure in runs] for runs in own] for name, own in exploits.items()}
    comparable = [name for name, runs in grid.items() if has_several_seeds(runs, tasks)]
    algorithms = []
    for name, own in scores.items():
        iqm, low, high = iqm_over_tasks(own).values() if tasks else (None, None, None)
        if iqm is not None and low is not None and high is not None and high - low < 1e-9:
            # Runs that score the very same may differ by less than their games can show.
            half = Z / math.sqrt(min(run.games or 1 for run in grid[name]))
            low, high = max(iqm - half, 0.0), iqm + half
        others = [other for other in comparable if other != name and name in comparable]
        beats = {other: probability_of_improvement(merits[name], merits[other]) for other in others}
        alike = [other for other in others if not are_told_apart(*(merits[key] for key in sorted([name, other])))]
        exploitability = Figure(*mean_over_tasks(exploits[name])) if tasks and all(exploits[name]) else None
        algorithms.append(Algorithm(name, iqm, low, high, beats, grid[name], alike, exploitability))
    return algorithms
