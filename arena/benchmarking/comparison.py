"""Compares algorithms over the task suite, by the normalised scores of their runs.

A run's *normalised score* is its score against a table of `pretrained-v1`, divided by a fair share. So 1 means as good
as that network on any task, and 0 means that the run never wins.
"""

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from railgym.agents.tasks import Task
from railgym.arena.benchmarking.grid import describe_gaps, scores_on
from railgym.arena.benchmarking.groups import Group
from railgym.arena.benchmarking.records import REFERENCE, REFERENCE_KEY, Algorithm, Grid, Point, Run
from railgym.arena.execution.entrant import Entrant
from railgym.arena.stats.aggregates import iqm_over_tasks, probability_of_improvement


def describe_run(entrant: Entrant, task: Task) -> Run:
    """All that the benchmark says of a run. Its scores are 0 until it has played."""
    config, progress, players = _config(entrant), entrant.progress, task.rules().num_players
    curve = [
        Point(point["steps"], point["seconds"], point.get("simulator_calls"), players * point[REFERENCE_KEY])
        for point in progress.get("curve", [])
        if REFERENCE_KEY in point
    ]
    return Run(
        name=entrant.name,
        task=task.name,
        seed=config.get("seed"),
        step_budget=config.get("steps"),
        minute_budget=config.get("minutes"),
        evaluations=config.get("settings", {}).get("evaluations"),
        finished=progress.get("finished"),
        steps=progress.get("steps") or None,
        seconds=progress.get("seconds") or None,
        simulator_calls=progress.get("simulator_calls") or None,
        curve=curve,
        score=0.0,
        normalised_score=0.0,
    )


def _config(entrant: Entrant) -> dict[str, Any]:
    with contextlib.suppress(ValueError):  # grouping has warned of it
        return entrant.config or {}
    return {}


def name_algorithms(groups_by_task: Mapping[str, Sequence[Group]]) -> dict[tuple[str, str], str]:
    """A name for each task and group label. Where an algorithm was run with several settings, the label is added."""
    same_task: dict[tuple[str, str], list[Group]] = defaultdict(list)
    for task, groups in groups_by_task.items():
        for group in groups:
            recorded = getattr(group.runs[0].agent, "record", {}).get("algorithm")
            algorithm = _config(group.runs[0]).get("algorithm") or recorded or group.label or "unknown"
            same_task[task, str(algorithm)].append(group)
    varied = {
        algorithm
        for (_, algorithm), (first, *others) in same_task.items()
        if any(other.config is None or other.config != first.config for other in others)
    }
    return {
        (task, group.label): f"{algorithm} ({group.label or '.'})" if algorithm in varied else algorithm
        for (task, algorithm), groups in same_task.items()
        for group in groups
    }


def compare(runs: Grid, tasks: Sequence[str]) -> list[Algorithm]:
    """`tasks` are those that every algorithm has."""
    by_task = {name: [scores_on(own, task) for task in tasks] for name, own in runs.items()}
    algorithms = []
    for name, scores in by_task.items():
        figures = iqm_over_tasks(scores) if tasks else dict.fromkeys(("iqm", "low", "high"))
        others = [other for other in runs if other != name and tasks]
        beats = {other: probability_of_improvement(scores, by_task[other]) for other in others}
        algorithms.append(Algorithm(name, figures["iqm"], figures["low"], figures["high"], beats, runs[name]))
    return algorithms


def comparison_notes(runs: Grid, tasks: Sequence[str]) -> list[str]:
    notes = [f"A normalised score is the score against {REFERENCE} divided by a fair share, so 1 is as good as it."]
    if gaps := describe_gaps(runs):
        shared = ", ".join(tasks) or "none"
        notes.append(f"The grid is uneven: {gaps}. The IQM is over the tasks that all algorithms have: {shared}.")
    budgets = {name: sorted({_budget(run) for run in own}) for name, own in runs.items()}
    if len({budget for own in budgets.values() for budget in own}) > 1:
        listed = "; ".join(f"{name} had {' or '.join(own)}" for name, own in budgets.items())
        notes.append(f"The budgets differ: {listed}.")
    for name, own in runs.items():
        notes += [f"{run.name} has not finished training." for run in own if run.finished is False]
        if without := sum(not run.curve for run in own):
            notes.append(f"Of the runs of {name}, {without} logged no score against {REFERENCE}, and so draw no curve.")
    return notes


def _budget(run: Run) -> str:
    if run.step_budget:
        return f"{run.step_budget:,} steps"
    return f"{run.minute_budget:g} min" if run.minute_budget else "an unknown budget"
