"""The values of `greedy` and `search` in Choo Choo.

One pass looks a fixed number of turns ahead and tries only a few tiles at each reveal, the same few for every line
of play, so that luck cancels when lines are compared. The depth grows until a pass takes a good part of the budget,
and the rest of the budget goes on more passes with other samples.
"""

import math
from typing import Any

import numpy as np

from railgym.agents.base import empty_values, estimate_rewards
from railgym.envs.choo_choo import rules
from railgym.envs.choo_choo.rules import HOLES, open_platform
from railgym.envs.core import bits
from railgym.envs.core.game import NONE, Array, Decisions, Game, Record
from railgym.envs.core.jit import inlined_rule, int64, kernel, rule
from railgym.envs.core.rng import random_word, to_range


@inlined_rule
def flips_to_a_tile(empty: int, switches: int) -> int:
    """The fewest flips that open a platform which is not in the set `empty`."""
    fewest = HOLES
    for target in range(1 << HOLES):
        if not bits.has(empty, open_platform(target)):
            fewest = min(fewest, bits.count(target ^ switches))
    return fewest


RIVAL_POINT = 1e-8  # of stations that cost the same margin, the one with the fewest points hurts least


def greedy_values(game: Game, states: Array) -> Array:
    """For each state, the expected change in margin of every action; -inf where it is illegal."""
    values = empty_values(game, states)
    _greedy_values(game.params, states, values)
    return values


@inlined_rule
def effect(params: Record, player: int, tile: int) -> int:
    """The passengers that `player` gains by driving a tile or, if negative, must give to a rival."""
    tickets = params.tickets[tile]
    if bits.has(tickets, player):
        return params.passengers[tile]
    return 0 if tickets >> params.num_players else -params.passengers[tile]


@inlined_rule
def _margin(params: Record, player: int, tile: int) -> float:
    change = effect(params, player, tile)
    return change if change > 0 else change / (params.num_players - 1)


@rule
def platform_value(params: Record, state: Record, platform: int) -> float:
    if state.heights[platform] == 0:
        return 0.0
    if not params.face_down:
        return _margin(params, state.player, state.tops[platform])
    total = 0.0
    for tile in range(params.num_tiles):
        total += bits.has(state.unseen, tile) * _margin(params, state.player, tile)
    return total / bits.count(state.unseen)


@rule
def action_value(params: Record, state: Record, action: int) -> float:
    if action >= rules.FIRST_DELIVERY:
        station = params.stations_from[state.player, 1 + action - rules.FIRST_DELIVERY]
        if station >= params.num_players:
            return 0.0
        return -params.passengers[state.carrying] / (params.num_players - 1) - RIVAL_POINT * state.scores[station]
    if action >= rules.FIRST_WISH:
        return platform_value(params, state, action - rules.FIRST_WISH)
    total, holes = 0.0, 0
    for hole in range(rules.HOLES):
        if action == rules.ROLL or action == rules.FIRST_FLIP + hole:
            total += platform_value(params, state, rules.open_platform(state.switches ^ (1 << hole)))
            holes += 1
    return total / holes


@kernel
def _greedy_values(params_array: Array, states: Array, values: Array) -> None:
    for row in range(len(states)):
        legal = rules.legal_actions(params_array[0], states[row])[0]
        for action in range(rules.NUM_ACTIONS):
            if bits.has(legal, action):
                values[row, action] = action_value(params_array[0], states[row], action)


MAX_DEPTH = 24
EMPTY_TRIP = 2e-5  # what every seat pays for a turn in which no tile boards
_LEVELS = 4 * MAX_DEPTH + 4  # a turn has at most an action, a roll, a reveal and a delivery
_SAMPLES = np.array([4, 3, 2, 2, 1])  # at the first, second, ... reveal of a line
_DEEPEN_BELOW = 1 / 24  # of the budget


def search_values(decisions: Decisions, nodes: int) -> Array:
    """For each decision, the mover's estimated reward after every action, from a budget of `nodes` nodes."""
    game, values = decisions.game, np.zeros((len(decisions.states), rules.NUM_ACTIONS))
    line = np.zeros(_LEVELS, game.initial_state.dtype)  # the states along the line of play that is being searched
    workspace = (line, np.zeros((_LEVELS, game.num_players)), np.zeros(rules.NUM_ACTIONS))
    _search_values(game.params, decisions.states, decisions.noise, nodes, workspace, values)
    return np.where(game.observe(decisions.states)[1], values, -np.inf)


