"""Matches, statistics and reports."""

from typing import Any

from railgym.arena.benchmark import benchmark
from railgym.arena.replay import load_replay
from railgym.arena.reports.results import Results, load_results
from railgym.arena.stats.aggregates import across_seeds
from railgym.arena.tournament import evaluate

__all__ = ["RegretCallback", "Results", "across_seeds", "benchmark", "evaluate", "load_replay", "load_results"]


def __getattr__(name: str) -> Any:
    if name == "RegretCallback":  # it needs torch, which nothing else here does
        from railgym.arena.callback import RegretCallback

        return RegretCallback
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
