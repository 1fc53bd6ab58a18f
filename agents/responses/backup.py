"""Works out the values of a graph's nodes from those of their children.

This module is a template (see `jit.specialise`). `rules.best_move` gives the responder's best value at a node, and the
action for it. A value is the share of the win that one seat can expect.
"""

from typing import Any

from railgym.agents.responses.graph import Graph
from railgym.envs.core.game import NONE, Array, Record
from railgym.envs.core.jit import inlined_rule, int64, kernel, rule

rules: Any = globals().get("rules")

_PRECISION = 1e-15


@rule
def _value(params: Record, graph: Graph, node: int, responder: int, values: Array, scratch: Any) -> tuple[float, int]:
    """The seat `responder` plays its best, and the agent plays all the others."""
    start, stop = graph.offsets[node], graph.offsets[node + 1]
    if graph.movers[node] == responder:
        return rules.best_move(params, graph, start, stop, values, scratch)
    total = 0.0
    for edge in range(start, stop):
        total += graph.odds[edge] * values[graph.children[edge]]
    return total, int64(NONE)


@inlined_rule
def _find_stalls(
    params: Record, graph: Graph, cycle: Array, responder: int, stalls: Array, moves: Array, scratch: Any
) -> None:
    """Leave a 1 in `stalls` for each node of a cycle from which the responder can keep the game there for ever."""
    for node in cycle:
        stalls[graph.first + node] = 1
    has_changed = True
    while has_changed:
        has_changed = False
        for node in cycle:
            if stalls[graph.first + node]:
                value, action = _value(params, graph, int64(node), responder, stalls, scratch)
                if value < 1 - 1e-12:
                    stalls[graph.first + node], has_changed = 0, True
                elif action != NONE:
                    moves[graph.first + node] = action


@kernel
def back_up(
    params_array: Array,
    graph: Graph,
    order: Array,
    starts: Array,
    responder: int,
    values: Array,
    moves: Array,
    stalls: Array,
    scratch: Any,
) -> None:
    """Fill `values`, and the responder's `moves`. `stalls` is all zeros, and is left so.

    The values in a cycle start from below, and rise until they stand still. A move is replaced only by a better one,
    so a responder that can win never goes round in circles instead. A game that never ends is shared evenly.
    """
    params = params_array[0]
    for group in range(len(starts) - 1):
        cycle = order[starts[group] : starts[group + 1]]
        if graph.offsets[cycle[0]] == graph.offsets[cycle[0] + 1]:
            continue
        is_cycle = len(cycle) > 1  # no step leads from a position to itself
        if is_cycle:
            _find_stalls(params, graph, cycle, responder, stalls, moves, scratch)
        for node in cycle:
            values[graph.first + node] = stalls[graph.first + node] / params.num_players
        is_first_pass = has_risen = True
        while has_risen:
            has_risen = False
            for node in cycle:
                number = graph.first + node
                value, action = _value(params, graph, int64(node), responder, values, scratch)
                if value > values[number] + _PRECISION or (is_first_pass and not stalls[number]):
                    values[number], has_risen = value, is_cycle
                    moves[number] = moves[number] if action == NONE else action
            is_first_pass = False
        for node in cycle:
            stalls[graph.first + node] = 0
