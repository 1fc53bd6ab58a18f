"""The most expected points this turn, exactly, over all the rolls that are left."""

import numpy as np

from railgym.agents.base import unrated
from railgym.agents.wagon_dice import turn
from railgym.envs import bits
from railgym.envs.compiling import Array, kernel
from railgym.envs.game import Game
from railgym.envs.wagon_dice import rules

ROLL_COST = 1e-9  # far below any real difference; among equals it ends the turn sooner


def rate(game: Game, states: Array, rate_openings: bool) -> Array:
    """Expected points. Without `rate_openings` the forced first roll of a turn gets 0, which saves time."""
    values, tiles = unrated(game, states), np.zeros(bits.MAX_TILES)
    _rate(game.board, states, rate_openings, turn.new_desk(), turn.new_worth(), tiles, values)
    return values


@kernel
def _rate(
    boards: Array, states: Array, rate_openings: bool, desk: turn.Desk, worth: Array, tiles: Array, values: Array
) -> None:
    board = boards[0]
    for row in range(len(states)):
        state = states[row]
        if state.rolls == 0 and not rate_openings:
            values[row, rules.ROLL_ALL] = 0
            continue
        for tile in range(board.num_tiles):
            tiles[tile] = rules.tile_points(board, state, state.player, tile)
        turn.rate_actions(board, state, desk, worth, tiles, 0.0, values[row])
        for action in range(rules.GIVE_UP):
            values[row, action] -= ROLL_COST
