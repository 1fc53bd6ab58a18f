"""The values of `greedy` and `search` in Wagon Dice.

A node is a pool with the players' scores. Its value is a matrix: for each player who might be about to roll, every
seat's expected reward. Each mover's turn is solved exactly against the nodes that its tiles lead to, and a missed
turn leads to the next row of the same matrix.
"""

import math
from typing import NamedTuple

import numpy as np

from railgym.agents.base import empty_values, estimate_rewards
from railgym.agents.wagon_dice import turn
from railgym.envs.core import bits
from railgym.envs.core.game import NONE, Array, Decisions, Game, Record, seat_after
from railgym.envs.core.jit import inlined_rule, int64, kernel, rule
from railgym.envs.core.rng import random_word
from railgym.envs.wagon_dice import rules
from railgym.envs.wagon_dice.rules import COLOURS, MAX_ROLLS, OFF

# Between equal expected points, a chance of a long tile wins more games than a sure short one. Each tile gains this
# much for its squared length, which stays below the least real difference between two actions, 1 / 1296².
_RISK_BONUS = 3e-8


def greedy_values(game: Game, states: Array) -> Array:
    """For each state, the points that every action is expected to bring this turn; -inf where it is illegal."""
    values, tiles = empty_values(game, states), np.zeros(bits.MAX_TILES)
    _greedy_values(game.params, states, turn.new_workspace(), tiles, values)
    return values


@kernel
def _greedy_values(params_array: Array, states: Array, workspace: turn.Workspace, tiles: Array, values: Array) -> None:
    params = params_array[0]
    for row in range(len(states)):
        state = states[row]
        for tile in range(params.num_tiles):
            tiles[tile] = rules.tile_points(params, state, state.player, tile) + _RISK_BONUS * params.length[tile] ** 2
        turn.write_q_values(params, state, workspace, tiles, 0.0, values[row])
        turn.prefer_stopping(values[row])


MAX_DEPTH = 16
TURN_NODES = 14  # solving a turn costs as much as this many nodes
_EPSILON = 1e-7

# Where the search stops, a tile of each length adds this much to the squared spread of a two-player result, and is
# worth this much to the mover. Fitted by least squares to two-player games under best play.
_VARIANCE = np.array([0.0, 0.0, 0.14, 0.39, 4.0])
_TEMPO = np.array([0.0, 0.0, 1.8, 4.2, 2.1])
_LEAST_VARIANCE = 2.6


class _Search(NamedTuple):
    states: Array  # by level
    values: Array  # by level, mover and seat
    payoffs: Array  # by level, mover, seat and tile
    keys: Array  # the transposition table: the hash of the node in each slot
    cached_values: Array  # by slot, mover and seat
    spent: Array  # the nodes used, and the budget
    followers: Array  # for each tile, the tiles that earn a bonus behind it
    tiles: Array
    takes: Array  # by mover and seat: what the turn's tiles are expected to bring; then the odds of a miss
    workspace: turn.Workspace


