"""Solves all that can follow some positions, for one seat's best response, and keeps what it has solved.

It expands the positions breadth first and merges the equal ones. It asks the agent about each, in batches. Then it
works the values out, from the end of the game backwards. All values here are shares of the win.
"""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from railgym.agents.base import Agent
from railgym.agents.games import game_agents
from railgym.agents.responses import backup
from railgym.agents.responses.graph import Graph, find_cycles
from railgym.agents.responses.odds import LONG_ENOUGH, Asker, sees_only_observations
from railgym.agents.responses.steps import Edges, StepModel, certain_shares
from railgym.agents.responses.table import Table, grown, hash_rows
from railgym.envs.core.game import Game
from railgym.envs.core.jit import specialise
from railgym.envs.core.positions import as_raw
from railgym.envs.core.state import LIVE, NONE
from railgym.utils.arrays import Array

EDGES_A_POSITION = 6  # this many edges take as much memory as a position


class TooLarge(Exception):
    """A solve would pass its limit. The solver is as it was before."""


def make_model(game: Game) -> StepModel:
    return (game_agents(game).response_model or StepModel)(game)


def groups_of_seats(game: Game, agent: Any) -> list[tuple[int, ...]]:
    """The seats that are best solved together. Against an agent that samples, every seat meets the same positions."""
    seats, samples = tuple(range(game.num_players)), isinstance(agent, Agent) and agent.temperature_in(game)
    return [seats] if samples or make_model(game).seats_share_a_graph else [(seat,) for seat in seats]


