"""Reinforcement-learning environments for two railway board games."""

from railgym.utils.version import __version__

__all__ = ["__version__"]