def search_values(decisions: Decisions, nodes: int) -> Array:
    """For each decision, the mover's estimated reward after every action, from a budget of `nodes` nodes."""
    game, players, levels = decisions.game, decisions.game.num_players, MAX_DEPTH + 2
    slots = 1 << min(max(nodes // 20, 64).bit_length(), 20)
    search = _Search(
        np.zeros(levels, game.initial_state.dtype),
        np.zeros((levels, players, players)),
        np.zeros((levels, players, players, bits.MAX_TILES)),
        np.zeros(slots, np.uint64),
        np.empty((slots, players, players)),
        np.array([0, nodes]),
        np.zeros(bits.MAX_TILES, np.int64),
        np.zeros(bits.MAX_TILES),
        np.zeros((players, players + 1)),
        turn.new_workspace(),
    )
    turn.write_followers(game.params, search.followers)
    values = empty_values(game, decisions.states)
    _search_values(game.params, decisions.states, search, values)
    return values


@rule
def _estimate(params: Record, state: Record, followers: Array, mover: int, out: Array) -> None:
    players, left = params.num_players, max(bits.count(state.pool), 1)
    variance, tempo = 0.1 * params.letter_bonus**2 * left, 0.0
    for length in range(2, turn.LENGTHS):
        alike = 0
        for colour in range(COLOURS):
            alike |= params.exactly[colour, length]
        variance += _VARIANCE[length] * bits.count(state.pool & alike)
        tempo += _TEMPO[length] * bits.count(state.pool & alike) / left
    for steps in range(players):
        seat = seat_after(params, mover, steps)
        out[seat] = state.scores[seat] - tempo * steps / players
        if params.letters != OFF and state.last_tile[seat] != NONE:
            # The next tile is a choice, so it joins more often than a random one would.
            unlucky = 1 - bits.count(state.pool & followers[state.last_tile[seat]]) / left
            out[seat] += params.letter_bonus * (1 - unlucky * unlucky) * min(left / players, 1.0)
    estimate_rewards(params, state, math.sqrt((_LEAST_VARIANCE + variance) * 2 / players), out)


@inlined_rule
def _key(params: Record, state: Record, depth: int) -> np.uint64:
    key = random_word(np.uint64(state.pool), np.uint64(min(depth, bits.count(state.pool))))
    for seat in range(params.num_players):
        tile = state.last_tile[seat]
        letter = 0 if params.letters == OFF or tile == NONE else 1 + params.letter[tile]
        key = random_word(key, np.uint64(32 * state.scores[seat] + letter))
    return key


@rule
def _solve_turn(params: Record, search: _Search, offered: int, mover: int, payoffs: Array, miss: float) -> None:
    """Fill the mover's row of `takes`. A turn's value is linear in its payoffs while the play stays the same, so
    a nudge to them shows the odds of a miss, and what the mover's play brings to each other seat."""
    players, takes, turn_payoffs = params.num_players, search.takes[mover], search.workspace[-1]
    turn.gather(params, offered, payoffs[mover], turn_payoffs)
    value = turn.solve(search.workspace, turn_payoffs, miss, MAX_ROLLS)
    nudged = turn.solve(search.workspace, turn_payoffs, miss + _EPSILON, MAX_ROLLS)
    takes[players] = min((nudged - value) / _EPSILON, 0.9999)
    rest = takes[mover] = value - takes[players] * miss
    for steps in range(1, players - 1):
        seat = seat_after(params, mover, steps)
        for tile in range(params.num_tiles):
            search.tiles[tile] = payoffs[mover, tile] + _EPSILON * payoffs[seat, tile]
        turn.gather(params, offered, search.tiles, turn_payoffs)
        takes[seat] = (turn.solve(search.workspace, turn_payoffs, miss, MAX_ROLLS) - value) / _EPSILON
        rest += takes[seat]
    takes[seat_after(params, mover, players - 1)] = -rest  # rewards add up to zero
    search.spent[0] += TURN_NODES * players


@rule
def _solve_round(params: Record, search: _Search, level: int, sweeps: int) -> None:
    """Policy iteration over the ring of missed turns."""
    players, state, values = params.num_players, search.states[level], search.values[level]
    for mover in range(players):
        _estimate(params, state, search.followers, mover, values[mover])
    for _ in range(sweeps):
        for mover in range(players):
            miss = values[seat_after(params, mover, 1), mover]
            _solve_turn(params, search, state.offered, mover, search.payoffs[level, mover], miss)
        for mover in range(players):
            for seat in range(players):
                total, odds = 0.0, 1.0
                for steps in range(players):
                    total += odds * search.takes[seat_after(params, mover, steps), seat]
                    odds *= search.takes[seat_after(params, mover, steps), players]
                values[mover, seat] = total / (1 - odds)


@rule
def _expand(params: Record, search: _Search, level: int, depth: int) -> bool:
    """Work out the values of the node at this level. Returns False if the budget ran out first."""
    if search.spent[0] > search.spent[1]:
        return False
    players, state, child = params.num_players, search.states[level], search.states[level + 1]
    for mover in range(players):
        following, offered = seat_after(params, mover, 1), state.offered
        while offered:
            tile = bits.lowest(offered)
            offered &= offered - 1
            search.states[level + 1] = state
            rules.couple(params, child, mover, tile)
            search.spent[0] += players // 2
            found = search.values[level + 1, following]
            if depth == 1 or child.pool == 0:
                _estimate(params, child, search.followers, following, found)
            else:
                key = _key(params, child, depth - 1)
                slot = int64(key >> np.uint64(1)) & (len(search.keys) - 1)
                if search.keys[slot] != key:
                    if not _expand(params, search, level + 1, depth - 1):
                        return False
                    search.keys[slot] = key
                    for row in range(players):
                        for seat in range(players):
                            search.cached_values[slot, row, seat] = search.values[level + 1, row, seat]
                found = search.cached_values[slot, following]
            for seat in range(players):
                search.payoffs[level, mover, seat, tile] = found[seat]
    sweeps = 2 if level <= 1 else 1  # precision matters most near the root and near the end of the game
    if bits.count(state.pool) <= 6:
        sweeps += 1
    _solve_round(params, search, level, sweeps)
    return True


@kernel
def _search_values(params_array: Array, states: Array, search: _Search, values: Array) -> None:
    params = params_array[0]
    for row in range(len(states)):
        state, mover = states[row], states[row].player
        search.states[0] = state
        search.spent[0] = 0
        search.keys[:] = 0
        for depth in range(1, min(bits.count(state.pool), MAX_DEPTH) + 1):
            before = search.spent[0]
            if not _expand(params, search, int64(0), depth):
                break
            miss = search.values[0, seat_after(params, mover, 1), mover]
            turn.write_q_values(params, state, search.workspace, search.payoffs[0, mover, mover], miss, values[row])
            least_growth = max(params.num_players * bits.count(state.offered) / (depth + 1) ** 2, 1.0)
            if search.spent[0] + least_growth * (search.spent[0] - before) > search.spent[1]:
                break
        turn.prefer_stopping(values[row])
