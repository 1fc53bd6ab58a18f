"""The best expected change in margin this turn: own points less the mean of the others'."""

from railgym.agents.base import empty_values
from railgym.envs.choo_choo import rules
from railgym.envs.core import bits
from railgym.envs.core.game import Game
from railgym.envs.core.jit import inlined_rule, kernel, rule
from railgym.utils.arrays import Array, Record

RIVAL_POINT = 1e-8  # of stations that cost the same margin, the one with the fewest points hurts least


def q_values(game: Game, states: Array) -> Array:
    """For each state, the expected change in margin of every action; -inf where it is illegal."""
    values = empty_values(game, states)
    _q_values(game.params, states, values)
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
def _q_values(params_array: Array, states: Array, values: Array) -> None:
    for row in range(len(states)):
        legal = rules.legal_actions(params_array[0], states[row])[0]
        for action in range(rules.NUM_ACTIONS):
            if bits.has(legal, action):
                values[row, action] = action_value(params_array[0], states[row], action)
