"""The grid of algorithms, tasks and seeds in a benchmark, and its forms for rliable and marl-eval."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from railgym.arena.benchmarking.records import Grid, Run
from railgym.utils.arrays import Array
from railgym.utils.validation import check_choice


def on_task(runs: list[Run], task: str) -> list[Run]:
    return sorted((run for run in runs if run.task == task), key=lambda run: (run.seed or 0, run.name))


def scores_on(runs: list[Run], task: str) -> list[float]:
    return [run.normalised_score for run in on_task(runs, task)]


def exploitabilities_on(runs: list[Run], task: str) -> list[float]:
    """Empty unless every run has one."""
    figures = [run.exploitability for run in on_task(runs, task)]
    return [figure.mean for figure in figures if figure] if all(figures) else []


def are_all_exact(grid: Grid, tasks: Sequence[str]) -> bool:
    runs = [run for own in grid.values() for run in own if run.task in tasks]
    return bool(runs) and all(run.exploitability and run.exploitability.exact for run in runs)


def all_tasks(grid: Grid) -> list[str]:
    return sorted({run.task for runs in grid.values() for run in runs})


def shared_tasks(grid: Grid) -> list[str]:
    return [task for task in all_tasks(grid) if all(on_task(runs, task) for runs in grid.values())]


def describe_gaps(grid: Grid, same_number_of_runs: bool = False) -> str:
    """What is missing for each algorithm to have every task equally often; empty if nothing is."""
    tasks, gaps = all_tasks(grid), []
    most = {name: max(len(on_task(runs, task)) for task in tasks) for name, runs in grid.items()}
    for name, runs in grid.items():
        wanted = max(most.values()) if same_number_of_runs else most[name]
        pool = [run for own in grid.values() for run in own] if same_number_of_runs else runs
        seeds = {run.seed for run in pool if run.seed is not None}
        if untrained := [task for task in tasks if not on_task(runs, task)]:
            gaps.append(f"{name} has no run of {', '.join(untrained)}")
        for task in all_tasks({name: runs}):
            found = on_task(runs, task)
            absent = sorted(seeds.difference(run.seed for run in found))
            if len(found) < wanted and len(absent) == wanted - len(found):
                gaps.append(f"{name} lacks {' and '.join(f'seed-{seed}' for seed in absent)} of {task}")
            elif len(found) < wanted:
                gaps.append(f"{name} has {len(found)} runs of {task}, not {wanted}")
    return "; ".join(gaps)


def score_matrices(grid: Grid, measure: str) -> dict[str, Array]:
    if gaps := describe_gaps(grid):
        raise ValueError(f"the grid of runs is uneven: {gaps}; train what is missing, or choose fewer tasks")
    is_score = check_choice("measure", measure, ("normalised_score", "exploitability")) == "normalised_score"
    if not is_score and not all(run.exploitability for runs in grid.values() for run in runs):
        raise ValueError("exploitability was not measured for every run; pass exploitability=True to the benchmark")
    figures_on = scores_on if is_score else exploitabilities_on
    return {name: np.array([figures_on(runs, task) for task in all_tasks(grid)]).T for name, runs in grid.items()}


def check_for_marl_eval(grid: Grid) -> tuple[int, int]:
    """marl-eval needs every run to have the same budget in steps and the same evaluations. Returns those two."""
    if gaps := describe_gaps(grid, same_number_of_runs=True):
        raise ValueError(f"marl-eval needs an even grid of runs: {gaps}")
    first, *others = runs = [run for own in grid.values() for run in own]
    for run in runs:
        if not run.step_budget:
            raise ValueError(f"marl-eval needs a sweep by --steps, but {run.name} was not trained by steps")
        if not run.curve or run.curve[-1].steps < run.step_budget:
            raise ValueError(f"marl-eval needs whole learning curves, but {run.name} has none, or is unfinished")
    for key, meaning in (("step_budget", "--steps"), ("evaluations", "evaluations")):
        for run in others:
            if getattr(run, key) != getattr(first, key):
                raise ValueError(f"marl-eval needs equal {meaning}, but {first.name} and {run.name} differ")
    return first.step_budget or 0, first.evaluations or 1


def as_marl_eval(grid: Grid) -> dict[str, Any]:
    """An evaluation comes after a whole update, so a little after its step. marl-eval gets the step it was due at."""
    budget, evaluations = check_for_marl_eval(grid)

    def describe(run: Run) -> dict[str, Any]:
        steps = {}
        for stage in range(1, evaluations + 1):
            due = budget * stage // evaluations
            score = next(point.normalised_score for point in run.curve if point.steps >= due)
            steps[f"step_{stage}"] = {"step_count": due, "normalised_score": [score]}
        return steps | {"absolute_metrics": {"normalised_score": [run.normalised_score]}}

    tasks: dict[str, Any] = {task: {} for task in all_tasks(grid)}
    for task, (name, runs) in itertools.product(tasks, zip(_marl_eval_keys(grid), grid.values())):
        tasks[task][name] = {f"run_{number}": describe(run) for number, run in enumerate(on_task(runs, task), 1)}
    return {"railgym": tasks}


def _marl_eval_keys(names: Iterable[str]) -> list[str]:
    """marl-eval refuses a comma in a name, and puts all names in lower case."""
    keys: dict[str, str] = {}
    for name in names:
        plain = name.replace(",", ";")
        choices = itertools.chain([plain], (f"{plain} #{number}" for number in itertools.count(2)))
        key = next(choice for choice in choices if choice.lower() not in keys)
        keys[key.lower()] = key
    return list(keys.values())
