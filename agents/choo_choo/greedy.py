"""The best expected change in margin this turn: own points less the mean of the others'."""

from railgym.agents.base import unrated
from railgym.envs.choo_choo import rules
from railgym.envs.core import bits
from railgym.envs.core.game import Game
from railgym.envs.core.jit import inlined_rule, kernel, rule
from railgym.utils.arrays import Array, Record

RIVAL_POINT = 1e-8  # of stations that cost the same margin, the one with the fewest points hurts least


def rate(game: Game, states: Array) -> Array:
    values = unrated(game, states)
    _rate(game.board, states, values)
    return values


@inlined_rule
def effect(board: Record, player: int, tile: int) -> int:
    """The passengers that `player` gains by driving a tile or, if negative, must give to a rival."""
    tickets = board.tickets[tile]
    if bits.has(tickets, player):
        return board.passengers[tile]
    return 0 if tickets >> board.num_players else -board.passengers[tile]


@inlined_rule
def _margin(board: Record, player: int, tile: int) -> float:
    change = effect(board, player, tile)
    return change if change > 0 else change / (board.num_players - 1)


@rule
def platform_value(board: Record, state: Record, platform: int) -> float:
    if state.heights[platform] == 0:
        return 0.0
    if not board.face_down:
        return _margin(board, state.player, state.tops[platform])
    total = 0.0
    for tile in range(board.num_tiles):
        total += bits.has(state.unseen, tile) * _margin(board, state.player, tile)
    return total / bits.count(state.unseen)


@rule
def action_value(board: Record, state: Record, action: int) -> float:
    if action >= rules.FIRST_DELIVERY:
        station = board.stations_from[state.player, 1 + action - rules.FIRST_DELIVERY]
        if station >= board.num_players:
            return 0.0
        return -board.passengers[state.carrying] / (board.num_players - 1) - RIVAL_POINT * state.scores[station]
    if action >= rules.FIRST_WISH:
        return platform_value(board, state, action - rules.FIRST_WISH)
    total, holes = 0.0, 0
    for hole in range(rules.HOLES):
        if action == rules.ROLL or action == rules.FIRST_FLIP + hole:
            total += platform_value(board, state, rules.open_platform(state.switches ^ (1 << hole)))
            holes += 1
    return total / holes


@kernel
def _rate(boards: Array, states: Array, values: Array) -> None:
    for row in range(len(states)):
        legal = rules.legal_actions(boards[0], states[row])[0]
        for action in range(rules.NUM_ACTIONS):
            if bits.has(legal, action):
                values[row, action] = action_value(boards[0], states[row], action)
