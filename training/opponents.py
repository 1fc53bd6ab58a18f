"""Opponents as a learner gets them: each can choose for a whole batch."""

from typing import Any

from railgym.agents.base import Agent
from railgym.envs.adapters.players import BatchPlayer, Decisions, as_batch_player
from railgym.envs.core.game import Game
from railgym.utils.arrays import Array


class _OneByOne(Agent):
    """Lets a user's agent, which plays one environment, choose for a whole batch."""

    def __init__(self, player: BatchPlayer) -> None:
        super().__init__(0)
        self.player = player

    def decide(self, decisions: Decisions) -> Array:
        return self.player.decide(decisions)


def for_batches(agent: Any, game: Game) -> Any:
    player = as_batch_player(agent, game)
    return agent if player is agent else _OneByOne(player)
