"""What the planner's network sees of a Choo Choo afterstate, in which one stack's new top tile may still be hidden.

Every tile is delivered in the end, so the scores are *projected*: each tile that is left adds its mean over the
drivers. What is then open about a tile is its *swing*: how much a seat gains on the others by being its driver.
"""

import math

import numpy as np

from railgym.agents.planning.turns import num_standing_features, write_priors, write_standings
from railgym.envs.choo_choo import rules
from railgym.envs.choo_choo.game import ChooChoo
from railgym.envs.choo_choo.rules import PLATFORMS, STATIONS
from railgym.envs.core import bits
from railgym.envs.core.jit import inlined_rule, kernel
from railgym.envs.core.rewards import margin_reward
from railgym.envs.core.state import NONE, seat_after
from railgym.utils.arrays import Array, Record

_SWING_LEVELS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5)

# A tile's features: each seat's swing, each seat's ticket, and the levels that the mover's swing exceeds.
_TICKETS = STATIONS
_LEVELS = 2 * STATIONS
_TILE = _LEVELS + len(_SWING_LEVELS)
# Its row in the table goes on with each seat's mean points from it, and the most.
_MEANS, _MOST, _ROW = _TILE, _TILE + STATIONS, _TILE + 2 * STATIONS

_HEIGHTS = 6
_PLATFORM = _TILE + _HEIGHTS + 2

# Where each group of features starts.
_STACKS = num_standing_features(STATIONS)
_UNSEEN = _STACKS + PLATFORMS * _PLATFORM  # the mean unseen tile, and then their sum
_LAST_DRIVER = _UNSEEN + 2 * _TILE
_TILES_LEFT = _LAST_DRIVER + STATIONS
_FEW_TILES = 6
_FLIPS_LEFT = _TILES_LEFT + _FEW_TILES  # before the die takes over
_MOST_FLIPS = 8
_REST = _FLIPS_LEFT + _MOST_FLIPS + 1
NUM_FEATURES = _REST + 4


def tile_table(game: ChooChoo) -> Array:
    """For each mover and tile, its features and then its points. Seats count from the mover."""
    players = game.num_players
    table = np.zeros((players, len(game.tiles), _ROW), np.float32)
    for mover, number in np.ndindex(players, len(game.tiles)):
        tile, row = game.tiles[number], table[mover, number]
        tickets = np.isin(game.stations_from(mover), tile["tickets"])
        points = np.zeros((players, players))  # by driver and seat
        for driver in range(players):
            if tickets[driver]:
                points[driver, driver] = tile["passengers"]
            elif not tickets[players:].any():
                points[driver] = tile["passengers"] * tickets[:players] / tickets.sum()
        margins = margin_reward(players, points, points.sum(axis=1, keepdims=True))
        swings = margins.diagonal() - margins.mean(axis=0)
        row[:players] = swings / 2
        row[_TICKETS : _TICKETS + players] = tickets[:players] * tile["passengers"] / 4
        row[_LEVELS:_TILE] = swings[0] > np.array(_SWING_LEVELS)
        row[_MEANS : _MEANS + players] = points.mean(axis=0)
        row[_MOST : _MOST + players] = tickets[:players] * tile["passengers"]
    return table


def encode(game: ChooChoo, table: Array, afterstates: Array, features: Array) -> Array:
    """Write into `features`, which are all 0, and return the priors."""
    priors = np.empty((len(afterstates), STATIONS), np.float32)
    _encode(game.params, table, afterstates, np.empty((3, _ROW), np.float32), features, priors)
    return priors


@inlined_rule
def _place(params: Record, state: Record, priority: Array, platform: int) -> int:
    """In Switch Wishes the best platform comes first. Otherwise: the open one, its neighbour, the one that flipping
    switch 0 opens, and the last."""
    if params.mode == rules.WISHES:
        place = 0
        for other in range(PLATFORMS):
            place += priority[other] > priority[platform] or (
                priority[other] == priority[platform] and other < platform
            )
        return place
    near, far = rules.open_platform(state.switches), rules.open_platform(state.switches ^ 1)
    return platform ^ near if platform >> 1 == near >> 1 else 2 + (platform ^ far)


@inlined_rule
def _write_stacks(params: Record, state: Record, tiles: Array, priority: Array, out: Array) -> int:
    """A hidden tile is shown as the mean unseen one. Returns the number of tiles in all stacks."""
    for platform in range(PLATFORMS):
        top, height = state.tops[platform], state.heights[platform]
        swing = out[_UNSEEN] if top == NONE else tiles[top, 0]
        priority[platform] = 100 * swing + height / 64 if height else -1.0
    left = 0
    for platform in range(PLATFORMS):
        top, height = state.tops[platform], state.heights[platform]
        if height:
            left, at = left + height, _STACKS + _place(params, state, priority, platform) * _PLATFORM
            for feature in range(_TILE):
                out[at + feature] = out[_UNSEEN + feature] if top == NONE else tiles[top, feature]
            for level in range(min(height, _HEIGHTS)):
                out[at + _TILE + level] = 1
            out[at + _TILE + _HEIGHTS], out[at + _TILE + _HEIGHTS + 1] = height % 2, top == NONE
    return left


@kernel
def _encode(params_array: Array, table: Array, states: Array, scratch: Array, features: Array, priors: Array) -> None:
    params, total, scores, priority = params_array[0], scratch[0], scratch[1], scratch[2]
    players = params.num_players
    for row in range(len(states)):
        state, out = states[row], features[row]
        tiles, unseen = table[state.player], state.unseen
        for feature in range(_ROW):
            total[feature] = 0
        while unseen:
            tile = bits.lowest(unseen)
            unseen &= unseen - 1
            for feature in range(_ROW):
                total[feature] += tiles[tile, feature]
        for feature in range(_TILE):
            out[_UNSEEN + feature] = total[feature] / np.float32(max(bits.count(state.unseen), 1))
            out[_UNSEEN + _TILE + feature] = total[feature] / np.float32(8)
        for platform in range(PLATFORMS):
            if state.tops[platform] != NONE:
                for feature in range(_ROW):
                    total[feature] += tiles[state.tops[platform], feature]
        left = _write_stacks(params, state, tiles, priority, out)
        out[_LAST_DRIVER + left % players] = 1
        if 0 < left <= _FEW_TILES:
            out[_TILES_LEFT + left - 1] = 1
        if params.mode == rules.SWITCHER:
            flips = max(params.idle_limit - state.idle, 0) if params.idle_limit else _MOST_FLIPS
            if flips > _MOST_FLIPS:  # keep who makes the last flip
                flips = _MOST_FLIPS - (_MOST_FLIPS - flips) % players
            out[_FLIPS_LEFT + flips] = 1
        spread = 0.5 * math.sqrt(2 * total[0] + 1)
        out[_REST], out[_REST + 1], out[_REST + 2] = left / params.num_tiles, 1 / spread, params.face_down
        out[_REST + 3] = params.mode == rules.DIE
        for steps in range(players):
            scores[steps] = state.scores[seat_after(params, state.player, steps)] + total[_MEANS + steps]
        write_standings(players, scores, 0.5, spread, out)
        write_priors(params, state, scores, total[_MOST:], spread, priors[row])
