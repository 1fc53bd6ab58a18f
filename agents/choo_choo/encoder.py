"""What a network sees of a Choo Choo observation: the same position with its platforms in a canonical order.

With switches to flip, the order is: the open platform, its neighbour, the one that flipping hole 0 opens, and
the last. In Switch Wishes, where the track does not matter, the best platform comes first. The network answers
in those terms, and `order` maps each public action to the network's output.

The second version of each encoder, of observations and of afterstates, also shows the gaps between the scores.
"""

import math

import numpy as np

from railgym.agents.networks import num_score_features, write_score_features
from railgym.envs.choo_choo import rules
from railgym.envs.choo_choo.game import ChooChoo
from railgym.envs.choo_choo.rules import FIRST_FLIP, NUM_ACTIONS, PLATFORMS, STATIONS, TILE_SIZE
from railgym.envs.core import bits
from railgym.envs.core.game import NONE, POINTS_PER_UNIT, Array, Game, Record, seat_after
from railgym.envs.core.jit import inlined_rule, kernel, rule


def masks_from_observations(game: Game, observations: Array) -> Array:
    """The movers' action masks, read from their observations."""
    seen = {name: observations[:, where] for name, where in game.layout.slices.items()}
    tickets = seen["carrying"][:, : rules.STATIONS] > 0
    opens_turn = ~tickets.any(axis=1, keepdims=True)
    die_decides = (seen["mode"][:, [rules.DIE]] > 0) | (seen["idle"] >= 1)
    flips = (seen["mode"][:, [rules.SWITCHER]] > 0) & ~die_decides
    wishes = (seen["mode"][:, [rules.WISHES]] > 0) & (seen["heights"] > 0)
    openings = np.hstack([die_decides, flips.repeat(rules.HOLES, axis=1), wishes])
    return np.hstack([openings & opens_turn, tickets[:, 1:]])


_SCORES = num_score_features(STATIONS)
_TILE = 3 * STATIONS  # for each seat: its gain and loss from driving the tile, and its ticket
_HEIGHTS = 6
_PLATFORM = _TILE + _HEIGHTS + 1
# The features of the trip. The number of tiles left, modulo the players, is one-hot: it tells who takes the last.
_CARRYING, _TILES_LEFT, _IDLE, _IDLE_IS_ODD, _LAST_FLIP, _ROUND_OF_IDLE, _TRIP = 0, 1, 5, 6, 7, 8, 9


class ChooChooEncoder:
    def __init__(self, game: ChooChoo) -> None:
        self.params = game.params
        self.kinds = np.array(rules.kinds(game.tiles), np.int64)
        self.num_features = _SCORES + _TRIP + 2 * _TILE + PLATFORMS * _PLATFORM + len(self.kinds)
        self.num_outputs = NUM_ACTIONS

    def encode(self, observations: Array) -> tuple[Array, Array]:
        features = np.zeros((len(observations), self.num_features), np.float32)
        order = np.arange(NUM_ACTIONS, dtype=np.int64)[None].repeat(len(observations), axis=0)
        _encode(self.params, self.kinds, observations, np.zeros((2, PLATFORMS)), features, order)
        return features, order


@rule
def _add_tile(players: int, tickets: int, passengers: float, out: Array) -> None:
    for seat in range(players):
        if tickets >> seat & 1:
            out[seat] += passengers
            out[2 * STATIONS + seat] += min(passengers, 0.5) * 2
        elif not tickets >> players:
            out[STATIONS + seat] += passengers


@inlined_rule
def read_tile(observation: Array, start: int) -> tuple[int, float]:
    tickets = 0
    for station in range(STATIONS):
        tickets |= (observation[start + station] > 0) << station
    return tickets, observation[start + STATIONS] * (rules.PASSENGER_UNIT / 2)


@inlined_rule
def _rank_platforms(params: Record, observation: Array, players: int, priority: Array, rank: Array) -> int:
    """Fill `rank` with each platform's place. Returns the branch that hole 0 is set to."""
    at, switches = params.at, 0
    for hole in range(rules.HOLES):
        switches |= (observation[at.switches + hole] > 0) << hole
    if observation[at.mode + rules.WISHES] == 0:
        near, far = rules.open_platform(switches), rules.open_platform(switches ^ 1)
        rank[near], rank[near ^ 1], rank[far], rank[far ^ 1] = 0, 1, 2, 3
        return switches & 1
    for platform in range(PLATFORMS):
        tickets, passengers = read_tile(observation, at.tops + platform * TILE_SIZE)
        loss = 0.0 if tickets >> players else -passengers
        gain, following = passengers if tickets & 1 else loss, passengers if tickets & 2 else loss
        height = observation[at.heights + platform]
        # The order is by the mover's gain, then the next seat's, then height, then number. Empty platforms come last.
        priority[platform] = (1000 * gain + 20 * following + height if height else -1e6) - 1e-4 * platform
    for platform in range(PLATFORMS):
        rank[platform] = 0
        for other in range(PLATFORMS):
            rank[platform] += priority[other] > priority[platform]
    return switches & 1


@kernel
def _encode(
    params_array: Array, kinds: Array, observations: Array, scratch: Array, features: Array, order: Array
) -> None:
    params = params_array[0]
    at, rank = params.at, scratch[1]
    for row in range(len(observations)):
        observation, out = observations[row], features[row]
        write_score_features(params, observation, STATIONS, out)
        players = 2 + int(observation[at.seats + 2] > 0) + int(observation[at.seats + 3] > 0)
        branch = _rank_platforms(params, observation, players, scratch[0], rank)
        order[row, FIRST_FLIP + 1], order[row, FIRST_FLIP + 2] = (FIRST_FLIP + 1 + branch, FIRST_FLIP + 2 - branch)

        trip, carried, average = out[_SCORES:], out[_SCORES + _TRIP :], out[_SCORES + _TRIP + _TILE :]
        tickets, passengers = read_tile(observation, at.carrying)
        _add_tile(players, tickets, passengers, carried)
        trip[_CARRYING] = tickets > 0
        tiles_left = 0
        for platform in range(PLATFORMS):
            order[row, rules.FIRST_WISH + platform] = rules.FIRST_WISH + int(rank[platform])
            block = average[_TILE + int(rank[platform]) * _PLATFORM :]
            tickets, passengers = read_tile(observation, at.tops + platform * TILE_SIZE)
            _add_tile(players, tickets, passengers, block)
            height = int(observation[at.heights + platform] * params.stack + 0.5)
            for level in range(_HEIGHTS):
                block[_TILE + level] = height > level
            block[_TILE + _HEIGHTS] = height % 2
            tiles_left += height
        trip[_TILES_LEFT + tiles_left % players] = 1
        idle = int(observation[at.idle] * params.idle_limit + 0.5)
        trip[_IDLE], trip[_IDLE_IS_ODD] = observation[at.idle], idle % 2
        trip[_LAST_FLIP] = idle + 1 == params.idle_limit
        trip[_ROUND_OF_IDLE] = idle % players == players - 1

        counts, unseen = average[_TILE + PLATFORMS * _PLATFORM :], 1e-9
        for kind in range(len(kinds)):
            counts[kind] = observation[at.unseen + kind]
            unseen += counts[kind]
            if counts[kind]:
                _add_tile(players, kinds[kind, 0], counts[kind] * kinds[kind, 1] / 2, average)
        for feature in range(_TILE):
            average[feature] /= unseen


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
    at, leading = 2 << players, max(scores[:players])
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
def write_gaps_of_states(params_array: Array, states: Array, scratch: Array, features: Array, first: int) -> None:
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
