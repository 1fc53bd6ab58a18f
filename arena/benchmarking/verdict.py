"""What a benchmark shows, in a few sentences: which algorithm is best, and on which tasks."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from railgym.agents.tasks import place_in_reports
from railgym.arena.benchmarking.caveats import has_several_seeds
from railgym.arena.benchmarking.grid import exploitabilities_on, scores_on
from railgym.arena.benchmarking.records import (
    BY_EXPLOITABILITY,
    Algorithm,
    BenchmarkResults,
    Figure,
    Line,
    references_on,
)
from railgym.arena.reports.tables import mention
from railgym.arena.stats.aggregates import mean_over_tasks
from railgym.utils.text import listing

SHOWN_LEADERS = 3


def best_first(results: BenchmarkResults) -> list[Algorithm]:
    if results.ranked_by == BY_EXPLOITABILITY:
        return sorted(results.algorithms or [], key=lambda own: own.exploitability.mean if own.exploitability else 1)
    return sorted(results.algorithms or [], key=lambda own: -(own.iqm or 0))


def overall(results: BenchmarkResults, algorithm: Algorithm) -> Figure:
    """The figure by which it is ranked."""
    if results.ranked_by == BY_EXPLOITABILITY and algorithm.exploitability:
        return algorithm.exploitability
    return Figure(algorithm.iqm or 0.0, algorithm.low, algorithm.high)


def ranking_on(results: BenchmarkResults, task: str) -> list[tuple[str, Figure]]:
    """Each algorithm's mean over its seeds, the best first."""
    is_ladder = results.ranked_by == BY_EXPLOITABILITY
    runs = {own.name: (exploitabilities_on if is_ladder else scores_on)(own.runs, task) for own in best_first(results)}
    figures = [(name, Figure(*mean_over_tasks([own]))) for name, own in runs.items() if own]
    return sorted(figures, key=lambda pair: pair[1].mean if is_ladder else -pair[1].mean)


def verdict(results: BenchmarkResults) -> list[str]:
    """A headline, and the sentences behind it."""
    algorithms, tasks = best_first(results), results.compared_tasks or []
    if len(algorithms) > 1 and not tasks:
        return ["No algorithm can be called the best, since no task was trained by all."]
    if not tasks:
        return list(_against_opponents(results)) or [f"{mention([results.agent])} has no score against an opponent."]
    first, *others = algorithms
    name, mean = mention([first.name]), overall(results, first).mean
    if results.ranked_by == BY_EXPLOITABILITY:
        figure = f"can be exploited by {mean:.4f} on average"
    else:
        figure = f"has an IQM of {mean:.3f}, where {references_on(tasks)} has 1"
    if not others:
        return [f"{name} {figure}.", "No other algorithm is compared with it."]
    alike = [own.name for own in others if own.name in (first.not_told_apart_from or [])]
    if not all(has_several_seeds(own.runs, tasks) for own in algorithms):
        doubt = "One run on a task cannot show how much depends on the seed."
    elif alike:
        doubt = f"These runs cannot tell it from {mention(alike)}."
    else:
        ahead = [own.name for own in others if first.probability_of_improvement.get(own.name, 1) < 0.5]
        doubt = f"On most tasks, {mention(ahead)} did better." if ahead else ""
    headline = (
        f"{name} is first, but that is not sure." if doubt else f"{name} is the best algorithm, and that is sure."
    )
    return [headline, f"It {figure}. {doubt}".rstrip()]


def leaders(results: BenchmarkResults) -> Iterator[str]:
    """A lead on a task is clear if it is beyond the 95% interval of the difference to each other algorithm."""
    if len(results.algorithms or []) < 2:
        return
    led, level = defaultdict(list), []
    for task in sorted(results.compared_tasks or [], key=place_in_reports):
        (name, first), *others = ranking_on(results, task)
        if all(_are_apart(first, other) for _, other in others):
            led[name].append(task)
        else:
            level.append(task)
    names = sorted(led, key=lambda name: -len(led[name]))
    for name in names[:SHOWN_LEADERS]:
        yield f"{mention([name])} clearly leads on {listing(led[name])}."
    if rest := [task for name in names[SHOWN_LEADERS:] for task in led[name]]:
        yield f"Others lead on {listing(rest)}."
    if level:
        yield f"No lead is clear on {listing(level)}."


def _are_apart(first: Figure, second: Figure) -> bool:
    if first.high is None or second.high is None:
        return False
    return abs(first.mean - second.mean) > math.hypot(first.high - first.mean, second.high - second.mean)


def score_lines(results: BenchmarkResults) -> list[Line]:
    return [line for line in results.lines if line.measure.startswith("score against")]


def _against_opponents(results: BenchmarkResults) -> Iterator[str]:
    """For one agent: on how many tasks its interval lies above the fair share, and on which below."""
    lines = score_lines(results)
    for measure, count in Counter(line.measure for line in lines).items():
        own = [(line.task, line.mean, line.fair_share or 0) for line in lines if line.measure == measure]
        above = sum((mean.low or 0) > fair for _, mean, fair in own)
        below = list(dict.fromkeys(task for task, mean, fair in own if mean.high is not None and mean.high < fair))
        rival = mention([measure.removeprefix("score against ").removesuffix(", by regret")])
        loses = f", and loses on {listing(below, 3)}" if below else ""
        yield f"{mention([results.agent])} beats {rival} on {above} of {count} tasks{loses}."
