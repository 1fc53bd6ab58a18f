"""Whoever picks an action. Torch is imported only for training, SB3 models and torch modules."""

from railgym.agents import choo_choo, wagon_dice  # noqa: F401 - each enters what it knows about its game
from railgym.agents.base import from_policy
from railgym.agents.networks import from_torch
from railgym.agents.responses.solver import best_response
from railgym.agents.responses.whole import tabular_game
from railgym.agents.runs import save
from railgym.agents.sb3 import from_sb3, to_sb3
from railgym.agents.source import load
from railgym.agents.tasks import tasks

__all__ = ["best_response", "from_policy", "from_sb3", "from_torch", "load", "save", "tabular_game", "tasks", "to_sb3"]
