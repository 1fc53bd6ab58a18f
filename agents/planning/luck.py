"""The values that luck is measured with: the shipped planner's, or the exact ones where the game is solved."""

import numpy as np

from railgym.agents.planning.optimal import solver
from railgym.agents.planning.planner import Planner, network_values
from railgym.agents.planning.turns import LuckModel
from railgym.envs.core.game import Game
from railgym.envs.core.state import FINISHED, LIVE, NONE
from railgym.utils.arrays import Array


def planned_luck(planner: Planner, game: Game, num_games: int) -> LuckModel:
    model = planner.model_for(game)
    return model.luck_model(lambda afterstates: network_values(model, planner.critic, afterstates), num_games)


class ExactLuck:
    """An action's exact value is already the mean over what can follow it, so no outcomes need to be listed."""

    def __init__(self, game: Game, openings: Array) -> None:
        self.game, self._solver = game, solver(game)
        self._q_values = self._solver.q_values(game, openings, False)[0]  # of each game's present position

    def q_values(self, rows: Array, states: Array) -> Array:
        return self._q_values[rows]

    def luck(self, rows: Array, before: Array, actions: Array, after: Array) -> Array:
        expected = _by_seat(before, self._q_values[rows, actions])
        values, going_on = self.game.win_rewards(after), after["status"] != FINISHED
        if going_on.any():
            states = after[going_on]
            states["status"] = LIVE  # the solver knows no max_turns, so a truncated game keeps the value that it had
            q_values = self._q_values[rows[going_on]] = self._solver.q_values(self.game, states, False)[0]
            values[going_on] = _by_seat(states, q_values.max(axis=1))
        return np.where(actions[:, None] == NONE, 0.0, values - expected)


def _by_seat(states: Array, mover_values: Array) -> Array:
    first = np.where(states["player"] == 0, mover_values, -mover_values)
    return np.stack([first, -first], axis=1)
