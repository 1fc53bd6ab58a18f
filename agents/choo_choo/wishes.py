"""Choo Choo's solver: a table for standard face-up Switch Wishes, and solver.py for endgames and all other rules.

The position alone says whether it needs the table. An endgame never does. Its values are fractions with a known
denominator, which the table holds without loss. So a table that is already open answers endgames too: much
sooner, and the same to the last bit.
"""

import functools
import sys
from typing import NamedTuple

import numpy as np

from railgym.agents.base import NotSolved, empty_values
from railgym.agents.choo_choo import solver, wishes_table
from railgym.agents.choo_choo.wishes_index import count_orders, multiset_numbers, stack_numbers
from railgym.agents.planning import cache
from railgym.envs.choo_choo.rules import FIRST_DELIVERY, FIRST_WISH, PLATFORMS
from railgym.envs.core.game import Game
from railgym.envs.core.state import NONE
from railgym.utils.arrays import Array
from railgym.utils.memory import GIGABYTE, check_disk, check_memory
from railgym.utils.progress import progress_bar

TABLE_VERSION = 1
ENDGAME_TILES = 14  # on the platforms
MEMORY, DISK = 2.2 * GIGABYTE, 0.9 * GIGABYTE

_NAME = "wishes"
_WORK = "solving Switch Wishes"

check_rules = solver.check_rules


class Positions(NamedTuple):
    """States as the table sees them. Where a tile is aboard, the *chooser* of the next platform is the rival."""

    hidden: Array  # by state and kind: the unseen tiles
    waiting: Array  # by state and kind: all tiles on the platforms
    top_kinds: Array  # by state and platform
    needs: Array  # by state: the chooser's need; and the same if the tile aboard is delivered to the chooser


def is_costly(game: Game) -> bool:
    """Whether these are the rules that have the large table."""
    options = game.options
    return options["mode"] == "wishes" and not options["face_down"] and options["components"] == "standard"


def is_cached(game: Game) -> bool:
    return cache.load(_NAME, _question(game)) is not None


def check_whole_game(game: Game) -> None:
    if not is_costly(game):
        solver.check_whole_game(game)


def q_values(game: Game, states: Array, with_tie_break: bool) -> tuple[Array, Array]:
    """Each action's expected "win" reward, and minus the empty trips that it takes to reach a tile."""
    if not is_costly(game):
        return solver.q_values(game, states, with_tie_break)
    values = empty_values(game, states)
    is_too_high = states["heights"].max(axis=1) > len(game.tiles) // PLATFORMS
    if is_too_high.any():
        values[is_too_high] = _values_of_high_stacks(game, states[is_too_high])
    if not is_too_high.all():
        values[~is_too_high] = _values(game, states[~is_too_high])
    return values, np.where(np.isfinite(values), 0.0, -np.inf)


def _values_of_high_stacks(game: Game, states: Array) -> Array:
    try:
        return solver.endgame_values(game, states)
    except NotSolved:
        reason = f"a stack is higher than the {len(game.tiles) // PLATFORMS} tiles of a deal"
        raise NotSolved(game, f"{reason}, and too many tiles are left for an endgame") from None


def _values(game: Game, states: Array) -> Array:
    positions = read_positions(game, states)
    sure = _sure_results(game, positions)
    values = _by_action(game, states, np.repeat(sure[:, :1], PLATFORMS, axis=1), sure)
    is_open = np.isnan(sure).any(axis=1)
    if not is_open.any():
        return values
    states, hidden = states[is_open], positions.hidden[is_open]
    is_endgame = states["heights"].sum(axis=1) <= ENDGAME_TILES
    if is_endgame.all():
        solution = cache.already_open(_NAME, _question(game))
    else:
        solution = cache.cached(_NAME, _question(game), functools.partial(solve_whole_game, game))
    found = solver.endgame_values(game, states) if solution is None else table_values(game, states, solution)
    orders = count_orders(hidden)[:, None]
    values[is_open] = np.where(is_endgame[:, None], np.rint(found * orders) / orders, found)
    return values + 0.0  # turns -0.0 into 0.0


def tile_kinds(game: Game) -> tuple[Array, Array, Array]:
    """Each kind's swing, each tile's kind, and the number of tiles of each kind."""
    effects = solver.tile_effects(game)
    return np.unique(effects[:, 0] - effects[:, 1], return_inverse=True, return_counts=True)


def _question(game: Game) -> object:
    return [TABLE_VERSION, game.tiles]


