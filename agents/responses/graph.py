"""The graph of the positions that are being solved: their numbers, and the order in which to solve them."""

from typing import NamedTuple

import numpy as np

from railgym.envs.core.game import Array
from railgym.envs.core.jit import inlined_rule, kernel
from railgym.envs.core.rng import random_word

_WEIGHTS = np.random.default_rng(0).bit_generator.random_raw(4096) | np.uint64(1)
_EMPTY = -1


def hash_rows(rows: Array, extra: Array) -> Array:
    """A key for each row of an array, such as an observation, together with one more whole number."""
    keys = np.empty(len(rows), np.uint64)
    words = rows.view(np.uint32).reshape(len(rows), -1)
    _hash_rows(words, np.resize(_WEIGHTS, words.shape[1]), extra.astype(np.uint64), keys)
    return keys


@kernel
def _hash_rows(words: Array, weights: Array, extra: Array, keys: Array) -> None:
    for row in range(len(words)):
        total = np.uint64(0)
        for column in range(words.shape[1]):
            word = np.uint64(words[row, column])
            # Floats differ mostly in their high bits, which a product would push out. So those are also copied down.
            total += (word ^ word >> np.uint64(16) ^ word >> np.uint64(23)) * weights[column]
        keys[row] = random_word(total, extra[row])


def grown(array: Array, size: int) -> Array:
    """The array, or a longer copy of it if it has fewer than `size` rows."""
    if len(array) >= size:
        return array
    longer = np.zeros((max(size, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


class Table:
    def __init__(self) -> None:
        self.size = 0
        self._keys = np.empty(0, np.uint64)  # by number
        self._slots = np.full(1024, _EMPTY, np.int32)

    def add(self, keys: Array) -> tuple[Array, Array]:
        """The number of each key, and the indices of those keys that are new, in the order of their numbers."""
        self._keys = grown(self._keys, self.size + len(keys))
        if 2 * (self.size + len(keys)) > len(self._slots):
            self._fill_slots(2 ** (2 * (self.size + len(keys))).bit_length())
        numbers, new = np.empty(len(keys), np.int32), np.empty(len(keys), np.int64)
        count = _add(keys, self._slots, self._keys, self.size, numbers, new)
        self.size += count
        return numbers, new[:count]

    def find(self, keys: Array) -> Array:
        """The number of each key, or -1."""
        numbers = np.empty(len(keys), np.int32)
        _find(keys, self._slots, self._keys, numbers)
        return numbers

    def cut_back(self, size: int) -> None:
        """Forget all but the first `size` keys."""
        self.size = size
        self._fill_slots(len(self._slots))

    def _fill_slots(self, length: int) -> None:
        self._slots = np.full(length, _EMPTY, np.int32)
        _fill(self._slots, self._keys, self.size)


@inlined_rule
def _place(slots: Array, known: Array, key: np.uint64) -> int:
    """The slot that has this key, or else the empty one where it belongs."""
    place = np.int64(key >> np.uint64(24)) & (len(slots) - 1)
    while slots[place] != _EMPTY and known[slots[place]] != key:
        place = (place + 1) & (len(slots) - 1)
    return int(place)


@kernel
def _add(keys: Array, slots: Array, known: Array, size: int, numbers: Array, new: Array) -> int:
    count = 0
    for index in range(len(keys)):
        place = _place(slots, known, keys[index])
        if slots[place] == _EMPTY:
            slots[place], known[size + count], new[count] = size + count, keys[index], index
            count += 1
        numbers[index] = slots[place]
    return count


@kernel
def _find(keys: Array, slots: Array, known: Array, numbers: Array) -> None:
    for index in range(len(keys)):
        numbers[index] = slots[_place(slots, known, keys[index])]


@kernel
def _fill(slots: Array, known: Array, size: int) -> None:
    for number in range(size):
        slots[_place(slots, known, known[number])] = number


_UNSEEN, _DONE = -1, 2**31 - 1


class Graph(NamedTuple):
    """Its nodes have the numbers from `first` on. Any earlier node is solved, and so is one without edges."""

    first: int
    movers: Array  # by node
    offsets: Array  # by node, and one more: where its edges start. Those of one action are together.
    children: Array  # by edge
    actions: Array
    chances: Array  # of the child, given the action
    odds: Array  # of the child, if the agent chooses


def subgraph(graph: Graph, nodes: Array, numbers: Array) -> Graph:
    """Only these nodes, with their edges. Each child gets its new number from `numbers`."""
    counts = graph.offsets[nodes + 1] - graph.offsets[nodes]
    offsets = np.concatenate([[0], counts.cumsum()])
    edges = (graph.offsets[nodes] - offsets[:-1]).repeat(counts) + np.arange(offsets[-1])
    children = numbers[graph.children[edges]]
    return Graph(0, graph.movers[nodes], offsets, children, graph.actions[edges], graph.chances[edges], graph.odds)


def find_cycles(graph: Graph) -> tuple[Array, Array]:
    """The nodes in groups that can all reach each other, and where each group starts.

    These are the graph's strongly connected components, by Tarjan's algorithm. A group leads only to itself and to
    earlier ones, and it ends with the node by which the search came in. Nodes are counted from `graph.first`.
    """
    size = len(graph.movers)
    order, starts = np.empty(size, np.int32), np.zeros(size + 1, np.int32)
    seen_at, lowest, waiting, path = np.full((4, size), _UNSEEN, np.int32)
    count = _find_cycles(graph, seen_at, lowest, waiting, path, graph.offsets.copy(), order, starts)
    return order, starts[: count + 1]


@kernel
def _find_cycles(
    graph: Graph,
    seen_at: Array,
    lowest: Array,
    waiting: Array,
    path: Array,
    next_edge: Array,
    order: Array,
    starts: Array,
) -> int:
    """A search in depth. `lowest` is the earliest time at which a node that this one can reach was first seen."""
    clock = num_waiting = done = groups = 0
    for root in range(len(order)):
        depth = 0 if seen_at[root] == _UNSEEN else -1
        path[0] = root
        while depth >= 0:
            node = path[depth]
            if seen_at[node] == _UNSEEN:
                seen_at[node] = lowest[node] = clock
                clock += 1
            if next_edge[node] < graph.offsets[node + 1]:
                child = graph.children[next_edge[node]] - graph.first
                if child >= 0 and seen_at[child] == _UNSEEN:
                    depth += 1
                    path[depth] = child
                else:
                    if child >= 0:
                        lowest[node] = min(lowest[node], lowest[child])
                    next_edge[node] += 1
                continue
            depth -= 1
            waiting[num_waiting] = node
            num_waiting += 1
            if lowest[node] == seen_at[node]:  # it and all waiting ones that were seen after it are a group
                first = num_waiting - 1
                while first and seen_at[waiting[first - 1]] > seen_at[node]:
                    first -= 1
                for member in waiting[first:num_waiting]:
                    order[done], lowest[member] = member, _DONE
                    done += 1
                num_waiting = first
                groups += 1
                starts[groups] = done
    return groups
