"""Matches, statistics and reports."""

from typing import Any

from railgym.arena.api.benchmark import benchmark
from railgym.arena.api.evaluate import evaluate
from railgym.arena.api.exploitability import exploitability
from railgym.arena.api.mark import check, mark
from railgym.arena.api.results import Results, load_results
from railgym.arena.replay.record import load_replay
from railgym.arena.stats.aggregates import across_seeds

__all__ = [
    "RegretCallback",
    "Results",
    "across_seeds",
    "benchmark",
    "check",
    "evaluate",
    "exploitability",
    "load_replay",
    "load_results",
    "mark",
]


def __getattr__(name: str) -> Any:
    if name == "RegretCallback":  # it needs torch, which nothing else here does
        from railgym.arena.api.callback import RegretCallback

        return RegretCallback
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
