"""The grid of algorithms, tasks and seeds in a benchmark: where it is uneven, and its forms for other tools."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from railgym.arena.benchmarking.records import BY_EXPLOITABILITY, BY_SCORE, Grid, Run
from railgym.utils.arrays import Array
from railgym.utils.text import listing
from railgym.utils.validation import check_choice

OVERSHOOT = 1.1  # a run ends with a whole update; past this factor, its budget no longer describes it


def on_task(runs: list[Run], task: str) -> list[Run]:
    return sorted((run for run in runs if run.task == task), key=lambda run: (run.seed or 0, run.name))


def figures_on(runs: list[Run], task: str, measure: str = BY_SCORE) -> list[float]:
    """Empty unless every run on the task has that measure."""
    if measure == BY_SCORE:
        return [run.normalised_score for run in on_task(runs, task)]
    figures = [run.exploitability for run in on_task(runs, task)]
    return [figure.mean for figure in figures if figure] if all(figures) else []


def all_tasks(grid: Grid) -> list[str]:
    return sorted({run.task for runs in grid.values() for run in runs})


def shared_tasks(grid: Grid) -> list[str]:
    return [task for task in all_tasks(grid) if all(on_task(runs, task) for runs in grid.values())]


def are_all_exact(grid: Grid) -> bool:
    """Whether exploitability ranks the algorithms."""
    compared = [run for task in shared_tasks(grid) for runs in grid.values() for run in on_task(runs, task)]
    return bool(compared) and all(run.exploitability and run.exploitability.exact for run in compared)


def describe_gaps(grid: Grid) -> str:
    """What is missing for each algorithm to have every task equally often; empty if nothing is."""
    tasks, gaps = all_tasks(grid), []
    for name, runs in grid.items():
        counts = {task: len(on_task(runs, task)) for task in tasks}
        most = max(counts.values())
        if untrained := [task for task in tasks if not counts[task]]:
            gaps.append(f"{name} has no run of {', '.join(untrained)}")
        gaps += [f"{name} has {count} of {most} runs of {task}" for task, count in counts.items() if 0 < count < most]
    return "; ".join(gaps)


def _budget(run: Run) -> str:
    if run.step_budget and (run.steps or 0) > OVERSHOOT * run.step_budget:
        return f"{run.step_budget:,} steps (and took about {float(f'{run.steps:.2g}'):,.0f})"
    if run.step_budget:
        return f"{run.step_budget:,} steps"
    return f"{run.minute_budget:g} min" if run.minute_budget else "an unknown budget"


def _scoring(run: Run) -> str:
    games = "an unknown number of games" if run.games is None else f"{run.games:,} games with the seed {run.dice_seed}"
    return f"{games} and the luck subtracted" if run.luck_adjusted else games


def differences(grid: Grid) -> Iterator[str]:
    """A sentence for each way in which the runs were not treated alike."""
    ways: dict[str, Callable[[Run], str]] = {
        "The budgets differ": _budget,
        "The runs were scored differently": _scoring,
        "Different checkpoints play": lambda run: run.kept or "an unknown one",
        "Steps were counted differently": lambda run: "its own count" if run.counts_itself else "that of SelfPlayEnv",
    }
    for heading, describe in ways.items():
        if len({describe(run) for runs in grid.values() for run in runs}) > 1:
            names_by_text: dict[str, list[str]] = {}
            for name, runs in grid.items():
                names_by_text.setdefault(" or ".join(sorted(set(map(describe, runs)))), []).append(name)
            yield f"{heading}: {'; '.join(f'{listing(names)} had {text}' for text, names in names_by_text.items())}."


def score_matrices(grid: Grid, measure: str | None) -> dict[str, Array]:
    if gaps := describe_gaps(grid):
        raise ValueError(f"the grid of runs is uneven: {gaps}; train what is missing, or choose fewer tasks")
    if measure is None:
        measure = BY_EXPLOITABILITY if are_all_exact(grid) else BY_SCORE
    check_choice("measure", measure, (BY_SCORE, BY_EXPLOITABILITY))
    figures = {name: [figures_on(runs, task, measure) for task in all_tasks(grid)] for name, runs in grid.items()}
    if not all(map(all, figures.values())):
        raise ValueError("exploitability was not measured for every run; pass exploitability=True to the benchmark")
    return {name: np.array(by_task).T for name, by_task in figures.items()}


def as_marl_eval(grid: Grid) -> dict[str, Any]:
    if describe_gaps(grid) or len(set(map(len, grid.values()))) > 1:
        raise ValueError(f"marl-eval needs an even grid: {describe_gaps(grid) or 'the numbers of seeds differ'}")
    if len({(run.step_budget, run.evaluations) for runs in grid.values() for run in runs}) > 1:
        raise ValueError("marl-eval needs a sweep by --steps, in which all runs have the same steps and evaluations")
    keys: list[str] = []
    for name in grid:  # marl-eval refuses a comma in a name, and puts all names in lower case
        key = name.replace(",", ";")
        keys.append(f"{key} #{len(keys) + 1}" if key.lower() in map(str.lower, keys) else key)
    tasks = {
        task: {key: _marl_eval_runs(on_task(runs, task)) for key, runs in zip(keys, grid.values())}
        for task in all_tasks(grid)
    }
    return {"railgym": tasks}


def _marl_eval_runs(runs: list[Run]) -> dict[str, Any]:
    """An evaluation comes after a whole update, so a little after its step. marl-eval gets the step it was due at."""
    described: dict[str, Any] = {}
    for number, run in enumerate(runs, 1):
        if not run.step_budget or not run.curve or run.curve[-1].steps < run.step_budget:
            raise ValueError(f"marl-eval needs whole learning curves of a sweep by --steps, but {run.name} has none")
        steps, evaluations = {}, run.evaluations or 1
        for stage in range(1, evaluations + 1):
            due = run.step_budget * stage // evaluations
            score = next(point.normalised_score for point in run.curve if point.steps >= due)
            steps[f"step_{stage}"] = {"step_count": due, BY_SCORE: [score]}
        described[f"run_{number}"] = steps | {"absolute_metrics": {BY_SCORE: [run.normalised_score]}}
    return described
