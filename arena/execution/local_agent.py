"""Asks an entrant for its moves, and turns its failures into forfeits."""

from typing import Any, Protocol

import numpy as np

from railgym.agents.factories import AgentFailed, describe_error
from railgym.arena.entrants import Entrant
from railgym.envs.adapters.players import BatchPlayer, ChooseAdapter, Decisions, as_batch_player
from railgym.envs.core.game import Game
from railgym.envs.core.state import NONE
from railgym.utils.arrays import Array


class RunningAgent(Protocol):
    fault: str | None  # the first thing that went wrong

    def decide(self, decisions: Decisions) -> Array:
        """An action for each position, or NONE where the entrant forfeits."""

    def close(self) -> None: ...


class LocalAgent:
    """An entrant that runs in this process. If `lenient`, an error in it forfeits the game instead of being raised."""

    def __init__(self, entrant: Entrant, game: Game, seed: int, lenient: bool) -> None:
        self.fault = entrant.defect
        self._lenient = lenient
        self._player: BatchPlayer | None = None
        if entrant.defect is None:
            try:
                self._player = as_batch_player(entrant.factory(seed) if entrant.factory else entrant.agent, game)
            except (AgentFailed, ValueError) as error:
                self.fault = str(error)

    def decide(self, decisions: Decisions) -> Array:
        size = len(decisions.states)
        if self._player is None:
            return np.full(size, NONE, np.int64)
        if not self._lenient:
            return self._player.decide(decisions)
        if size == 1 or not isinstance(self._player, ChooseAdapter):
            try:
                return self._ask(self._player, decisions)
            except (Exception, SystemExit) as error:
                if size == 1:
                    self.fault = self.fault or f"raised {describe_error(error)}"
                    return np.full(1, NONE, np.int64)
        # One at a time, so that only the games in which it fails are lost.
        return np.concatenate([self.decide(decisions.subset([row])) for row in range(size)])

    @staticmethod
    def _ask(player: BatchPlayer, decisions: Decisions) -> Array:
        actions: Any = player.decide(decisions)
        outside = (actions < 0) | (actions >= decisions.game.num_actions)
        if outside.any():
            raise ValueError(f"action {actions[outside][0]} is outside the action space")
        return actions

    def close(self) -> None:
        pass
