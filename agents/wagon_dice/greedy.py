"""The most expected points this turn, exactly, over all the rolls that are left."""

import numpy as np

from railgym.agents.base import empty_values
from railgym.agents.wagon_dice import turn
from railgym.envs.core import bits
from railgym.envs.core.game import Game
from railgym.envs.core.jit import kernel
from railgym.envs.wagon_dice import rules
from railgym.utils.arrays import Array

# Between equal expected points, a chance of a long tile wins more games than a sure short one. Each tile gains this
# much for its squared length, which stays below the least real difference between two actions, 1 / 1296².
_RISK_BONUS = 3e-8


def q_values(game: Game, states: Array) -> Array:
    """For each state, the points that every action is expected to bring this turn; -inf where it is illegal."""
    values, tiles = empty_values(game, states), np.zeros(bits.MAX_TILES)
    _q_values(game.params, states, turn.new_workspace(), turn.new_payoffs(), tiles, values)
    return values


@kernel
def _q_values(
    params_array: Array, states: Array, workspace: turn.Workspace, payoffs: Array, tiles: Array, values: Array
) -> None:
    params = params_array[0]
    for row in range(len(states)):
        state = states[row]
        for tile in range(params.num_tiles):
            tiles[tile] = rules.tile_points(params, state, state.player, tile) + _RISK_BONUS * params.length[tile] ** 2
        turn.write_q_values(params, state, workspace, payoffs, tiles, 0.0, values[row])
        turn.prefer_stopping(values[row])
