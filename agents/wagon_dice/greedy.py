"""The most expected points this turn, exactly, over all the rolls that are left."""

import numpy as np

from railgym.agents.base import unrated
from railgym.agents.wagon_dice import turn
from railgym.envs.core import bits
from railgym.envs.core.game import Game
from railgym.envs.core.jit import kernel
from railgym.envs.wagon_dice import rules
from railgym.utils.arrays import Array

# Between equal expected points, a chance of a long tile wins more games than a sure short one. Each tile gains this
# much for its squared length, which stays below the least real difference between two actions, 1 / 1296².
_DARING = 3e-8


def rate(game: Game, states: Array) -> Array:
    values, tiles = unrated(game, states), np.zeros(bits.MAX_TILES)
    _rate(game.board, states, turn.new_desk(), turn.new_worth(), tiles, values)
    return values


@kernel
def _rate(boards: Array, states: Array, desk: turn.Desk, worth: Array, tiles: Array, values: Array) -> None:
    board = boards[0]
    for row in range(len(states)):
        state = states[row]
        for tile in range(board.num_tiles):
            tiles[tile] = rules.tile_points(board, state, state.player, tile) + _DARING * board.length[tile] ** 2
        turn.rate_actions(board, state, desk, worth, tiles, 0.0, values[row])
        turn.prefer_stopping(values[row])
