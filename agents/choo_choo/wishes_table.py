"""Two-player Switch Wishes, face up, solved layer by layer from the last tile. wishes_index.py explains the words.

The mover's *need* is the swing that they must still collect to draw. If the tiles left have the swing `total`, then
after any move the rival's need is `total - need`. A position has a row of 16-bit values, one for each need. The row
is stored as the first need that is not a sure win, and then the values up to the first sure loss.

Each layer needs only the one below. The table keeps every third, and a lookup searches down to the next of those.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from railgym.agents.choo_choo.wishes_index import MAX_SCALE, Index, make_index
from railgym.agents.planning.cache import Solution
from railgym.envs.choo_choo.rules import PLATFORMS
from railgym.envs.core.jit import inlined_rule, int64, kernel, rule
from railgym.envs.core.state import NONE
from railgym.utils.arrays import Array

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


def open_table(solution: Solution) -> Table:
    index = Index(*(solution[name] for name in Index._fields))
    return Table(index, Rows(solution["offsets"], solution["values"]), solution["layer_starts"])


def solve(swings: Array, counts: Array, show: Callable[[float], None], most_tiles: int | None = None) -> Solution:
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
def look_up(
    table: Table, tiles: Array, unseen: Array, afterstates: Array, needs: Array, totals: Array, exact: Array, out: Array
) -> None:
    """Fill `out` with each afterstate's value for its next mover."""
    for at in range(len(out)):
        out[at] = _known_value(table, tiles[at], unseen[at], afterstates[at], needs[at], totals[at], exact[at])
        if np.isnan(out[at]):
            out[at] = _search(table, tiles[at], unseen[at], afterstates[at], needs[at], totals[at], exact[at])
