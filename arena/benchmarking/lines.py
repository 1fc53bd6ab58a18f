"""The lines of a benchmark: one for each task, opponent and measure, over the runs of a group."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from railgym.arena.benchmarking.records import Figure, Line, Match, RunExploitability
from railgym.arena.stats.aggregates import across_seeds
from railgym.arena.stats.intervals import SHARE
from railgym.arena.tournament.records import AgentResult

ADJUSTED_SCORE = "luck-adjusted score"  # how the measure of such a line starts
_NOT_NEGATIVE = (0.0, math.inf)


def _figures(records: list[Any], centre: str = "mean") -> list[Figure]:
    return [Figure(getattr(own, centre), own.low, own.high) for own in records]


def _measures(rival: str, runs: list[AgentResult]) -> Iterator[tuple[str, tuple[float, float] | None, list[Figure]]]:
    """Each measure that these runs have: its name, its bounds, and its figure for each run."""
    implied_scores = [run.regret and run.regret.score for run in runs]
    if all(implied_scores):
        yield "score against optimal, by regret", SHARE, _figures(implied_scores)
    else:
        yield f"score against {rival}", SHARE, _figures(runs, "score")
    if runs[0].luck_adjusted:
        yield f"{ADJUSTED_SCORE} against {rival}", None, _figures([run.luck_adjusted for run in runs], "score")
    if runs[0].regret:
        yield "regret", _NOT_NEGATIVE, _figures([run.regret for run in runs])
    if runs[0].estimated_regret:
        yield f"estimated regret against {rival}", _NOT_NEGATIVE, _figures([run.estimated_regret for run in runs])


def _with_dice(over_seeds: dict[str, float], runs: list[Any], bounds: tuple[float, float] | None) -> Figure:
    """Widen an interval over seeds by the luck of the dice. All runs meet the same, so it does not average out."""
    centre, (lowest, highest) = over_seeds["mean"], bounds or (-math.inf, math.inf)
    below = math.hypot(centre - over_seeds["low"], fmean(run.mean - run.low for run in runs))
    above = math.hypot(over_seeds["high"] - centre, fmean(run.high - run.mean for run in runs))
    return Figure(centre, max(centre - below, lowest), min(centre + above, highest))


def make_lines(
    task: str, group: str | None, rival: str, runs: list[AgentResult], exploits: list[RunExploitability]
) -> Iterator[Line]:
    """`exploits` has a figure for each run, or none."""
    measures = list(_measures(rival, runs))
    if exploits:
        kind = "" if exploits[0].exact else f", lower bound from the last {exploits[0].endgame} tiles"
        measures.append((f"exploitability{kind}", _NOT_NEGATIVE, _figures(exploits)))
    for measure, bounds, figures in measures:
        mean = iqm = figures[0]
        if len(runs) > 1:
            overall: Any = across_seeds([figure.mean for figure in figures], bounds)
            mean, iqm = (_with_dice(overall[key], figures, bounds) for key in ("mean", "iqm"))
        shared = [name for name in Match.__struct_fields__ if name != "value"]
        matches = [Match(**{name: getattr(run, name) for name in shared}, value=own) for run, own in zip(runs, figures)]
        yield Line(
            task=task,
            group=group,
            measure=measure,
            fair_share=None if bounds == _NOT_NEGATIVE else 1 / len(runs[0].seats),
            mean=mean,
            iqm=iqm,
            truncated=sum(run.truncated for run in runs),
            forfeits=sum(run.forfeits for run in runs),
            runs=matches,
        )
