"""Features of the scores in whole points. With three or more players, the end of a game turns on single points.

They are added to the first encoders, of observations and of afterstates, to make the second version of each.
"""

import math

import numpy as np

from railgym.agents.choo_choo.encoder import ChooChooEncoder, read_tile
from railgym.envs.choo_choo.game import ChooChoo
from railgym.envs.choo_choo.observation import TILE_SIZE
from railgym.envs.choo_choo.rules import PLATFORMS, STATIONS
from railgym.envs.core import bits
from railgym.envs.core.jit import inlined_rule, kernel
from railgym.envs.core.layout import POINTS_PER_UNIT
from railgym.envs.core.state import NONE, seat_after
from railgym.utils.arrays import Array

_GAPS = 6  # the difference between two seats' scores is shown up to this many points each way
_SLACK = 6  # and so is the number of points that a seat can miss and still win


def num_gap_features(players: int) -> int:
    return 2 * 2**players + players * _SLACK + players * (players - 1) * _GAPS


class EncoderWithGaps(ChooChooEncoder):
    def __init__(self, game: ChooChoo) -> None:
        super().__init__(game)
        self._first = self.num_features
        self.num_features += num_gap_features(game.num_players)

    def encode(self, observations: Array) -> tuple[Array, Array]:
        features, order = super().encode(observations)
        scratch = np.empty((2, STATIONS), np.int64)
        _from_observations(self.params, self.kinds, observations, scratch, features, self._first)
        return features, order


def write_for_afterstates(game: ChooChoo, afterstates: Array, features: Array, first: int) -> None:
    _from_states(game.params, afterstates, np.empty((2, STATIONS), np.int64), features, first)


@inlined_rule
def _add_tiles(
    players: int, tickets: int, passengers: int, count: int, is_unseen: int, reach: Array, out: Array
) -> None:
    """Unseen tiles are counted by the players who have a ticket. `reach` is the most that each can end with."""
    holders = tickets & ((1 << players) - 1)
    for seat in range(players):
        reach[seat] += (holders >> seat & 1) * passengers * count
    if is_unseen:
        out[2 * holders] += count * passengers / 4
        out[2 * holders + 1] += count / 2


@inlined_rule
def _write_gaps(players: int, scores: Array, reach: Array, out: Array) -> None:
    at, leading = 2 << players, scores[0]
    for seat in range(players):
        leading = max(leading, scores[seat])
    for seat in range(players):
        for level in range(_SLACK):
            out[at + level] = reach[seat] - leading <= level
        at += _SLACK
        for other in range(seat):
            for level in range(_GAPS):
                out[at + level] = scores[seat] - scores[other] > level
                out[at + _GAPS + level] = scores[other] - scores[seat] > level
            at += 2 * _GAPS


@kernel
def _from_states(params_array: Array, states: Array, scratch: Array, features: Array, first: int) -> None:
    params, scores, reach = params_array[0], scratch[0], scratch[1]
    for row in range(len(states)):
        state, out = states[row], features[row, first:]
        for steps in range(params.num_players):
            scores[steps] = reach[steps] = state.scores[seat_after(params, state.player, steps)]
        tiles = state.unseen
        for top in state.tops:
            if top != NONE:
                tiles |= 1 << top
        while tiles:
            tile = bits.lowest(tiles)
            tiles &= tiles - 1
            tickets, is_unseen = params.tickets_from[state.player, tile], bits.has(state.unseen, tile)
            _add_tiles(params.num_players, tickets, params.passengers[tile], 1, is_unseen, reach, out)
        _write_gaps(params.num_players, scores, reach, out)


@kernel
def _from_observations(
    params_array: Array, kinds: Array, observations: Array, scratch: Array, features: Array, first: int
) -> None:
    params, scores, reach = params_array[0], scratch[0], scratch[1]
    at, players = params.at, params.num_players
    for row in range(len(observations)):
        observation, out = observations[row], features[row, first:]
        scores[0] = reach[0] = 0
        for rival in range(1, players):
            scores[rival] = reach[rival] = -math.floor(observation[at.leads + rival] * POINTS_PER_UNIT + 0.5)
        for place in range(PLATFORMS + 1):
            start = at.tops + place * TILE_SIZE if place < PLATFORMS else at.carrying
            tickets, pairs = read_tile(observation, start)
            _add_tiles(players, tickets, int(2 * pairs + 0.5), 1, False, reach, out)
        for kind in range(len(kinds)):
            count = int(observation[at.unseen + kind])
            if count:
                _add_tiles(players, kinds[kind, 0], kinds[kind, 1], count, True, reach, out)
        _write_gaps(players, scores, reach, out)
