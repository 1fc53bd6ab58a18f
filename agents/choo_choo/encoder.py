"""What a network sees of a Choo Choo observation: the same position with its platforms in a canonical order.

With switches to flip, the order is: the open platform, its neighbour, the one that flipping hole 0 opens, and
the last. In Switch Wishes, where the track does not matter, the best platform comes first. The network answers
in those terms, and `order` maps each public action to the network's output.
"""

import numpy as np

from railgym.agents.networks.features import num_score_features, write_score_features
from railgym.envs.choo_choo import observation as observed
from railgym.envs.choo_choo import rules
from railgym.envs.choo_choo.game import ChooChoo
from railgym.envs.choo_choo.observation import PASSENGER_UNIT, TILE_SIZE
from railgym.envs.choo_choo.rules import FIRST_FLIP, FIRST_WISH, NUM_ACTIONS, PLATFORMS, STATIONS
from railgym.envs.core.jit import inlined_rule, kernel, rule
from railgym.utils.arrays import Array, Record

_SCORES = num_score_features(STATIONS)
_TILE = 3 * STATIONS  # for each seat: its gain and loss from driving the tile, and its ticket
_HEIGHTS = 6
_PLATFORM = _TILE + _HEIGHTS + 1
# The features of the trip. The number of tiles left, modulo the players, is one-hot: it tells who takes the last.
_CARRYING, _TILES_LEFT, _IDLE, _IDLE_IS_ODD, _LAST_FLIP, _ROUND_OF_IDLE, _TRIP = 0, 1, 5, 6, 7, 8, 9


class ChooChooEncoder:
    def __init__(self, game: ChooChoo) -> None:
        self.params = game.params
        self.kinds = np.array(observed.kinds(game.tiles), np.int64)
        self.num_features = _SCORES + _TRIP + 2 * _TILE + PLATFORMS * _PLATFORM + len(self.kinds)
        self.num_outputs = NUM_ACTIONS

    def encode(self, observations: Array) -> tuple[Array, Array]:
        features = np.zeros((len(observations), self.num_features), np.float32)
        order = np.empty((len(observations), NUM_ACTIONS), np.int64)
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
    return tickets, observation[start + STATIONS] * (PASSENGER_UNIT / 2)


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
        own, following = passengers if tickets & 1 else loss, passengers if tickets & 2 else loss
        height = observation[at.heights + platform]
        # The order is by own gain, then the next seat's gain, then height, then number. Empty platforms come last.
        priority[platform] = (1000 * own + 20 * following + height if height else -1e6) - 1e-4 * platform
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
        for action in range(NUM_ACTIONS):
            order[row, action] = action
        order[row, FIRST_FLIP + 1], order[row, FIRST_FLIP + 2] = (FIRST_FLIP + 1 + branch, FIRST_FLIP + 2 - branch)

        trip, carried, average = out[_SCORES:], out[_SCORES + _TRIP :], out[_SCORES + _TRIP + _TILE :]
        tickets, passengers = read_tile(observation, at.carrying)
        _add_tile(players, tickets, passengers, carried)
        trip[_CARRYING] = tickets > 0
        tiles_left = 0
        for platform in range(PLATFORMS):
            order[row, FIRST_WISH + platform] = FIRST_WISH + int(rank[platform])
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