def solve_whole_game(game: Game) -> cache.Solution:
    folder = cache.cache_folder()
    check_memory(_WORK, MEMORY, "use the agent 'planner' instead")
    check_disk(_WORK, DISK, folder, "set RAILGYM_CACHE to another folder")
    cost = f"a minute or two, {MEMORY / GIGABYTE:.1f} GB of memory and {DISK / GIGABYTE:.1f} GB in {folder}"
    print(f"railgym: {_WORK}, once; this takes {cost}.", file=sys.stderr, flush=True)
    swings, _, counts = tile_kinds(game)
    with progress_bar(_WORK) as show:
        return wishes_table.solve(swings, counts, show)


def read_positions(game: Game, states: Array) -> Positions:
    swings, kind_of, _ = tile_kinds(game)
    tiles, one_hot = np.arange(len(kind_of)), np.eye(len(swings), dtype=np.int64)[kind_of]
    is_hidden = (states["unseen"][:, None] >> tiles & 1).astype(bool)
    is_waiting = is_hidden | (states["tops"][:, :, None] == tiles).any(axis=1)
    is_carrying = states["carrying"] != NONE
    chooser = np.where(is_carrying, 1 - states["player"], states["player"])
    if_driven_by = is_waiting @ solver.tile_effects(game)  # the change in player_0's lead if one player drove them all
    lead = states["scores"][:, 0].astype(np.int64) - states["scores"][:, 1]
    need = np.where(chooser == 0, -lead - if_driven_by[:, 1], lead + if_driven_by[:, 0])
    gift = np.where(is_carrying, game.params["passengers"][0][states["carrying"]], 0)
    needs = np.stack([need, need - gift], axis=1)
    return Positions(is_hidden @ one_hot, is_waiting @ one_hot, kind_of[states["tops"]], needs)


def _sure_results(game: Game, positions: Positions) -> Array:
    """For both needs: the chooser's result if it is the same with any half of the tiles, and else NaN."""
    swings, waiting = tile_kinds(game)[0], positions.waiting
    own_tiles = (waiting.sum(axis=1, keepdims=True) + 1) // 2

    def collected(copies: Array, swings: Array) -> Array:
        earlier = copies.cumsum(axis=1) - copies
        return (np.clip(own_tiles - earlier, 0, copies) @ swings)[:, None]

    worst = np.sign(collected(waiting, swings) - positions.needs)
    best = np.sign(collected(waiting[:, ::-1], swings[::-1]) - positions.needs)
    return np.where(worst == best, worst, np.nan)


def table_values(game: Game, states: Array, solution: cache.Solution) -> Array:
    """Each action's value by a table for this game's tiles. No stack may be higher than those of a deal."""
    table, positions = wishes_table.open_table(solution), read_positions(game, states)
    index, tiles_left = table.index, states["heights"].sum(axis=1)
    stacks = stack_numbers(states["heights"].astype(np.int64), positions.top_kinds, len(index.swings))
    places = (stacks[:, :, None] > stacks[:, None, :]).sum(axis=2)  # of each platform in its sorted layout
    layouts, totals = multiset_numbers(stacks), positions.waiting @ index.swings

    is_asked = np.stack([np.ones(len(states), bool), states["carrying"] != NONE], axis=1)
    row, case, platform = np.nonzero(is_asked[:, :, None] & (stacks > 0)[:, None, :])
    move, replies = (layouts[row], places[row, platform]), np.empty(len(row))
    wishes_table.look_up(
        table,
        tiles_left[row].astype(np.int64) - 1,
        (positions.hidden @ index.strides)[row],
        index.afterstates[move].astype(np.int64),
        totals[row] - positions.needs[row, case],
        totals[row] - index.taken[move],
        tiles_left[row] <= ENDGAME_TILES,
        replies,
    )
    wishes = np.full((len(states), 2, PLATFORMS), -np.inf)
    wishes[row, case, platform] = -replies
    results = np.where(tiles_left[:, None] == 0, -np.sign(positions.needs), wishes.max(axis=2))
    return _by_action(game, states, wishes[:, 0], results)


def _by_action(game: Game, states: Array, wishes: Array, results: Array) -> Array:
    """The mover's action values, from the chooser's value of each platform and their result with both needs."""
    values = empty_values(game, states)
    values[:, FIRST_WISH:FIRST_DELIVERY] = wishes
    values[:, FIRST_DELIVERY] = -results[:, 1]
    values[:, FIRST_DELIVERY + 1 :] = -results[:, :1]
    return np.where(game.observe(states)[1], values, -np.inf)
