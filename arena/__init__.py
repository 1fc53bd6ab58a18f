"""Matches, statistics and reports."""

import importlib
from typing import TYPE_CHECKING, Any

from railgym.arena.exploitation.measure import exploitability
from railgym.arena.replay.record import load_replay
from railgym.arena.results import Results, load_results
from railgym.arena.stats.aggregates import across_seeds
from railgym.arena.tournament.tournament import evaluate

if TYPE_CHECKING:
    from railgym.arena.benchmarking.benchmark import benchmark
    from railgym.arena.callback import RegretCallback
    from railgym.arena.classroom.marking import check, mark

__all__ = ["across_seeds", "benchmark", "check", "evaluate", "exploitability", "load_replay", "load_results", "mark"]
__all__ += ["RegretCallback", "Results"]

# These are imported at their first use, so that a tournament needs neither torch nor the code for classes.
_MODULES = {
    "RegretCallback": "callback",
    "benchmark": "benchmarking.benchmark",
    "check": "classroom.marking",
    "mark": "classroom.marking",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"railgym.arena.{_MODULES[name]}"), name)
