"""Compares algorithms over a grid of tasks and seeds, and exports that grid.

A run's *normalised score* is its score against a table of `pretrained-v1`, divided by a fair share. So 1 means as good
as that network on any task, and 0 means that the run never wins. On the ladder, they are ranked by exploitability.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from railgym.agents.tasks import every_task, is_rung
from railgym.arena.benchmarking import records
from railgym.arena.benchmarking.records import BY_EXPLOITABILITY, BY_SCORE, BenchmarkResults, Figure, Grid, Run
from railgym.arena.benchmarking.runs import Row
from railgym.arena.stats.aggregates import are_told_apart, iqm_over_tasks, mean_over_tasks, probability_of_improvement
from railgym.arena.tournament.report import AgentResult
from railgym.arena.tournament.tournament import Tournament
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
    """On each task that all have, an algorithm's first run meets the first run of each other one, and so on."""
    names = sorted({row.algorithm for row in rows})
    if len(names) < 2:
        raise ValueError("cross-play needs the run folders of two or more algorithms; stored scores cannot play")
    runs: dict[str, dict[str, list[Row]]] = defaultdict(dict)
    for row in rows:
        runs[row.task.name].setdefault(row.algorithm, []).append(row)
    shared = [by_name for by_name in runs.values() if len(by_name) == len(names)]
    if not shared:
        raise ValueError("cross-play needs a task that every algorithm was trained on")
    for by_name, (name, rival) in itertools.product(shared, itertools.permutations(names, 2)):
        yield from zip(by_name[name], itertools.cycle(by_name[rival]))


def rank_cross_play(
    rows: Sequence[Row], played: Mapping[Tournament, AgentResult], games: int, results: BenchmarkResults
) -> records.CrossPlay:
    scores: dict[str, dict[str, list[dict[str, float]]]] = defaultdict(dict)  # by algorithm, task, run and rival
    for row in rows:
        if row.cross_matches:
            players = row.task.rules().num_players
            run = {rival: players * played[match].score for rival, match in row.cross_matches.items()}
            scores[row.algorithm].setdefault(row.task.name, []).append(run)
    ranked = []
    for name, by_task in sorted(scores.items()):
        overall = mean_over_tasks([[fmean(run.values()) for run in runs] for runs in by_task.values()])
        rivals = sorted(scores.keys() - {name})
        against = {rival: fmean(fmean(run[rival] for run in runs) for runs in by_task.values()) for rival in rivals}
        ranked.append(records.CrossScore(name, Figure(*overall), against))
    ranked.sort(key=lambda algorithm: -algorithm.score.mean)
    return records.CrossPlay(games, list(by_task), ranked, list(_reversals(ranked, results)))


def _reversals(ranked: Sequence[records.CrossScore], results: BenchmarkResults) -> Iterator[str]:
    """A sentence for each pair that the measure which ranks puts the other way round."""
    order, measure = [algorithm.name for algorithm in results.best_first()], results.ranked_by or "score"
    for ahead, behind in itertools.combinations(ranked, 2):
        if ahead.score.mean > behind.score.mean and order.index(ahead.name) > order.index(behind.name):
            low, high = ahead.score.low, behind.score.high
            doubt = "" if low is not None and high is not None and low > high else " (which could be luck)"
            yield f"In cross-play {ahead.name} is ahead of {behind.name}{doubt}, but by {measure} it is behind."


def notes(results: BenchmarkResults) -> Iterator[str]:
    grid = records.grid_of(results)
    tasks, reference = shared_tasks(grid), records.references_on(all_tasks(grid))
    yield f"A normalised score is the score against {reference} divided by a fair share, so 1 is as good as it."
    yield "The interval of an algorithm covers the luck of its training seeds, and not that of the dice."
    if gaps := describe_gaps(grid):
        yield f"The grid is uneven: {gaps}. Only the tasks that all have are compared: {', '.join(tasks) or 'none'}."
    yield from differences(grid)
    if single := [name for name, runs in grid.items() if tasks and not _has_several_seeds(runs, tasks)]:
        yield f"With one run on a task, there is no interval and no chance to beat another for {listing(single)}."
    if any(algorithm.not_told_apart_from for algorithm in results.best_first()):
        yield "A chance with a question mark could be luck: these runs cannot tell the two algorithms apart."
    for name, runs in grid.items():
        seeds = [(run.task, run.seed) for run in runs if run.seed is not None]
        if len(set(seeds)) < len(seeds):
            yield f"Some runs of {name} share a seed, so they are more alike than its interval assumes."
    yield from _notes_on_runs([run for runs in grid.values() for run in runs])
    if cross_play := results.cross_play:
        if absent := sorted(grid.keys() - {algorithm.name for algorithm in cross_play.algorithms}):
            yield f"Stored scores cannot play new runs, so cross-play lacks {listing(absent)}."
        yield from cross_play.differences or ["Cross-play gives the same order as the measure that ranks."]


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