class Solver:
    """A position has two values for each of `seats`: if that seat plays its best, and if it plays like `agent`.

    `on_chunk` is called now and then with the number of positions in the present solve. It may raise to stop that.
    """

    def __init__(self, game: Game, agent: Any, seats: Sequence[int], limit: int) -> None:
        self.game, self.seats, self.limit, self.model = game, list(seats), limit, make_model(game)
        self.on_chunk: Callable[[int], None] = lambda positions: None
        self._ask = Asker(agent, game, merges_turns=self.model.has_cycles)
        self._by_observation = sees_only_observations(agent)
        self._back_up = specialise(backup, self.model.compiled).back_up
        self.solved = 0  # positions in all, those that it has forgotten too
        self.forget()

    def forget(self) -> None:
        self._table = Table()
        self._values = np.zeros((0, 2, len(self.seats)))  # by node: the best values, and then the agent's own
        self._moves = np.zeros(0, np.int8)

    @property
    def positions(self) -> int:
        """How many it keeps."""
        return self._table.size * self.model.positions_a_node

    def values(self, states: Array) -> Array:
        """The shape is (states, 2, seats): the best value of each seat, and then the agent's own."""
        values = np.repeat(self.game.shares(states)[:, None, self.seats], 2, axis=1)
        live = np.flatnonzero(states["status"] == LIVE)
        if len(live):
            states = states.take(live)
            edges, following = self._look_ahead(states)
            expected = np.zeros((len(states), *following.shape[1:]))
            np.add.at(expected, edges.rows, edges.odds[:, None, None] * following)
            for column, seat in enumerate(self.seats):
                best = self.model.q_values(states, edges, following[:, 0, column]).max(axis=1)
                expected[:, 0, column] = np.where(states["player"] == seat, best, expected[:, 0, column])
            values[live] = expected
        return values

    def q_values(self, states: Array) -> Array:
        """Each action's value, in live states in which one of `seats` is to move."""
        edges, following = self._look_ahead(states)
        columns = np.searchsorted(self.seats, states["player"][edges.rows])
        return self.model.q_values(states, edges, following[np.arange(len(columns)), 0, columns])

    def moves(self, states: Array) -> Array:
        """For such states, best actions that do not go round in circles. The model must work by single steps."""
        numbers = self._solve(states.take(np.arange(len(states))))
        return self._moves[numbers].astype(np.int64)

    def _expand(self, states: Array) -> Edges:
        return self.model.expand(states, self._ask, np.isin(states["player"], self.seats))

    def _look_ahead(self, states: Array) -> tuple[Edges, Array]:
        """The edges from some live states, and the values of what they lead to."""
        size = self.model.chunk
        parts = [self._expand(states[start : start + size]) for start in range(0, len(states), size)]
        parts = [part._replace(rows=part.rows + number * size) for number, part in enumerate(parts)]
        *columns, following = zip(*parts)
        edges = Edges(*map(np.concatenate, columns), _joined(following))  # type: ignore[call-arg]
        numbers = self._solve(edges.states)
        return edges, self._values[numbers]

    def _solve(self, states: Array) -> Array:
        """The number of each state's node, once all are solved. To make room, it may forget earlier solves."""
        first = self._table.size
        try:
            numbers, graph = self._explore(states, first)
            self._fill_values(graph)
        except BaseException as error:
            self._table.cut_back(first)
            if not isinstance(error, TooLarge) or first == 0:
                raise
        else:
            self.solved += (self._table.size - first) * self.model.positions_a_node
            return numbers
        self.forget()
        return self._solve(states)

    def _explore(self, roots: Array, first: int) -> tuple[Array, Graph]:
        waiting: collections.deque[tuple[Array, Array]] = collections.deque()  # states, and which are to be expanded
        numbers = self._add(roots, waiting)
        kinds = (np.int8, np.int64, np.int32, np.int8, float, float)
        columns: list[list[Array]] = [[np.zeros(0, kind)] for kind in kinds]
        num_edges = 0
        while waiting:
            batch = [waiting.popleft()]
            while waiting and sum(is_open.sum() for _, is_open in batch) < self.model.chunk // 2:
                batch.append(waiting.popleft())
            states, is_open = _joined([states for states, _ in batch]), np.concatenate([own for _, own in batch])
            counts = np.zeros(len(states), np.int64)
            found: tuple[Array, ...] = ()
            if is_open.any():
                edges = self._expand(states.take(np.flatnonzero(is_open)))
                counts[is_open] = np.bincount(edges.rows)
                found = (self._add(edges.states, waiting), edges.actions, edges.chances, edges.odds)
            for column, kind, array in zip(columns, kinds, (states["player"], counts, *found)):
                column.append(array.astype(kind))
            num_edges += int(counts.sum())
            if max(self.positions, num_edges // EDGES_A_POSITION) > self.limit:
                raise TooLarge
            self.on_chunk(self.positions - first * self.model.positions_a_node)
        movers, counts, *by_edge = (np.concatenate(columns.pop(0)) for _ in kinds)  # each list is freed in turn
        return numbers, Graph(first, movers, np.concatenate([[0], counts.cumsum()]), *by_edge)

    def _add(self, states: Array, waiting: collections.deque[tuple[Array, Array]]) -> Array:
        """The states' numbers. New ones join the queue, and get their values now if their end is certain."""
        numbers, new = self._table.add(self._keys(states))
        states, size = states.take(new), self._table.size
        self._values, self._moves = grown(self._values, size), grown(self._moves, size)
        shares = certain_shares(self.game, states)[:, self.seats]
        is_known = (shares >= 0).all(axis=1) & (self._turns_left(states) == LONG_ENOUGH) & self.model.surely_ends
        has_ended = states["status"] != LIVE
        shares[has_ended] = self.game.shares(states[has_ended])[:, self.seats]
        self._values[size - len(new) : size] = shares[:, None]
        is_open = ~(is_known | has_ended)
        for start in range(0, len(new), self.model.chunk):
            waiting.append((states[start : start + self.model.chunk], is_open[start : start + self.model.chunk]))
        return numbers

    def _turns_left(self, states: Array) -> Array:
        turns_left = np.minimum(self.game.options["max_turns"] - states["turn"], LONG_ENOUGH)
        if not self.model.has_cycles:  # then each turn scores a tile
            turns_left[turns_left >= len(self.game.tiles)] = LONG_ENOUGH
        return turns_left

    def _keys(self, states: Array) -> Array:
        """Equal for two states if neither the rules nor the agent can tell them apart."""
        hidden = self.model.tidy(states)
        extra = (hidden * (LONG_ENOUGH + 1) + self._turns_left(states)) * self.game.num_players + states["player"]
        if self._by_observation:
            return hash_rows(self.game.observe(states)[0], extra)
        whole = states.take(np.arange(len(states)))
        if self.model.has_cycles:
            whole["turn"] = 0
        return hash_rows(whole, extra)

    def _fill_values(self, graph: Graph) -> None:
        if not len(graph.movers):
            return
        order, starts = find_cycles(graph)
        stalls = np.zeros(self._table.size)
        for column, seat in enumerate(self.seats):
            for kind, responder in enumerate((seat, NONE)):
                arrays = (self._values[:, kind, column], self._moves, stalls, self.model.scratch)
                self._back_up(self.game.params, graph, order, starts, responder, *arrays)


def _joined(states: Sequence[Array]) -> Array:
    return np.concatenate([as_raw(part) for part in states]).view(states[0].dtype)
