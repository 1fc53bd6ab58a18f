"""The lines of a benchmark: one for each task, opponent and measure, over the runs of a group."""

import math
from typing import Any

from railgym.arena.reports.content import ADJUSTED_SCORE
from railgym.arena.stats.aggregates import across_seeds
from railgym.arena.stats.intervals import SHARE
from railgym.arena.stats.luck import LUCK_ADJUSTED
from railgym.arena.stats.regret import ESTIMATED_REGRET

_KEPT = ("name", "agent", "games", "score", "low", "high", "truncated", "forfeits", "fault", "curve", LUCK_ADJUSTED)


def _figure(figures: dict[str, Any], centre: str = "mean") -> dict[str, float]:
    return {"mean": figures[centre], "low": figures["low"], "high": figures["high"]}


def make_lines(
    subject: dict[str, str], rival: str, fair_share: float, runs: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    measures = {f"score against {rival}": [_figure(run, "score") for run in runs]}
    if rival == "optimal" and all(run["regret"]["score"] for run in runs):
        measures = {"score against optimal, by regret": [run["regret"]["score"] for run in runs]}
    adjusted, estimated = f"{ADJUSTED_SCORE} against {rival}", f"estimated regret against {rival}"
    if LUCK_ADJUSTED in runs[0]:
        measures[adjusted] = [_figure(run[LUCK_ADJUSTED], "score") for run in runs]
    if rival == "optimal":
        measures["regret"] = [_figure(run["regret"]) for run in runs]
    if ESTIMATED_REGRET in runs[0]:
        measures[estimated] = [_figure(run[ESTIMATED_REGRET]) for run in runs]
    lines = []
    for measure, figures in measures.items():
        is_regret = measure in ("regret", estimated)
        line = {**subject, "measure": measure, "fair_share": None if is_regret else fair_share}
        bounds = None if measure == adjusted else (0.0, math.inf) if is_regret else SHARE
        overall = (
            across_seeds([figure["mean"] for figure in figures], bounds)
            if len(runs) > 1
            else dict.fromkeys(("mean", "iqm"), figures[0])
        )
        counts = {key: sum(run[key] for run in runs) for key in ("truncated", "forfeits")}
        kept = [
            {key: run[key] for key in _KEPT if key in run} | {"value": figure} for run, figure in zip(runs, figures)
        ]
        lines.append(line | overall | counts | {"runs": kept})
    return lines
