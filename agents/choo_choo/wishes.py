"""Standard Switch Wishes for two players, solved as one table.

Every tile is delivered in the end, so it matters only by its *swing*: how much more the lead grows if a player drives
it than if the rival does. Tiles of one swing are one *kind*. A position is the unseen tiles and a *layout*, which is
four stacks in any order, each with its height and its top kind. A *layer* is all positions with a number of tiles
left. An *afterstate* is a layout whose mover has taken a tile, before the tile below is turned up.

The mover's *need* is the swing that they must still collect to draw. If the tiles left have the swing `total`, then
after any move the rival's need is `total - need`. A position has a row of 16-bit values, one for each need. The row
is stored as the first need that is not a sure win, and then the values up to the first sure loss.

Each layer needs only the one below. The table keeps every third, and a lookup searches down to the next of those.

The position alone says whether it needs the table. An endgame never does. Its values are fractions with a known
denominator, which the table holds without loss. So a table that is already open answers endgames too: much
sooner, and the same to the last bit.
"""

import itertools
import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from railgym.agents.base import NotSolved, empty_values
from railgym.agents.choo_choo import solver
from railgym.agents.planning import cache
from railgym.envs.choo_choo.rules import FIRST_DELIVERY, FIRST_WISH, PLATFORMS
from railgym.envs.core.game import NONE, Array, Game
from railgym.envs.core.jit import inlined_rule, int64, kernel, rule
from railgym.utils.memory import GIGABYTE, check_disk, check_memory
from railgym.utils.progress import progress_bar

MAX_SCALE = np.iinfo(np.int16).max
ENDGAME_TILES = 14  # on the platforms


class Index(NamedTuple):
    swings: Array  # by kind
    strides: Array  # by kind: what one such tile adds to the number of a set of unseen tiles
    copies: Array  # by unseen set and kind
    orders: Array  # by unseen set: in how many different orders its kinds can be turned up
    scales: Array  # by unseen set: the stored integer that stands for the value 1
    first_rows: Array  # by unseen set and set of tops: where these positions start in their layer, or NONE
    tiles_left: Array  # by layout
    tops: Array  # by layout: the number of its set of top kinds
    ranks: Array  # by layout: its place among those with the same tiles left and the same tops
    afterstates: Array  # by layout and stack; NONE for an empty stack
    taken: Array  # by layout and stack: the swing of the top tile
    layouts: Array  # by afterstate and the kind turned up. If the stack ran out, only the last column is not NONE.


def stack_numbers(heights: Array, kinds: Array, num_kinds: int) -> Array:
    return np.where(heights > 0, 1 + (heights - 1) * num_kinds + kinds, 0)


def multiset_numbers(members: Array) -> Array:
    """Number each row, whatever the order within it, by the combinatorial number system."""
    numbers = np.zeros(len(members), np.int64)
    for place, column in enumerate(np.sort(members, axis=1).astype(np.int64).T):
        numbers += math.prod(column + step for step in range(place + 1)) // math.factorial(place + 1)
    return numbers


def _multisets(choices: int, size: int) -> Array:
    """All multisets, each sorted, in the order of their numbers."""
    members = np.array(list(itertools.combinations_with_replacement(range(choices), size)))
    return members[np.argsort(multiset_numbers(members))]


def count_orders(copies: Array) -> Array:
    """The multinomial coefficient of each row. Every action value is a whole number divided by it."""
    factorials = np.cumprod(np.maximum(np.arange(copies.sum(axis=1).max() + 1), 1), dtype=np.float64)
    return np.rint(factorials[copies.sum(axis=1)] / factorials[copies].prod(axis=1))


