"""Solves one turn of dice exactly, for any payoffs of the tiles. Greedy, search and optimal differ only in those.

`payoffs[colour, length]` is the best that taking such a tile leads to, or ABSENT; `miss` is the payoff of ending
the turn with no tile. A *hand* is a multiset of up to three of the alike dice. The array `hands` has a row for
each hand and a lane for each face of the last die. An entry is the value of holding those dice while the
others are thrown.
"""

from itertools import combinations_with_replacement

import numpy as np

from railgym.agents.wagon_dice import lanes
from railgym.envs.core import bits
from railgym.envs.core.game import Array, Record
from railgym.envs.core.jit import inlined_rule, kernel, rule
from railgym.envs.wagon_dice import rules
from railgym.envs.wagon_dice.rules import COLOURS, DICE, FACES, FIRST_TAKE, GIVE_UP, JOKER, MAX_ROLLS, STOP, STOP_DIE

ABSENT = -np.inf
LENGTHS = DICE + 1

_HANDS = [hand for size in range(DICE) for hand in combinations_with_replacement(range(FACES), size)]
_ROW = {hand: row for row, hand in enumerate(_HANDS)}
_ROWS = len(_HANDS)
_FIRST_FULL = _ROW[0, 0, 0]
_ONE_MORE = np.array([[_ROW[tuple(sorted((*hand, face)))] for face in range(FACES)] for hand in _HANDS[:_FIRST_FULL]])
_ONE_FEWER = np.array([[_ROW[hand[:k] + hand[k + 1 :] if k < len(hand) else ()] for k in range(3)] for hand in _HANDS])


def _claims(dice: tuple[int, ...]) -> tuple[int, ...]:
    """For each colour, where the value of these dice stands in a flat array of colours and lengths."""
    values = [dice.count(colour) + dice.count(JOKER) for colour in range(COLOURS)]
    return tuple(colour * LENGTHS + (value if value > 1 else 0) for colour, value in enumerate(values))


_THROWS = [[_claims((*hand, last)) for last in range(COLOURS)] for hand in _HANDS[_FIRST_FULL:]]
_DISTINCT = sorted({claims for row in _THROWS for claims in row})
_CLAIMS = np.array(_DISTINCT, np.uint8)
_CLAIMS_OF = np.array([[_DISTINCT.index(claims) for claims in row] for row in _THROWS], np.uint8)

Workspace = tuple[Array, Array, Array, Array, Array]