@rule
def _estimate(params: Record, state: Record, out: Array) -> None:
    """The mover is credited with half of the best tile in reach, which evens out odd and even depths."""
    for seat in range(params.num_players):
        out[seat] = state.scores[seat]
    if not params.face_down and not rules.die_decides(params, state.idle):
        best = -128
        for choice in range(rules.PLATFORMS if params.mode == rules.WISHES else rules.HOLES):
            platform = choice if params.mode == rules.WISHES else rules.open_platform(state.switches ^ (1 << choice))
            top = state.tops[platform]
            best = max(best, 0 if top == NONE else effect(params, state.player, top))
        out[state.player] += best / 2
    estimate_rewards(params, state, 0.4 * math.sqrt(state.points_left + 1), out)


@rule
def _expectimax(
    params: Record, states: Array, values: Array, level: int, horizon: int, reveals: int, seed: np.uint64
) -> int:
    """Put each seat's value of the state at this level into `values`. Returns the nodes used."""
    state, child, out, players = states[level], states[level + 1], values[level], params.num_players
    outcomes = rules.num_chance_outcomes(params, state)
    if outcomes == 0 and (state.points_left == 0 or state.turn >= horizon):
        _estimate(params, state, out)
        return 1
    nodes = 1
    if outcomes:
        revealing = state.pending == rules.BOARDING
        samples, start, child_reveals = outcomes, 0, reveals
        if revealing:
            samples = min(outcomes, _SAMPLES[min(reveals, len(_SAMPLES) - 1)])
            start, child_reveals = to_range(seed, outcomes), reveals + 1
        out[:] = 0
        for sample in range(samples):
            states[level + 1] = state
            rules.apply_chance(params, child, (start + sample * outcomes // samples) % outcomes)
            child_seed = random_word(seed, np.uint64(sample)) if revealing else seed
            nodes += _expectimax(params, states, values, level + 1, horizon, child_reveals, child_seed)
            for seat in range(players):
                out[seat] += values[level + 1, seat] / samples
        return nodes
    legal, best = rules.legal_actions(params, state)[0], -np.inf
    while legal:
        states[level + 1] = state
        rules.apply_action(params, child, bits.lowest(legal))
        legal &= legal - 1
        nodes += _expectimax(params, states, values, level + 1, horizon, reveals, seed)
        cost = EMPTY_TRIP if child.idle > state.idle else 0.0
        if values[level + 1, state.player] - cost > best:
            best = values[level + 1, state.player] - cost
            for seat in range(players):
                out[seat] = values[level + 1, seat] - cost
    return nodes


@rule
def _one_pass(params: Record, state: Record, workspace: tuple[Array, ...], depth: int, seed: np.uint64) -> int:
    """Add each legal action's value to the totals. Returns the nodes used."""
    states, values, totals = workspace
    legal, nodes, root = rules.legal_actions(params, state)[0], 0, int64(0)
    for action in range(rules.NUM_ACTIONS):
        if bits.has(legal, action):
            states[root] = state
            rules.apply_action(params, states[root], action)
            nodes += _expectimax(params, states, values, root, state.turn + depth, root, seed)
            cost = EMPTY_TRIP if states[root].idle > state.idle else 0.0
            totals[action] += values[root, state.player] - cost
    return nodes


@kernel
def _search_values(params_array: Array, states: Array, noise: Array, budget: int, workspace: Any, out: Array) -> None:
    params, totals = params_array[0], workspace[2]
    for row in range(len(states)):
        state, spent, passes, nodes, depth = states[row], 0, 0, 0, 0
        while passes == 0 or spent + nodes <= budget:
            before = nodes
            if passes == 0 or (nodes < budget * _DEEPEN_BELOW and depth < MAX_DEPTH):
                depth, passes = depth + 1, 0
                totals[:] = 0
            nodes = _one_pass(params, state, workspace, depth, random_word(noise[row], np.uint64(passes)))
            spent, passes = spent + nodes, passes + 1
            if passes == 1 and nodes == before and bits.count(state.unseen) <= 2:
                break  # every line has reached the end of the game, with every tile tried
        for action in range(rules.NUM_ACTIONS):
            out[row, action] = totals[action] / passes
