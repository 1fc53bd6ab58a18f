"""Solves one turn of dice exactly, for any worth of the tiles. Greedy, search and optimal differ only in that.

`worth[colour, length]` is the best that taking such a tile leads to, or ABSENT; `miss` is the worth of ending
the turn with no tile. A *hand* is a multiset of up to three of the alike dice. The work table has a row for
each hand and a lane for each face of the last die. An entry is the value of holding those dice while the
others are thrown.
"""

from itertools import combinations_with_replacement

import numpy as np

from railgym.agents.wagon_dice import lanes
from railgym.envs.core import bits
from railgym.envs.core.jit import inlined_rule, rule
from railgym.envs.wagon_dice.rules import (
    COLOURS,
    DICE,
    FACES,
    FIRST_TAKE,
    GIVE_UP,
    JOKER,
    MAX_ROLLS,
    ROLL_ALL,
    STOP,
    STOP_DIE,
)
from railgym.utils.arrays import Array, Record

ABSENT = -np.inf
LENGTHS = DICE + 1

_HANDS = [hand for size in range(DICE) for hand in combinations_with_replacement(range(FACES), size)]
_ROW = {hand: row for row, hand in enumerate(_HANDS)}
_ROWS = len(_HANDS)
_FIRST_FULL = _ROW[0, 0, 0]
_ONE_MORE = np.array([[_ROW[tuple(sorted((*hand, face)))] for face in range(FACES)] for hand in _HANDS[:_FIRST_FULL]])
_ONE_FEWER = np.array([[_ROW[hand[:k] + hand[k + 1 :] if k < len(hand) else ()] for k in range(3)] for hand in _HANDS])


def _claims(dice: tuple[int, ...]) -> tuple[int, ...]:
    """For each colour, where the value of these dice stands in a flat table of colours and lengths."""
    values = [dice.count(colour) + dice.count(JOKER) for colour in range(COLOURS)]
    return tuple(colour * LENGTHS + (value if value > 1 else 0) for colour, value in enumerate(values))


_THROWS = [[_claims((*hand, last)) for last in range(COLOURS)] for hand in _HANDS[_FIRST_FULL:]]
_DISTINCT = sorted({claims for row in _THROWS for claims in row})
_CLAIMS = np.array(_DISTINCT, np.uint8)
_CLAIMS_OF = np.array([[_DISTINCT.index(claims) for claims in row] for row in _THROWS], np.uint8)

Desk = tuple[Array, Array, Array, Array]


def new_desk() -> Desk:
    """Scratch space: the work table, a second one, and the worth of each claim and each throw."""
    raw = np.zeros((2 * _ROWS + 1) * lanes.WIDTH)
    aligned = raw[-raw.ctypes.data % 64 // 8 :][: 2 * _ROWS * lanes.WIDTH].reshape(2, _ROWS, lanes.WIDTH)
    return aligned[0], aligned[1], np.zeros(COLOURS * LENGTHS), np.zeros(len(_CLAIMS))


def new_worth() -> Array:
    return np.full((COLOURS, LENGTHS), ABSENT)


@inlined_rule
def clear(worth: Array) -> None:
    for colour in range(COLOURS):
        for length in range(LENGTHS):
            worth[colour, length] = ABSENT


@inlined_rule
def _larger(first: float, second: float) -> float:
    return first if first > second else second


@inlined_rule
def _stop_here(desk: Desk, worth: Array, miss: float) -> None:
    """Fill the full hands with what they are worth when no roll is left."""
    table, _, claim, throw = desk
    for colour in range(COLOURS):
        shorter = ABSENT
        for length in range(LENGTHS):
            exact = worth[colour, length]
            claim[colour * LENGTHS + length] = exact if exact > ABSENT else shorter
            shorter = _larger(shorter, exact)
    for index in range(len(_CLAIMS)):
        best = ABSENT
        for colour in range(COLOURS):
            best = _larger(best, claim[_CLAIMS[index, colour]])
        throw[index] = best if best > ABSENT else miss
    for hand in range(_ROWS - _FIRST_FULL):
        for last in range(COLOURS):
            table[_FIRST_FULL + hand, last] = throw[_CLAIMS_OF[hand, last]]
        table[_FIRST_FULL + hand, STOP] = miss


@inlined_rule
def _throw_the_rest(table: Array) -> None:
    """Work out the smaller hands from the full ones, one die at a time."""
    for hand in range(_FIRST_FULL - 1, -1, -1):
        value = lanes.load(table, _ONE_MORE[hand, 0])
        for face in range(1, FACES):
            value = lanes.add(value, lanes.load(table, _ONE_MORE[hand, face]))
        lanes.store(table, hand, lanes.sixth(value))


@inlined_rule
def _keep_the_best(table: Array, best: Array) -> None:
    """Give the full hands one more roll: each is worth the best of its parts, with or without the last die."""
    lanes.store(best, 0, lanes.load(table, 0))
    for hand in range(_ROWS):
        held = lanes.load(table, hand)
        value = lanes.larger(held, lanes.sixth(lanes.total(held)))
        for die in range(3):
            value = lanes.larger(value, lanes.load(best, _ONE_FEWER[hand, die]))
        lanes.store(best, hand, value)
        lanes.store(table, hand, lanes.first_five(value, held))


@inlined_rule
def _held_value(table: Array, hand: int, last: int) -> float:
    """`last` is the kept last die's face, or STOP if that die is thrown too."""
    if last != STOP:
        return table[hand, last]
    value = 0.0
    for face in range(FACES):
        value += table[hand, face]
    return value / FACES


@rule
def solve(desk: Desk, worth: Array, miss: float, rolls: int) -> float:
    """The value of throwing all four dice with `rolls` rolls in hand, that one included."""
    table, best, _, _ = desk
    _stop_here(desk, worth, miss)
    _throw_the_rest(table)
    for _ in range(rolls - 1):
        _keep_the_best(table, best)
        _throw_the_rest(table)
    return _held_value(table, 0, STOP)


@rule
def rate_actions(board: Record, state: Record, desk: Desk, worth: Array, tiles: Array, miss: float, out: Array) -> None:
    """Write each legal action's value, given the worth of each offered tile in `tiles`."""
    takeable = state.takeable
    while takeable:
        out[FIRST_TAKE + bits.lowest(takeable)] = tiles[bits.lowest(takeable)]
        takeable &= takeable - 1
    if state.rolls == MAX_ROLLS:
        return
    gather(board, state.offered, tiles, worth)
    out[ROLL_ALL] = solve(desk, worth, miss, MAX_ROLLS - state.rolls)
    if state.rolls == 0:
        return
    for kept in range(1, GIVE_UP):
        hand = 0
        for die in range(STOP_DIE):
            if bits.has(kept, die):
                hand = _ONE_MORE[hand, state.dice[die]]
        out[kept] = _held_value(desk[0], hand, state.dice[STOP_DIE] if bits.has(kept, STOP_DIE) else STOP)
    if state.takeable == 0:
        out[GIVE_UP] = miss


@inlined_rule
def prefer_stopping(out: Array) -> None:
    """Charge for a roll, far less than any real difference, so that the shorter of equal turns is played."""
    for action in range(GIVE_UP):
        out[action] -= 1e-9


@inlined_rule
def gather(board: Record, offered: int, tiles: Array, worth: Array) -> None:
    """Fill `worth` from the worth of each offered tile."""
    clear(worth)
    while offered:
        tile = bits.lowest(offered)
        colour, length = board.colour[tile], board.length[tile]
        worth[colour, length] = _larger(worth[colour, length], tiles[tile])
        offered &= offered - 1