def new_workspace() -> Workspace:
    """Scratch space: the value of each hand, the best of its parts, and the payoffs by claim, throw and tile kind."""
    raw = np.zeros((2 * _ROWS + 1) * lanes.WIDTH)
    # Start at a multiple of 64 bytes, so that each row fills exactly one cache line.
    aligned = raw[-raw.ctypes.data % 64 // 8 :][: 2 * _ROWS * lanes.WIDTH].reshape(2, _ROWS, lanes.WIDTH)
    return aligned[0], aligned[1], np.zeros(COLOURS * LENGTHS), np.zeros(len(_CLAIMS)), new_payoffs()


def new_payoffs() -> Array:
    return np.full((COLOURS, LENGTHS), ABSENT)


@inlined_rule
def _larger(first: float, second: float) -> float:
    return first if first > second else second


@inlined_rule
def _stop_here(workspace: Workspace, payoffs: Array, miss: float) -> None:
    """Fill the full hands with their values when no roll is left."""
    hands, _, claim, throw, _ = workspace
    for colour in range(COLOURS):
        shorter = ABSENT
        for length in range(LENGTHS):
            exact = payoffs[colour, length]
            claim[colour * LENGTHS + length] = exact if exact > ABSENT else shorter
            shorter = _larger(shorter, exact)
    for index in range(len(_CLAIMS)):
        best = ABSENT
        for colour in range(COLOURS):
            best = _larger(best, claim[_CLAIMS[index, colour]])
        throw[index] = best if best > ABSENT else miss
    for hand in range(_ROWS - _FIRST_FULL):
        for last in range(COLOURS):
            hands[_FIRST_FULL + hand, last] = throw[_CLAIMS_OF[hand, last]]
        hands[_FIRST_FULL + hand, STOP] = miss


@inlined_rule
def _throw_the_rest(hands: Array) -> None:
    """Work out the smaller hands from the full ones, one die at a time."""
    for hand in range(_FIRST_FULL - 1, -1, -1):
        value = lanes.load(hands, _ONE_MORE[hand, 0])
        for face in range(1, FACES):
            value = lanes.add(value, lanes.load(hands, _ONE_MORE[hand, face]))
        lanes.store(hands, hand, lanes.sixth(value))


@inlined_rule
def _keep_the_best(hands: Array, best: Array) -> None:
    """Give the full hands one more roll: each gets the best value of its parts, with or without the last die."""
    lanes.store(best, 0, lanes.load(hands, 0))
    for hand in range(_ROWS):
        held = lanes.load(hands, hand)
        value = lanes.larger(held, lanes.sixth(lanes.total(held)))
        for die in range(3):
            value = lanes.larger(value, lanes.load(best, _ONE_FEWER[hand, die]))
        lanes.store(best, hand, value)
        lanes.store(hands, hand, lanes.first_five(value, held))


@inlined_rule
def _held_value(hands: Array, hand: int, last: int) -> float:
    """`last` is the kept last die's face, or STOP if that die is thrown too."""
    if last != STOP:
        return hands[hand, last]
    value = 0.0
    for face in range(FACES):
        value += hands[hand, face]
    return value / FACES


@rule
def solve(workspace: Workspace, payoffs: Array, miss: float, rolls: int) -> float:
    """The value of throwing all four dice with `rolls` rolls in hand, that one included."""
    hands, best, _, _, _ = workspace
    _stop_here(workspace, payoffs, miss)
    _throw_the_rest(hands)
    for _ in range(rolls - 1):
        _keep_the_best(hands, best)
        _throw_the_rest(hands)
    return _held_value(hands, 0, STOP)


@rule
def write_q_values(params: Record, state: Record, workspace: Workspace, tiles: Array, miss: float, out: Array) -> None:
    """Write each legal action's value, given the payoff of each offered tile in `tiles`."""
    takeable = state.takeable
    while takeable:
        out[FIRST_TAKE + bits.lowest(takeable)] = tiles[bits.lowest(takeable)]
        takeable &= takeable - 1
    if state.rolls == MAX_ROLLS:
        return
    payoffs = workspace[-1]
    gather(params, state.offered, tiles, payoffs)
    out[rules.ROLL_ALL] = solve(workspace, payoffs, miss, MAX_ROLLS - state.rolls)
    if state.rolls == 0:
        return
    for kept in range(1, GIVE_UP):
        hand = 0
        for die in range(STOP_DIE):
            if bits.has(kept, die):
                hand = _ONE_MORE[hand, state.dice[die]]
        out[kept] = _held_value(workspace[0], hand, state.dice[STOP_DIE] if bits.has(kept, STOP_DIE) else STOP)
    if state.takeable == 0:
        out[GIVE_UP] = miss


@inlined_rule
def prefer_stopping(out: Array) -> None:
    """Charge for a roll, far less than any real difference, so that the shorter of equal turns is played."""
    for action in range(GIVE_UP):
        out[action] -= 1e-9


@inlined_rule
def gather(params: Record, offered: int, tiles: Array, payoffs: Array) -> None:
    """Fill `payoffs` from the payoff of each offered tile."""
    for colour in range(COLOURS):
        for length in range(LENGTHS):
            payoffs[colour, length] = ABSENT
    while offered:
        tile = bits.lowest(offered)
        colour, length = params.colour[tile], params.length[tile]
        payoffs[colour, length] = _larger(payoffs[colour, length], tiles[tile])
        offered &= offered - 1


@kernel
def write_followers(params_array: Array, followers: Array) -> None:
    """For each tile, the set of tiles that earn the letter bonus behind it."""
    params = params_array[0]
    for before in range(params.num_tiles):
        for tile in range(params.num_tiles):
            if rules.joins(params, before, tile):
                followers[before] |= 1 << tile