def make_index(swings: Array, counts: Array) -> tuple[Index, Array]:
    """The index for `counts` tiles of each of `swings`, and the number of positions in each layer."""
    kinds, tiles = len(swings), int(counts.sum())
    height = tiles // PLATFORMS
    copies = np.array(list(np.ndindex(*(counts + 1))))
    strides = np.array([math.prod(counts[kind + 1 :] + 1) for kind in range(kinds)], np.int64)
    orders = count_orders(copies)
    scales = np.where(orders <= MAX_SCALE, MAX_SCALE // orders * orders, MAX_SCALE)  # a multiple loses nothing

    stacks = _multisets(1 + height * kinds, PLATFORMS)
    heights, top_kinds = (stacks + kinds - 1) // kinds, np.where(stacks > 0, (stacks - 1) % kinds, kinds)
    tiles_left, tops = heights.sum(axis=1), multiset_numbers(top_kinds)
    top_copies = (_multisets(kinds + 1, PLATFORMS)[:, :, None] == np.arange(kinds)).sum(axis=1)
    ranks, group_sizes = np.zeros(len(stacks), np.int32), np.zeros((tiles + PLATFORMS + 1, len(top_copies)), np.int64)
    for layout, group in enumerate(zip(tiles_left.tolist(), tops.tolist())):
        ranks[layout] = group_sizes[group]
        group_sizes[group] += 1

    first_rows, sizes = np.full((len(copies), len(top_copies)), NONE, np.int32), np.zeros(tiles + 1, np.int64)
    num_tops = top_copies.sum(axis=1)
    for unseen, hidden in enumerate(copies):
        possible = (top_copies + hidden <= counts).all(axis=1)
        for shown in range(PLATFORMS + 1):
            fitting, layer = np.flatnonzero(possible & (num_tops == shown)), hidden.sum() + shown
            if len(fitting):
                rows = group_sizes[layer, fitting]
                first_rows[unseen, fitting] = sizes[layer] + np.cumsum(rows) - rows
                sizes[layer] += rows.sum()

    afterstates = np.full(stacks.shape, NONE, np.int32)
    for stack in range(PLATFORMS):
        others = multiset_numbers(np.delete(stacks, stack, axis=1))
        afterstates[:, stack] = np.where(heights[:, stack] > 0, others * height + heights[:, stack] - 1, NONE)
    taken = np.append(swings, 0)[top_kinds].astype(np.int8)
    by_layout = (tiles_left.astype(np.int8), tops.astype(np.int32), ranks, afterstates, taken)
    by_unseen = (copies.astype(np.int8), orders, scales, first_rows)
    return Index(swings, strides, *by_unseen, *by_layout, _next_layouts(height, kinds)), sizes


def _next_layouts(height: int, kinds: int) -> Array:
    others = _multisets(1 + height * kinds, PLATFORMS - 1)
    layouts = np.full((len(others), height, kinds + 1), NONE, np.int32)
    layouts[:, 0, kinds] = multiset_numbers(np.insert(others, 0, 0, axis=1))
    for left, kind in itertools.product(range(1, height), range(kinds)):
        stack = stack_numbers(np.array(left), np.array(kind), kinds)
        layouts[:, left, kind] = multiset_numbers(np.insert(others, 0, stack, axis=1))
    return layouts.reshape(-1, kinds + 1)


_KEPT_EVERY = 3
_GROWTH = 1 << 22  # values


class Rows(NamedTuple):
    offsets: Array  # where each row starts in `values`, and where the last one ends
    values: Array


class Table(NamedTuple):
    index: Index  # type: ignore[assignment]
    rows: Rows
    layer_starts: Array  # by tiles left: the layer's first row, or NONE if it is not kept


class _Workspace(NamedTuple):
    """Positions with the same unseen tiles share their afterstates, so each of those is averaged only once."""

    slots: Array  # by afterstate: its row in `means`, or NONE
    means: Array  # by slot and the rival's need: the rival's value
    best: Array


def solve(swings: Array, counts: Array, show: Callable[[float], None], most_tiles: int | None = None) -> cache.Solution:
    """Solve the game with `counts` tiles of each of `swings`, or only its positions of up to `most_tiles` tiles."""
    index, sizes = make_index(swings, counts)
    layers = int(counts.sum()) if most_tiles is None else most_tiles  # a lookup starts in the layer below its own
    width = int(swings @ counts) + 1
    slots = np.empty(len(index.layouts), np.int32)
    workspace = _Workspace(slots, np.empty((len(slots), width), np.float32), np.empty(width, np.float32))
    kept = Rows(np.zeros(1, np.uint32), np.zeros(0, np.int16))
    layer_starts = np.full(len(sizes), NONE)
    below = Rows(np.array([0, 2], np.uint32), np.zeros(2, np.int16))  # with no tile left, a need of 0 is a draw
    for layer in range(1, layers):
        layouts = np.flatnonzero(index.tiles_left == layer)
        layouts = layouts[np.argsort(index.tops[layouts], kind="stable")]
        rows, done = Rows(np.zeros(sizes[layer] + 1, np.uint32), np.zeros(0, np.int16)), 0
        shown = layer - index.copies.sum(axis=1)
        for unseen in np.flatnonzero((shown > 0) & (shown <= PLATFORMS)).tolist():
            room = int(rows.offsets[done]) + len(layouts) * (width + 1)
            if len(rows.values) < room:
                rows.values.resize(room + _GROWTH, refcheck=False)
            slots.fill(NONE)
            done = _solve_rows(index, unseen, layouts, below, rows, done, workspace)
            show((sizes[1:layer].sum() + done) / sizes[1:layers].sum())
        rows.values.resize(int(rows.offsets[-1]), refcheck=False)
        below = rows
        if layer % _KEPT_EVERY == _KEPT_EVERY - 1:
            layer_starts[layer] = len(kept.offsets) - 1
            _extend(kept.offsets, rows.offsets[1:] + kept.offsets[-1])
            _extend(kept.values, rows.values)
    return index._asdict() | kept._asdict() | {"layer_starts": layer_starts}


def _extend(array: Array, more: Array) -> None:
    """Append in place, since a second copy of the table would double the memory."""
    array.resize(len(array) + len(more), refcheck=False)
    array[-len(more) :] = more


@inlined_rule
def _row(index: Index, unseen: int, layout: int) -> int:
    at = np.uint64(layout)
    return index.first_rows[np.uint64(unseen), np.uint32(index.tops[at])] + index.ranks[at]


@inlined_rule
def _draw(index: Index, unseen: int, afterstate: int, kind: int) -> tuple[int, int, int]:
    """The number of ways to turn up a kind, and the unseen tiles and the layout after it."""
    layout = int64(index.layouts[afterstate, kind])
    if layout == NONE:
        return 0, unseen, layout
    if kind == len(index.swings):
        return 1, unseen, layout
    return int64(index.copies[unseen, kind]), unseen - index.strides[kind], layout


@inlined_rule
def _average(index: Index, unseen: int, afterstate: int, below: Rows, mean: Array) -> None:
    """Fill `mean` with an afterstate's value for each need. Unsigned indices let the loops be vectorised."""
    all_ways = 0
    for need in range(len(mean)):
        mean[need] = 0
    for kind in range(len(index.swings) + 1):
        ways, rest, layout = _draw(index, unseen, afterstate, kind)
        if ways == 0:
            continue
        all_ways += ways
        row = _row(index, rest, layout)
        start = int64(below.offsets[row]) + 1
        first, length = int64(below.values[start - 1]), int64(below.offsets[row + 1]) - start
        weight, won = np.float32(ways / index.scales[rest]), np.float32(ways)
        for need in range(first):  # the sum is of value + 1, so sure losses add nothing
            mean[np.uint64(need)] += won + won
        for step in range(length):
            mean[np.uint64(first + step)] += won + weight * np.float32(below.values[np.uint64(start + step)])
    share = np.float32(1 / all_ways)
    for need in range(len(mean)):
        mean[need] = mean[need] * share - np.float32(1)


@kernel
def _solve_rows(
    index: Index, unseen: int, layouts: Array, below: Rows, rows: Rows, done: int, workspace: _Workspace
) -> int:
    """Append the rows of a layer's positions with these unseen tiles. Returns the number of rows that it then has."""
    hidden_swing, hidden_tiles, used = 0, 0, 0
    for kind in range(len(index.swings)):
        hidden_swing += index.copies[unseen, kind] * index.swings[kind]
        hidden_tiles += index.copies[unseen, kind]
    scale, best = np.float32(index.scales[unseen]), workspace.best
    for layout in layouts:
        if index.first_rows[unseen, index.tops[layout]] == NONE:
            continue
        total, stacks = hidden_swing, 0
        for stack in range(PLATFORMS):
            total += index.taken[layout, stack]
            stacks += index.afterstates[layout, stack] != NONE
        if hidden_tiles + stacks != index.tiles_left[layout]:
            continue
        for need in range(len(best)):
            best[need] = 1
        for stack in range(PLATFORMS):
            afterstate = int64(index.afterstates[layout, stack])
            if afterstate == NONE:
                continue
            if workspace.slots[afterstate] == NONE:
                workspace.slots[afterstate] = used
                _average(index, unseen, afterstate, below, workspace.means[used])
                used += 1
            mean = workspace.means[workspace.slots[afterstate]]
            for need in range(len(best)):
                best[need] = mean[need] if mean[need] < best[need] else best[need]
        for need in range(len(best)):
            best[need] = np.rint(-scale * best[need])
        first, last = 0, total  # the mover's needs, while `best` is by the rival's
        while first <= last and best[total - first] == scale:
            first += 1
        while first <= last and best[total - last] == -scale:
            last -= 1
        start = int64(rows.offsets[done])
        rows.values[start] = first
        for step in range(last + 1 - first):
            rows.values[np.uint64(start + 1 + step)] = best[np.uint64(total - first - step)]
        done += 1
        rows.offsets[done] = start + 2 + last - first
    return done


@inlined_rule
def _stored_mean(table: Table, first_row: int, unseen: int, afterstate: int, need: int, exact: bool) -> float:
    """The value of an afterstate that leads into a kept layer; NaN if it must be exact, but a row is rounded."""
    index, rows, value, all_ways = table.index, table.rows, 0.0, 0
    for kind in range(len(index.swings) + 1):
        ways, rest, layout = _draw(index, unseen, afterstate, kind)
        if ways == 0:
            continue
        if exact and index.orders[rest] > MAX_SCALE:
            return np.nan
        row = np.uint64(first_row + _row(index, rest, layout))
        start, end = int64(rows.offsets[row]), int64(rows.offsets[row + np.uint64(1)])
        at = start + 1 + need - rows.values[np.uint64(start)]
        if at <= start:
            value += ways
        elif at >= end:
            value -= ways
        else:
            value += ways * rows.values[np.uint64(at)] / index.scales[rest]
        all_ways += ways
    return value / all_ways


@inlined_rule
def _known_value(table: Table, tiles: int, unseen: int, afterstate: int, need: int, total: int, exact: bool) -> float:
    """An afterstate's value for the next mover if that takes no search, and else NaN."""
    if need < 0 or need > total or total == 0:
        return float(-np.sign(need))
    if table.layer_starts[tiles] == NONE:
        return np.nan
    return _stored_mean(table, table.layer_starts[tiles], unseen, afterstate, need, exact)


@rule
def _search(table: Table, tiles: int, unseen: int, afterstate: int, need: int, total: int, exact: bool) -> float:
    """An afterstate's value by expectimax. With `exact`, the search goes on past rows that may be rounded."""
    index, value, all_ways = table.index, 0.0, 0
    for kind in range(len(index.swings) + 1):
        ways, rest, layout = _draw(index, unseen, afterstate, kind)
        if ways == 0:
            continue
        best, previous = -1.0, int64(NONE)
        for stack in range(PLATFORMS):
            following = int64(index.afterstates[layout, stack])
            if following == previous or best == 1:  # empty stacks come first, and equal stacks are neighbours
                continue
            left, previous = total - index.taken[layout, stack], following
            reply = _known_value(table, tiles - 1, rest, following, total - need, left, exact)
            if np.isnan(reply):
                reply = _search(table, tiles - 1, rest, following, total - need, left, exact)
            best = max(best, -reply)
        value += ways * best
        all_ways += ways
    return value / all_ways


@kernel
def _look_up(table: Table, questions: Array, out: Array) -> None:
    """Fill `out` with each afterstate's value for its next mover."""
    for row in range(len(out)):
        tiles, unseen, afterstate, need, total = questions[row]
        out[row] = _known_value(table, tiles, unseen, afterstate, need, total, tiles < ENDGAME_TILES)
        if np.isnan(out[row]):
            out[row] = _search(table, tiles, unseen, afterstate, need, total, tiles < ENDGAME_TILES)


TABLE_VERSION = 1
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
        try:
            values[is_too_high] = solver.endgame_values(game, states[is_too_high])
        except NotSolved:
            reason = f"a stack is higher than the {len(game.tiles) // PLATFORMS} tiles of a deal"
            raise NotSolved(game, f"{reason}, and too many tiles are left for an endgame") from None
    values[~is_too_high] = _values(game, states[~is_too_high])
    return values, np.where(np.isfinite(values), 0.0, -np.inf)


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
        solution = cache.cached(_NAME, _question(game), lambda: solve_whole_game(game))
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
        return solve(swings, counts, show)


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
    choosers_tiles = (waiting.sum(axis=1, keepdims=True) + 1) // 2

    def collected(copies: Array, swings: Array) -> Array:
        earlier = copies.cumsum(axis=1) - copies
        return (np.clip(choosers_tiles - earlier, 0, copies) @ swings)[:, None]

    worst = np.sign(collected(waiting, swings) - positions.needs)
    best = np.sign(collected(waiting[:, ::-1], swings[::-1]) - positions.needs)
    return np.where(worst == best, worst, np.nan)


def table_values(game: Game, states: Array, solution: cache.Solution) -> Array:
    """Each action's value by a table for this game's tiles. No stack may be higher than those of a deal."""
    index = Index(*(solution[name] for name in Index._fields))
    table = Table(index, Rows(solution["offsets"], solution["values"]), solution["layer_starts"])
    positions, tiles_left = read_positions(game, states), states["heights"].sum(axis=1)
    stacks = stack_numbers(states["heights"].astype(np.int64), positions.top_kinds, len(index.swings))
    places = (stacks[:, :, None] > stacks[:, None, :]).sum(axis=2)  # of each platform in its sorted layout
    layouts, totals = multiset_numbers(stacks), positions.waiting @ index.swings

    is_asked = np.stack([np.ones(len(states), bool), states["carrying"] != NONE], axis=1)
    row, case, platform = np.nonzero(is_asked[:, :, None] & (stacks > 0)[:, None, :])
    move, replies = (layouts[row], places[row, platform]), np.empty(len(row))
    unseen, needs = positions.hidden @ index.strides, totals[row] - positions.needs[row, case]
    questions = tiles_left[row] - 1, unseen[row], index.afterstates[move], needs, totals[row] - index.taken[move]
    _look_up(table, np.stack(questions, axis=1, dtype=np.int64), replies)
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
