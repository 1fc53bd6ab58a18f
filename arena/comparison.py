"""Compares algorithms over the task suite, by the normalised scores of their runs.

A run's *normalised score* is its score against a table of `pretrained-v1`, divided by a fair share. So 1 means as good
as that network on any task, and 0 means that the run never wins.
"""

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from railgym.agents.runs import read_progress, read_run_config
from railgym.agents.tasks import Task
from railgym.arena.entrant import Entrant
from railgym.arena.groups import Group
from railgym.arena.scoring import REFERENCE, REFERENCE_KEY
from railgym.arena.stats.aggregates import iqm_over_tasks, probability_of_improvement
from railgym.arena.stats.grid import describe_gaps, scores_on, shared_tasks

Run = dict[str, Any]
RunsByAlgorithm = dict[str, list[Run]]
_COSTS = ("steps", "seconds", "simulator_calls")


def describe_run(entrant: Entrant, task: Task) -> Run:
    """All that the benchmark says of a run, but its score."""
    config, progress, players = _config(entrant), {}, task.rules().num_players
    with contextlib.suppress(ValueError):  # a damaged log is no reason to lose a benchmark
        progress = (read_progress(entrant.folder) if entrant.folder else None) or {}
    run = {"name": entrant.name, "task": task.name, "seed": config.get("seed")}
    run |= {"step_budget": config.get("steps"), "minute_budget": config.get("minutes")}
    run |= {"evaluations": config.get("settings", {}).get("evaluations"), "finished": progress.get("finished")}
    run |= {key: progress.get(key) or None for key in _COSTS}
    scored = [point for point in progress.get("curve", []) if REFERENCE_KEY in point]
    run["curve"] = [
        {key: point.get(key) for key in _COSTS} | {"normalised_score": players * point[REFERENCE_KEY]}
        for point in scored
    ]
    return run


def _config(entrant: Entrant) -> dict[str, Any]:
    with contextlib.suppress(ValueError):  # grouping has warned of it
        return (read_run_config(entrant.folder) if entrant.folder else None) or {}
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


def compare(runs: RunsByAlgorithm) -> tuple[dict[str, Any], list[str]]:
    """The keys that a benchmark's JSON gains, and notes. Only the tasks that every algorithm has are compared."""
    tasks = shared_tasks(runs)
    by_task = {name: [scores_on(own, task) for task in tasks] for name, own in runs.items()}
    algorithms = []
    for name, scores in by_task.items():
        figures = iqm_over_tasks(scores) if tasks else dict.fromkeys(("iqm", "low", "high"))
        others = [other for other in runs if other != name and tasks]
        beats = {other: probability_of_improvement(scores, by_task[other]) for other in others}
        algorithms.append({"name": name, **figures, "probability_of_improvement": beats, "runs": runs[name]})
    return {"compared_tasks": tasks, "algorithms": algorithms}, _notes(runs, tasks)


def _notes(runs: RunsByAlgorithm, tasks: Sequence[str]) -> list[str]:
    notes = [f"A normalised score is the score against {REFERENCE} divided by a fair share, so 1 is as good as it."]
    if gaps := describe_gaps(runs):
        shared = ", ".join(tasks) or "none"
        notes.append(f"The grid is uneven: {gaps}. The IQM is over the tasks that all algorithms have: {shared}.")
    budgets = {name: sorted({_budget(run) for run in own}) for name, own in runs.items()}
    if len({budget for own in budgets.values() for budget in own}) > 1:
        listed = "; ".join(f"{name} had {' or '.join(own)}" for name, own in budgets.items())
        notes.append(f"The budgets differ: {listed}.")
    for name, own in runs.items():
        notes += [f"{run['name']} has not finished training." for run in own if run.get("finished") is False]
        if without := sum(not run["curve"] for run in own):
            notes.append(f"Of the runs of {name}, {without} logged no score against {REFERENCE}, and so draw no curve.")
    return notes


def _budget(run: Run) -> str:
    if run.get("step_budget"):
        return f"{run['step_budget']:,} steps"
    return f"{run['minute_budget']:g} min" if run.get("minute_budget") else "an unknown budget"
