"""Passes over the graph of a whole game: backwards for its values, and forwards for how often each node is met."""

from typing import Any, NamedTuple

import numpy as np

from railgym.agents.base import TIE
from railgym.agents.responses.graph import Graph
from railgym.envs.core.game import NONE, Array
from railgym.envs.core.jit import inlined_rule, kernel
from railgym.envs.core.rng import random_word

GIVEN = -1.0  # in place of a temperature: the policy is given, and is not worked out
_PRECISION = 1e-14
_MOST_PASSES, _LEAPING_PASSES = 10_000, 40  # round a cycle


class Order(NamedTuple):
    """A graph, and the order in which a sweep visits it. It is the whole game, or one with alike nodes merged."""

    graph: Graph
    nodes: Array  # children first
    starts: Array  # of the cycles among `nodes`, as `find_cycles` gives them
    slots: Array  # by node of the whole game: the node that stands for it here
    rows: Array  # by node: its row of a policy, or NONE without a choice
    states: Array  # by row of a policy: the number of its state in the whole game


@inlined_rule
def _look_ahead(graph: Graph, slots: Array | None, node: int, values: Array, legal: Array, ahead: Array) -> int:
    """List the legal actions, and in `ahead` the values that each leads to. Returns how many there are."""
    count, first, end = 0, graph.offsets[node], graph.offsets[node + 1]
    while first < end:
        last = first + 1
        while last < end and graph.actions[last] == graph.actions[first]:
            last += 1
        for column in range(values.shape[1]):
            total = 0.0
            for edge in range(np.uint32(first), np.uint32(last)):  # an unsigned index needs no test for its sign
                child = graph.children[edge] if slots is None else slots[graph.children[edge]]
                total += graph.chances[edge] * values[np.uint32(child), column]
            ahead[count, column] = total
        legal[count], first = graph.actions[first], last
        count += 1
    return count


@inlined_rule
def _choose(shares: Array, legal: Array, temperature: float, odds: Array) -> None:
    best = total = 0.0
    for share in shares:
        best = max(best, share)
    for index, share in enumerate(shares):
        odds[legal[index]] = np.exp((share - best) / temperature) if temperature else share >= best - TIE
        total += odds[legal[index]]
    for action in legal:
        odds[action] /= total


@kernel
def back_up(
    order: Order, players: int, policy: Array, rivals: Array, temperature: float, values: Array, scratch: Any
) -> bool:
    """Fill in each seat's share of the win if it plays `policy` and the other seats play `rivals`. Any further columns
    get its share if it plays its best instead.

    Every way round a cycle passes its last node, so the values there near their end in a geometric series. After every
    second pass they leap to its sum (Aitken's method). Returns whether all cycles have settled.
    """
    legal, ahead = scratch
    for group in range(len(order.starts) - 1):
        nodes = order.nodes[order.starts[group] : order.starts[group + 1]]
        for passes in range(_MOST_PASSES):
            change = 0.0
            for node in nodes:
                count = _look_ahead(order.graph, None, node, values, legal, ahead)
                mover, row = order.graph.movers[node], order.rows[node]
                if row != NONE and temperature != GIVEN:
                    _choose(ahead[:count, mover], legal[:count], temperature, policy[row])
                for column in range(values.shape[1] if count else 0):
                    value = 0.0
                    for index in range(count):
                        if row == NONE or column == players + mover:
                            value = max(value, ahead[index, column])
                        elif column == mover:
                            value += ahead[index, column] * policy[row, legal[index]]
                        else:
                            value += ahead[index, column] * rivals[row, legal[index]]
                    step = value - values[node, column]
                    change = max(change, abs(step))
                    if node == nodes[-1]:
                        before, ahead[-1, column] = ahead[-1, column], step  # the spare row keeps the last step
                        if passes % 2 and passes < _LEAPING_PASSES and abs(step) < abs(before):
                            value = min(max(value + step * step / (before - step), 0.0), 1.0)
                    values[node, column] = value
            if len(nodes) == 1 or change < _PRECISION:
                break
        else:
            return False
    return True


@kernel
def write_action_values(graph: Graph, slots: Array, nodes: Array, values: Array, scratch: Any, out: Array) -> None:
    legal, ahead = scratch
    for row, node in enumerate(nodes):
        for index in range(_look_ahead(graph, slots, node, values, legal, ahead)):
            out[row, legal[index]] = ahead[index, graph.movers[node]]


@kernel
def spread(order: Order, policy: Array, arriving: Array, visits: Array) -> None:
    """Carry the probabilities in `arriving` to the end of the game, and add up what passes each choice."""
    graph = order.graph
    for group in range(len(order.starts) - 2, -1, -1):
        nodes = order.nodes[order.starts[group] : order.starts[group + 1]]
        is_first_pass = True
        while is_first_pass or arriving[nodes[-1]] > _PRECISION:
            is_first_pass = False
            for node in nodes[::-1]:
                mass, arriving[node], row = arriving[node], 0.0, order.rows[node]
                if row != NONE:
                    visits[row] += mass
                for edge in range(graph.offsets[node], graph.offsets[node + 1]):
                    odds = 1.0 if row == NONE else policy[row, graph.actions[edge]]
                    arriving[graph.children[edge]] += mass * odds * graph.chances[edge]


@kernel
def add_futures(order: Order, outputs: Array, keys: Array) -> None:
    """Add to each node's key all that can follow it. `outputs` names the actions, so that their order is no matter."""
    graph = order.graph
    for node in order.nodes:
        row = order.rows[node]
        for edge in range(graph.offsets[node], graph.offsets[node + 1]):
            output = np.uint64(0 if row == NONE else outputs[row, graph.actions[edge]])
            keys[node] += random_word(keys[graph.children[edge]], output) * np.uint64(graph.chances[edge] * 2**40 + 0.5)
        keys[node] = random_word(keys[node], np.uint64(0))
