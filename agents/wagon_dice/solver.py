"""Two-player Wagon Dice with letters off, solved.

As a turn opens, the mover's value depends only on the pool and on the mover's lead. The dice treat the colours
alike, so a pool is a sorted list of five *stocks*, each a colour's count of tiles of each length. Taking a tile
leads to a smaller pool, which is already solved. A missed turn hands the same pool to the other player, so each
lead and its opposite form a fixed point in one unknown.
"""

from typing import Any

import numpy as np

from railgym.agents.base import NotSolved, empty_values
from railgym.agents.planning.cache import Solution, cached
from railgym.agents.wagon_dice import turn
from railgym.envs.core import bits
from railgym.envs.core.game import Array, Game
from railgym.envs.core.jit import inlined_rule, kernel, rule
from railgym.envs.wagon_dice.rules import COLOURS, MAX_ROLLS
from railgym.utils.progress import progress_bar

SOLVER_VERSION = 1
MAX_POOLS = 400_000
MAX_VALUES = 16_000_000

_LENGTHS = (2, 3, 4)
_STOCK_BITS = 12
_STOCK = (1 << _STOCK_BITS) - 1
_PRECISION = 2e-14
_refusals: dict[str, str] = {}  # it takes seconds to find that tiles are too many, and hints ask at every move


def _counts(game: Game) -> Array:
    counts = np.zeros((COLOURS, turn.LENGTHS), np.int64)
    for tile in game.tiles:
        counts[tile["colour"], tile["length"]] += 1
    return counts


def check_rules(game: Game) -> None:
    if game.options["letters"] != "off" or isinstance(game.options["components"], list):
        solve(game)  # it refuses letters at once, but only listing the pools shows whether they are too many


check_whole_game = check_rules


def solve(game: Game) -> Solution:
    if game.options["letters"] != "off":
        raise NotSolved(game, "Wagon Dice is solved only with letters off")
    counts = _counts(game)
    question = [SOLVER_VERSION, sorted(counts.tolist())]
    if str(question) in _refusals:
        raise NotSolved(game, _refusals[str(question)])
    try:
        return cached("wagon_dice", question, lambda: _solve(game, counts))
    except NotSolved as refusal:
        _refusals[str(question)] = refusal.reason
        raise


def _list_pools(game: Game, counts: Array, units: Array) -> Array:
    """Every pool that can arise, as a number that is larger than that of any pool that can follow it."""
    too_many = NotSolved(game, f"these tiles make more than {MAX_POOLS:,} pools")
    if units[-1] > _STOCK + 1:
        raise too_many
    shifts = _STOCK_BITS * np.arange(COLOURS)
    pools = np.zeros(1, np.int64)
    for colour in counts:
        stocks = np.indices(colour + 1).reshape(turn.LENGTHS, -1).T @ units[:-1]
        grown = np.zeros(0, np.int64)
        for stock in stocks:  # it takes the place of an empty one, which is the lowest
            rows = (pools[:, None] | stock) >> shifts & _STOCK
            grown = np.concatenate([grown, (np.sort(rows, axis=1) << shifts).sum(axis=1)])
            if len(grown) > 4 * MAX_POOLS or stock == stocks[-1]:
                grown = np.unique(grown)
                if len(grown) > MAX_POOLS:
                    raise too_many
        pools = grown
    return pools


