"""The score with the luck subtracted.

The luck of a step is the value of what chance brought, less the mean value of all that it could have brought. Its mean
is zero for any values and any play, so subtracting it adds no bias. The set-up needs no such term: all games of a deal
share it, each chair has each seat once, and the seats' values add up to zero.
"""

import numpy as np

from railgym.agents.planning.turns import LuckModel
from railgym.envs.core.game import Game
from railgym.envs.core.state import NONE
from railgym.utils.arrays import Array

LUCK_ADJUSTED = "luck_adjusted"  # its name in a tally and in the results


class LuckTracker:
    """The luck in a batch of games, by game and seat. A step is valued once the position after it is known."""

    def __init__(self, game: Game, model: LuckModel, openings: Array) -> None:
        self.game, self.model = game, model
        self._luck = np.zeros((len(openings), game.num_players))
        self._before, self._actions = openings.copy(), np.zeros(len(openings), np.int64)
        self._is_waiting = np.zeros(len(openings), np.bool_)

    def note(self, rows: Array, states: Array, actions: Array) -> None:
        """Record actions, NONE for a forfeit, before they are played."""
        self._before[rows], self._is_waiting[rows] = states, actions != NONE
        # The engine plays a random action in place of an illegal one, and that step keeps its luck.
        self._actions[rows] = np.where(self.game.are_legal(states, actions), actions, NONE)

    def settle(self, rows: Array, states: Array) -> None:
        """Value the last steps of these games, which have led to `states`."""
        waiting = np.flatnonzero(self._is_waiting[rows])
        if len(waiting):
            rows = rows[waiting]
            self._luck[rows] += self.model.luck(
                rows, self._before.take(rows), self._actions[rows], states.take(waiting)
            )
            self._is_waiting[rows] = False

    def measures(self, ended: Array) -> dict[str, Array]:
        """The adjusted score by game and seat, once all games have ended."""
        self.settle(np.arange(len(ended)), ended)
        players = self.game.num_players
        share_per_reward = (players - 1) / players
        return {LUCK_ADJUSTED: self.game.shares(ended) - share_per_reward * self._luck}
