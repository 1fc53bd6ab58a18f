"""How a best response sees a game: by default one step at a time, which suits any game."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from railgym.agents.base import empty_values
from railgym.agents.responses.graph import Graph
from railgym.envs.core.game import Game
from railgym.envs.core.jit import int64, rule
from railgym.envs.core.outcomes import find_outcomes
from railgym.envs.core.positions import check_positions
from railgym.utils.arrays import Array, Record


class Edges(NamedTuple):
    """What can follow some states. The edges of a state are together, and within those the edges of an action."""

    rows: Array
    actions: Array
    chances: Array  # of the next state, given the action
    odds: Array  # of the next state, if the agent chooses
    states: Array


class Compiled(NamedTuple):
    best_move: Callable[..., tuple[float, int]]


@rule
def _best_move(params: Record, graph: Graph, start: int, stop: int, values: Array, scratch: Any) -> tuple[float, int]:
    best, best_action, total = -1.0, int64(0), 0.0
    for edge in range(start, stop):
        total += graph.chances[edge] * values[graph.children[edge]]
        if edge + 1 == stop or graph.actions[edge + 1] != graph.actions[edge]:
            if total > best:
                best, best_action = total, int64(graph.actions[edge])
            total = 0.0
    return best, best_action


def certain_shares(game: Game, states: Array) -> Array:
    """By seat, if the game is played to its end: 1 where it must win, 0 where it must lose, and else -1."""
    scores, left = game.scores(states), states["points_left"][:, None]
    must_lose = scores + left < scores.max(axis=1, keepdims=True)
    must_win = must_lose.sum(axis=1, keepdims=True) == game.num_players - 1
    return np.where(must_lose, 0.0, np.where(must_win, 1.0, -1.0))


class StepModel:
    """A game's own model subclasses this."""

    compiled = Compiled(_best_move)
    chunk = 4096  # nodes that are expanded at a time, so that their arrays stay in the processor's cache
    positions_a_node = 1
    seats_share_a_graph = False  # else each seat's graph leaves out what the agent never plays in the other seats
    has_cycles = True
    surely_ends = False  # however it is played

    def __init__(self, game: Any) -> None:
        self.game = game
        self.scratch: Any = np.empty(0)

    def tidy(self, states: Array) -> Array:
        """Clear what is no part of a position. Returns a number for each state, with what its observation hides."""
        states["gain"] = states["gainer"] = 0
        return np.zeros(len(states), np.int64)

    def expand(self, states: Array, ask: Callable[[Array], Array], is_responder: Array) -> Edges:
        """Every legal action where the responder moves, and elsewhere those that the agent may play."""
        odds = ask(states)
        wanted = odds > 0
        wanted[is_responder] = self.game.observe(states[is_responder])[1]
        rows, actions = np.nonzero(wanted)
        found = find_outcomes(self.game, states.take(rows), actions.copy(), np.ones(len(rows), np.bool_))
        rows, actions, chances = rows[found.rows], actions[found.rows], found.probabilities
        return Edges(rows, actions, chances, odds[rows, actions] * chances, check_positions(self.game, found.positions))

    def q_values(self, states: Array, edges: Edges, values: Array) -> Array:
        """The value of each action, given that of each edge's next state."""
        q_values = empty_values(self.game, states)
        q_values[edges.rows, edges.actions] = 0
        np.add.at(q_values, (edges.rows, edges.actions), edges.chances * values)
        return q_values
