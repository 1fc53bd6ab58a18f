"""Where a benchmark's runs were not treated alike."""

from railgym.arena.benchmarking.grid import differences

__all__ = ["differences"]