def _solve(game: Game, counts: Array) -> Solution:
    units = np.cumprod([1, *(counts.max(axis=0) + 1)])  # of each length in a stock's number
    pools = _list_pools(game, counts, units)
    stocks = pools[:, None] >> _STOCK_BITS * np.arange(COLOURS) & _STOCK
    left = np.sum([length * (stocks % units[length + 1] // units[length]) for length in _LENGTHS], axis=(0, 2))
    taken = left[-1] - left
    # A lead has the parity of the wagons taken. Beyond the wagons left, it decides the game.
    reach = np.minimum(taken, left - (taken + left) % 2)
    starts = np.concatenate([[0], np.cumsum(reach + 1)])
    if starts[-1] > MAX_VALUES:
        raise NotSolved(game, f"these tiles make more than {MAX_VALUES:,} pairs of pool and lead")
    turns, values = np.zeros(len(pools)), np.zeros(starts[-1])
    solved = {"units": units, "pools": pools, "starts": starts, "turns": turns, "values": values}
    scratch = (turn.new_workspace(), turn.new_payoffs(), turn.new_payoffs(), np.zeros((COLOURS + 1, COLOURS), np.int64))
    with progress_bar("solving Wagon Dice") as show:
        for first in range(1, len(pools), 1000):
            _solve_pools(_arrays(solved), scratch, first, min(first + 1000, len(pools)))
            show(starts[first] / starts[-1])
    return solved


def _arrays(solved: Solution) -> tuple[Array, ...]:
    return tuple(solved[name] for name in ("units", "pools", "starts", "turns", "values"))


def q_values(game: Game, states: Array, with_tie_break: bool) -> tuple[Array, Array]:
    """Each action's expected "win" reward, and minus the turns that it takes to empty the pool at the quickest."""
    values = empty_values(game, states)
    tie_break = empty_values(game, states if with_tie_break else states[:0])  # the kernel skips it if it has no rows
    scratch = (turn.new_workspace(), np.zeros((2, bits.MAX_TILES)), np.zeros(COLOURS, np.int64))
    _q_values(game.params, states, _arrays(solve(game)), scratch, values, tie_break)
    return values, tie_break


@rule
def _find_pool(pools: Array, stocks: Array) -> int:
    code = 0
    for colour in range(COLOURS):
        place = 0
        for other in range(COLOURS):
            place += stocks[other] < stocks[colour] or (stocks[other] == stocks[colour] and other < colour)
        code |= stocks[colour] << _STOCK_BITS * place
    low, high = 0, len(pools) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if pools[middle] < code else (low, middle)
    return low


@inlined_rule
def _value(starts: Array, values: Array, pool: int, lead: int) -> float:
    reach = starts[pool + 1] - starts[pool] - 1
    if abs(lead) > reach:
        return 1.0 if lead > 0 else -1.0
    return values[starts[pool] + (lead + reach) // 2]


@rule
def _fixed_point(
    workspace: turn.Workspace, mover: Array, rival: Array, guess: float, counting_turns: bool
) -> tuple[float, float]:
    """The mover's value and the rival's. `guess` is the mover's once both have missed.

    A round is an increasing, piecewise linear contraction of the guess, which secant steps solve in a few tries.
    """
    low, high, slope = -1.0, 1e6 if counting_turns else 1.0, -1.0
    last_guess = last_gap = 0.0
    for attempt in range(200):
        if counting_turns:
            value, reply = 1 - turn.solve(workspace, mover, -guess, MAX_ROLLS), 0.0
        else:
            reply = turn.solve(workspace, rival, -guess, MAX_ROLLS)
            value = turn.solve(workspace, mover, -reply, MAX_ROLLS)
        gap = value - guess
        if abs(gap) <= _PRECISION * max(1.0, abs(value)):
            break
        low, high = (value, high) if gap > 0 else (low, value)
        if attempt and gap != last_gap:
            slope = (gap - last_gap) / (guess - last_guess)
        last_guess, last_gap = guess, gap
        guess -= gap / slope
        if not low <= guess <= high:
            guess = (low + high) / 2
    return value, reply


@kernel
def _solve_pools(solved: tuple[Array, ...], scratch: Any, first: int, stop: int) -> None:
    """Solve the pools from `first` up to `stop`. `mover` and `rival` hold the two players' payoffs."""
    workspace, mover, rival, ints = scratch
    units, pools, starts, turns, values = solved
    stocks, smaller = ints[COLOURS], ints  # `smaller` is the pool left by taking a colour and length
    for pool in range(first, stop):
        for colour in range(COLOURS):
            stocks[colour] = pools[pool] >> _STOCK_BITS * colour & _STOCK
        mover[:] = rival[:] = turn.ABSENT
        for colour in range(COLOURS):
            for length in _LENGTHS:
                smaller[colour, length] = -1
                if stocks[colour] % units[length + 1] >= units[length]:
                    stocks[colour] -= units[length]
                    smaller[colour, length] = _find_pool(pools, stocks)
                    stocks[colour] += units[length]
                    mover[colour, length] = -turns[smaller[colour, length]]
        turns[pool] = _fixed_point(workspace, mover, rival, turns[pool - 1], True)[0]
        reach, guess = starts[pool + 1] - starts[pool] - 1, 0.1
        for lead in range(reach % 2, reach + 1, 2):
            for colour in range(COLOURS):
                for length in _LENGTHS:
                    if smaller[colour, length] >= 0:
                        mover[colour, length] = -_value(starts, values, smaller[colour, length], -lead - length)
                        rival[colour, length] = -_value(starts, values, smaller[colour, length], lead - length)
            guess, reply = _fixed_point(workspace, mover, rival, guess, False)
            values[starts[pool] + (reach - lead) // 2] = reply
            values[starts[pool] + (reach + lead) // 2] = guess


@kernel
def _q_values(params_array: Array, states: Array, solved: Any, scratch: Any, out: Array, tie_break: Array) -> None:
    workspace, tiles, stocks = scratch
    params = params_array[0]
    units, pools, starts, turns, values = solved
    for row in range(len(states)):
        state = states[row]
        lead = state.scores[state.player] - state.scores[1 - state.player]
        stocks[:] = 0
        for colour in range(COLOURS):
            for length in _LENGTHS:
                stocks[colour] += units[length] * bits.count(state.pool & params.exactly[colour, length])
        pool = _find_pool(pools, stocks)
        for tile in range(params.num_tiles):
            if bits.has(state.offered, tile):
                colour, length = params.colour[tile], params.length[tile]
                stocks[colour] -= units[length]
                smaller = _find_pool(pools, stocks)
                stocks[colour] += units[length]
                tiles[0, tile], tiles[1, tile] = -_value(starts, values, smaller, -lead - length), -turns[smaller]
        turn.write_q_values(params, state, workspace, tiles[0], -_value(starts, values, pool, -lead), out[row])
        if len(tie_break):
            turn.write_q_values(params, state, workspace, tiles[1], -turns[pool], tie_break[row])
            turn.prefer_stopping(tie_break[row])
