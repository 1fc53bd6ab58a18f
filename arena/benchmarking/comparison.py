"""Compares algorithms over a grid of tasks and seeds, and exports that grid.

A run's *normalised score* is its score against a table of `pretrained-v1`, divided by a fair share. So 1 means as good
as that network on any task, and 0 means that the run never wins. On the ladder, they are ranked by exploitability.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from railgym.agents.tasks import every_task, is_rung
from railgym.arena.benchmarking import records
from railgym.arena.benchmarking.records import BY_EXPLOITABILITY, BY_SCORE, BenchmarkResults, Figure, Grid, Run
from railgym.arena.benchmarking.runs import Row, Scores
from railgym.arena.stats.aggregates import are_told_apart, iqm_over_tasks, mean_over_tasks, probability_of_improvement
from railgym.utils.arrays import Array
from railgym.utils.text import listing
from railgym.utils.validation import check_choice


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
    if run.step_budget:
        return f"{run.step_budget:,} steps"
    return f"{run.minute_budget:g} min" if run.minute_budget else "an unknown budget"


def _scoring(run: Run) -> str:
    if run.games == 0:
        return "exact scores"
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
    default = BY_EXPLOITABILITY if are_all_exact(grid) else BY_SCORE
    measure = check_choice("measure", default if measure is None else measure, (BY_SCORE, BY_EXPLOITABILITY))
    figures = {name: [figures_on(runs, task, measure) for task in all_tasks(grid)] for name, runs in grid.items()}
    if not all(map(all, figures.values())):
        raise ValueError("exploitability was not measured for every run; pass exploitability=True to the benchmark")
    return {name: np.array(by_task).T for name, by_task in figures.items()}


def as_marl_eval(grid: Grid) -> dict[str, Any]:
    """It needs the same steps for all runs. At each of them, a run has the last score that was measured by then."""
    every = list(itertools.chain(*grid.values()))
    if describe_gaps(grid) or len(set(map(len, grid.values()))) > 1:
        raise ValueError(f"marl-eval needs an even grid: {describe_gaps(grid) or 'the numbers of seeds differ'}")
    budget = every[0].step_budget
    if not budget or any(run.step_budget != budget or not run.curve or run.curve[-1].steps < budget for run in every):
        raise ValueError("marl-eval needs whole learning curves of a sweep by --steps, with the same steps in all runs")
    stages = sorted(max(point.steps for point in points) for points in zip(*(run.curve[::-1] for run in every)))
    tasks: dict[str, dict[str, Any]] = {task: {} for task in all_tasks(grid)}
    for (task, algorithms), name in itertools.product(tasks.items(), grid):
        key = name.replace(",", ";")  # marl-eval refuses a comma in a name, and puts all names in lower case
        key += f" #{len(algorithms) + 1}" if key.lower() in map(str.lower, algorithms) else ""
        runs = enumerate(on_task(grid[name], task), 1)
        algorithms[key] = {f"run_{number}": _marl_eval_run(run, stages, budget) for number, run in runs}
    return {"railgym": tasks}


def _marl_eval_run(run: Run, stages: Sequence[float], budget: int) -> dict[str, Any]:
    described: dict[str, Any] = {}
    for number, steps in enumerate(stages, 1):
        scores = [point.normalised_score for point in run.curve if point.steps <= steps]
        described[f"step_{number}"] = {"step_count": min(steps, budget), BY_SCORE: scores[-1:]}
    return described | {"absolute_metrics": {BY_SCORE: [run.normalised_score]}}


def _has_several_seeds(runs: list[Run], tasks: Sequence[str]) -> bool:
    return bool(tasks) and all(len(figures_on(runs, task)) > 1 for task in tasks)


def compare(grid: Grid) -> list[records.Algorithm]:
    """Over the tasks that every algorithm has."""
    tasks = shared_tasks(grid)
    scores = {name: [figures_on(runs, task) for task in tasks] for name, runs in grid.items()}
    exploits = {name: [figures_on(runs, task, BY_EXPLOITABILITY) for task in tasks] for name, runs in grid.items()}
    merits = scores  # higher is better
    if are_all_exact(grid):
        merits = {name: [[-round(figure, 9) for figure in runs] for runs in exploits[name]] for name in grid}
    comparable = [name for name, runs in grid.items() if _has_several_seeds(runs, tasks)]
    algorithms = []
    for name, runs in grid.items():
        iqm, low, high = iqm_over_tasks(scores[name]).values() if tasks else (None, None, None)
        others = [other for other in comparable if other != name and name in comparable]
        beats = {other: probability_of_improvement(merits[name], merits[other]) for other in others}
        alike = [other for other in others if not are_told_apart(*(merits[key] for key in sorted([name, other])))]
        exploitability = Figure(*mean_over_tasks(exploits[name])) if tasks and all(exploits[name]) else None
        algorithms.append(records.Algorithm(name, iqm, low, high, beats, runs, alike, exploitability))
    return algorithms


def cross_pairs(rows: Sequence[Row]) -> Iterator[tuple[Row, Row]]:
    """On each task that all have, an algorithm's first run meets the first run of each other one, and so on.

    An algorithm with fewer runs starts again from its first, so every run is met.
    """
    runs: dict[str, dict[str, list[Row]]] = defaultdict(dict)
    for row in rows:
        runs[row.task.name].setdefault(row.algorithm, []).append(row)
    shared = [by_name for by_name in runs.values() if len(by_name) == len({row.algorithm for row in rows}) > 1]
    if not shared:
        advice = "stored scores cannot play, but published has networks for the ladder"
        raise ValueError(f"cross-play needs two or more algorithms, and a task on which all have runs; {advice}")
    for by_name in shared:
        for players, rivals in itertools.permutations(by_name.values(), 2):
            for number in range(max(len(players), len(rivals))):
                yield players[number % len(players)], rivals[number % len(rivals)]


def rank_cross_play(rows: Sequence[Row], played: Scores) -> records.CrossPlay | None:
    scores: dict[str, dict[str, list[dict[str, float]]]] = defaultdict(dict)  # by algorithm, task, run and rival
    for row in rows:
        if row.cross_matches:
            shares = {rival: fmean(played[match].score for match in met) for rival, met in row.cross_matches.items()}
            run = {rival: row.task.rules().num_players * share for rival, share in shares.items()}
            scores[row.algorithm].setdefault(row.task.name, []).append(run)
    ranked = []
    for name, by_task in sorted(scores.items()):
        overall = mean_over_tasks([[fmean(run.values()) for run in runs] for runs in by_task.values()])
        rivals = sorted(scores.keys() - {name})
        against = {rival: fmean(fmean(run[rival] for run in runs) for runs in by_task.values()) for rival in rivals}
        ranked.append(records.CrossScore(name, Figure(*overall), against))
    return records.CrossPlay(list(by_task), sorted(ranked, key=lambda one: -one.score.mean)) if ranked else None


def reference_of(results: BenchmarkResults) -> str:
    return " or ".join(sorted(set(map(records.reference_on, results.compared_tasks or [])))) or "the reference"


def notes(results: BenchmarkResults) -> Iterator[str]:
    grid, tasks, reference = records.grid_of(results), results.compared_tasks or [], reference_of(results)
    yield f"A normalised score is the score against {reference} divided by a fair share, so 1 is as good as it."
    yield "The interval of an algorithm covers the luck of its training seeds, and not that of the dice."
    if gaps := describe_gaps(grid):
        yield f"The grid is uneven: {gaps}. Only the tasks that all have are compared: {', '.join(tasks) or 'none'}."
    yield from differences(grid)
    if single := [name for name, runs in grid.items() if tasks and not _has_several_seeds(runs, tasks)]:
        yield f"With one run on a task, there is no interval and no chance to beat another for {listing(single)}."
    if any(algorithm.not_told_apart_from for algorithm in results.best_first()):
        yield "A chance with a question mark could be luck: at the 95% level, the two algorithms cannot be told apart."
    for name, runs in grid.items():
        seeds = [(run.task, run.seed) for run in runs if run.seed is not None]
        if len(set(seeds)) < len(seeds):
            yield f"Some runs of {name} share a seed, so they are more alike than its interval assumes."
    yield from _notes_on_runs([run for runs in grid.values() for run in runs])
    if results.cross_play:
        order = [algorithm.name for algorithm in results.cross_play.algorithms]
        if absent := sorted(grid.keys() - order):
            yield f"Cross-play lacks {listing(absent)}, for want of networks."
        ranked = [algorithm.name for algorithm in results.best_first() if algorithm.name in order]
        if order == ranked:
            yield "Cross-play gives the same order as the measure that ranks."
        else:
            yield f"The order in cross-play is {', '.join(order)}. By the measure that ranks it is {', '.join(ranked)}."


def _notes_on_runs(runs: Sequence[Run]) -> Iterator[str]:
    starts: dict[str, tuple[int | None, int]] = {}
    for run in runs:
        if run.finished is False:
            yield f"{run.name} has not finished training."
        if run.counts_itself and run.steps:
            yield "Steps with a star (*) were counted by the learner itself, so they may not mean the same."
        if is_rung(run.task) and run.step_budget != every_task()[run.task].steps:
            yield f"The ladder's budget is {every_task()[run.task].steps:,} steps, but some of these runs had another."
        if figure := run.exploitability:
            if not figure.exact:
                yield "Exploitability with >= is only a lower bound, from an endgame, so it does not decide the order."
            if starts.setdefault(run.task, (figure.endgame, figure.starts)) != (figure.endgame, figure.starts):
                yield f"On {run.task}, the runs' exploitability was measured from different starts."
