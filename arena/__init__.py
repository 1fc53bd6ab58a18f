"""Matches, statistics and reports."""

from railgym.arena.results import Results
from railgym.arena.tournament import evaluate

__all__ = ["Results", "evaluate"]
