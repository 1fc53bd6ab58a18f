"""What a reader must know before comparing algorithms: where their runs are unlike, or too few."""

from collections.abc import Callable, Iterator, Sequence

from railgym.arena.benchmarking.grid import describe_gaps, on_task, shared_tasks
from railgym.arena.benchmarking.records import REFERENCE, Algorithm, Grid, Run

OVERSHOOT = 1.1  # a run ends with a whole update; past this factor, its budget no longer describes it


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
    }
    for heading, describe in ways.items():
        found = {name: sorted(set(map(describe, runs))) for name, runs in grid.items()}
        if len({text for own in found.values() for text in own}) > 1:
            names_by_text: dict[str, list[str]] = {}
            for name, own in found.items():
                names_by_text.setdefault(" or ".join(own), []).append(name)
            yield f"{heading}: {'; '.join(f'{_and(names)} had {text}' for text, names in names_by_text.items())}."


def _and(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def has_several_seeds(runs: list[Run], tasks: Sequence[str]) -> bool:
    return bool(tasks) and all(len(on_task(runs, task)) > 1 for task in tasks)


def comparison_notes(grid: Grid, algorithms: Sequence[Algorithm]) -> list[str]:
    tasks = shared_tasks(grid)
    notes = [
        f"A normalised score is the score against {REFERENCE} divided by a fair share, so 1 is as good as it. "
        "The interval of an algorithm covers the luck of its training seeds, and not that of the dice."
    ]
    if gaps := describe_gaps(grid):
        shared = ", ".join(tasks) or "none"
        notes.append(f"The grid is uneven: {gaps}. The IQM is over the tasks that all algorithms have: {shared}.")
    notes += differences(grid)
    if single := [name for name, runs in grid.items() if tasks and not has_several_seeds(runs, tasks)]:
        cause = "One run on a task cannot show how much depends on the seed"
        notes.append(f"{cause}, so there is no interval and no chance to beat another for {_and(single)}.")
    if any(algorithm.not_told_apart_from for algorithm in algorithms):
        notes.append("A chance with a question mark could be luck: these runs cannot tell the two algorithms apart.")
    for name, runs in grid.items():
        notes += [f"{run.name} has not finished training." for run in runs if run.finished is False]
        seeds = [(run.task, run.seed) for run in runs if run.seed is not None]
        if len(set(seeds)) < len(seeds):
            notes.append(f"Some runs of {name} share a seed, so they are more alike than its interval assumes.")
        if without := sum(not run.curve for run in runs):
            notes.append(f"Of the runs of {name}, {without} logged no score against {REFERENCE}, and so draw no curve.")
    return notes
