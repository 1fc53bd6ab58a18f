"""Numbers the positions of two-player Switch Wishes, face up, without gaps.

Every tile is delivered in the end, so it matters only by its *swing*: how much more the lead grows if a player drives
it than if the rival does. Tiles of one swing are one *kind*. A position is the unseen tiles and a *layout*, which is
four stacks in any order, each with its height and its top kind. A *layer* is all positions with a number of tiles
left. An *afterstate* is a layout whose mover has taken a tile, before the tile below is turned up.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from railgym.envs.choo_choo.rules import PLATFORMS
from railgym.envs.core.state import NONE
from railgym.utils.arrays import Array

MAX_SCALE = np.iinfo(np.int16).max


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
