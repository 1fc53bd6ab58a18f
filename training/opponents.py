"""Opponents as a learner gets them: each can choose for a whole batch."""

from typing import Any

from railgym.envs.adapters.single_agent_batch import load_opponent
from railgym.envs.core.game import Game


def for_batches(agent: Any, game: Game) -> Any:
    return load_opponent(agent, game, seed=0)
