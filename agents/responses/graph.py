"""The graph of the positions that are being solved, and the order in which to solve them."""

from typing import NamedTuple

import numpy as np

from railgym.envs.core.jit import kernel
from railgym.utils.arrays import Array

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


def find_cycles(graph: Graph) -> tuple[Array, Array]:
    """The nodes in groups that can all reach each other, and where each group starts.

    These are the graph's strongly connected components, by Tarjan's algorithm. A group leads only to itself and to
    earlier ones. Nodes are counted from `graph.first`.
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
                waiting[num_waiting] = node
                clock, num_waiting = clock + 1, num_waiting + 1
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
            if lowest[node] == seen_at[node]:  # it and all that have waited since are a group
                while lowest[node] != _DONE:
                    num_waiting -= 1
                    order[done], lowest[waiting[num_waiting]] = waiting[num_waiting], _DONE
                    done += 1
                groups += 1
                starts[groups] = done
    return groups
