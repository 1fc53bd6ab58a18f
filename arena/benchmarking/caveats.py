"""What a reader must know before comparing algorithms: where their runs are unlike, or too few."""

from collections.abc import Callable, Iterator, Sequence

from railgym.agents.tasks import every_task, is_rung
from railgym.arena.benchmarking.grid import all_tasks, are_all_exact, describe_gaps, on_task, shared_tasks
from railgym.arena.benchmarking.records import Algorithm, CrossPlay, Grid, Run, references_on
from railgym.utils.text import listing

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
        "Steps were counted differently": lambda run: "its own count" if run.counts_itself else "that of SelfPlayEnv",
    }
    for heading, describe in ways.items():
        found = {name: sorted(set(map(describe, runs))) for name, runs in grid.items()}
        if len({text for own in found.values() for text in own}) > 1:
            names_by_text: dict[str, list[str]] = {}
            for name, own in found.items():
                names_by_text.setdefault(" or ".join(own), []).append(name)
            yield f"{heading}: {'; '.join(f'{listing(names)} had {text}' for text, names in names_by_text.items())}."


def has_several_seeds(runs: list[Run], tasks: Sequence[str]) -> bool:
    return bool(tasks) and all(len(on_task(runs, task)) > 1 for task in tasks)


def _exploitability_notes(grid: Grid, algorithms: Sequence[Algorithm]) -> Iterator[str]:
    measured = [(run, run.exploitability) for runs in grid.values() for run in runs if run.exploitability]
    if are_all_exact(grid, shared_tasks(grid)):
        yield "The order and the chances to beat another are by exact exploitability, of which less is better."
    if any(not figure.exact for _, figure in measured):
        yield "Exploitability with >= is only a lower bound, from an endgame, so it does not decide the order."
    if measured and (lacking := [own.name for own in algorithms if not all(run.exploitability for run in own.runs)]):
        yield f"Exploitability was not measured for every run of {listing(lacking)}."
    for task in sorted({run.task for run, _ in measured}):
        if len({(figure.endgame, figure.starts) for run, figure in measured if run.task == task}) > 1:
            yield f"On {task}, the runs' exploitability was measured from different starts."
    on_ladder = [run for run, _ in measured if is_rung(run.task)]
    if others := [run for run in on_ladder if run.step_budget != every_task()[run.task].steps]:
        budget = every_task()[others[0].task].steps
        yield f"The ladder's budget is {budget:,} steps, but {len(others)} of these runs had another."


def comparison_notes(grid: Grid, algorithms: Sequence[Algorithm]) -> list[str]:
    tasks, reference = shared_tasks(grid), references_on(all_tasks(grid))
    notes = [
        f"A normalised score is the score against {reference} divided by a fair share, so 1 is as good as it. "
        "The interval of an algorithm covers the luck of its training seeds, and not that of the dice."
    ]
    if gaps := describe_gaps(grid):
        shared = ", ".join(tasks) or "none"
        notes.append(f"The grid is uneven: {gaps}. The IQM is over the tasks that all algorithms have: {shared}.")
    notes += [*differences(grid), *_exploitability_notes(grid, algorithms)]
    if any(run.counts_itself and run.steps for runs in grid.values() for run in runs):
        notes.append("Steps with a star (*) were counted by the learner itself, so they may not mean the same.")
    if single := [name for name, runs in grid.items() if tasks and not has_several_seeds(runs, tasks)]:
        cause = "One run on a task cannot show how much depends on the seed"
        notes.append(f"{cause}, so there is no interval and no chance to beat another for {listing(single)}.")
    if any(algorithm.not_told_apart_from for algorithm in algorithms):
        notes.append("A chance with a question mark could be luck: these runs cannot tell the two algorithms apart.")
    for name, runs in grid.items():
        notes += [f"{run.name} has not finished training." for run in runs if run.finished is False]
        seeds = [(run.task, run.seed) for run in runs if run.seed is not None]
        if len(set(seeds)) < len(seeds):
            notes.append(f"Some runs of {name} share a seed, so they are more alike than its interval assumes.")
        if without := sum(not run.curve for run in runs):
            notes.append(f"Of the runs of {name}, {without} logged no score against {reference}, and so draw no curve.")
    return notes


def cross_play_notes(cross_play: CrossPlay, algorithms: Sequence[Algorithm]) -> list[str]:
    notes = [
        f"In cross-play each run played {cross_play.games:,} games at a table of one run of each other algorithm. "
        "Its score there is divided by a fair share, so 1 is as good as that table."
    ]
    if absent := [own.name for own in algorithms if all(own.name != other.name for other in cross_play.algorithms)]:
        notes.append(f"Stored scores cannot play new runs, so cross-play lacks {listing(absent)}.")
    return notes + (cross_play.differences or ["Cross-play gives the same order as the other figures."])
