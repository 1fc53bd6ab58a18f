"""Matches, statistics and reports."""

import importlib
from typing import TYPE_CHECKING, Any

from railgym.arena.api.evaluate import evaluate
from railgym.arena.api.exploitability import exploitability
from railgym.arena.api.results import Results, load_results
from railgym.arena.replay.record import load_replay
from railgym.arena.stats.aggregates import across_seeds

if TYPE_CHECKING:
    from railgym.arena.api.benchmark import benchmark
    from railgym.arena.api.callback import RegretCallback
    from railgym.arena.api.mark import check, mark

__all__ = ["across_seeds", "benchmark", "check", "evaluate", "exploitability", "load_replay", "load_results", "mark"]
__all__ += ["RegretCallback", "Results"]

# These are imported at their first use, so that a tournament needs neither torch nor the code for classes.
_MODULES = {"RegretCallback": "callback", "benchmark": "benchmark", "check": "mark", "mark": "mark"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"railgym.arena.api.{_MODULES[name]}"), name)
