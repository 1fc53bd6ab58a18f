"""One seat's best response: the solver of all that can follow some positions, and `agents.best_response`.

The solver expands the positions breadth first and merges the equal ones. It asks the agent about each, in batches.
Then it works the values out, from the end of the game backwards. All values here are shares of the win.
"""

import collections
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from railgym.agents.base import Agent, Greedy, Random, ValueAgent, are_best, empty_values, game_agents, one_hot
from railgym.agents.responses.graph import Graph, Table, find_cycles, grown, hash_rows
from railgym.agents.responses.odds import LONG_ENOUGH, Asker, sees_only_observations
from railgym.agents.source import parse_agent
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.opponents import as_batch_player, ask_opponent
from railgym.envs.core.game import LIVE, NONE, Array, Decisions, Game, Record, win_reward
from railgym.envs.core.jit import int64, rule, specialise
from railgym.envs.core.positions import Positions, as_raw, check_positions, find_outcomes
from railgym.utils import check_int, check_seed
from railgym.utils.memory import check_memory, memory_limit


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
        edges = self.follow(states.take(rows), rows, actions)
        return edges._replace(odds=odds[edges.rows, edges.actions] * edges.chances)

    def every_edge(self, states: Array) -> Edges:
        """Every legal action, for the graph of a whole game. These edges have no `odds`."""
        rows, actions = np.nonzero(self.game.observe(states)[1])
        return self.follow(states.take(rows), rows, actions)

    def follow(self, states: Array, rows: Array, actions: Array, weights: Array | None = None) -> Edges:
        """The outcomes of an action in each state."""
        if len(states) == 0:
            return Edges(rows, actions, np.zeros(0), np.zeros(0), states)
        found = find_outcomes(self.game, states, actions.copy(), np.ones(len(rows), np.bool_))
        chances = found.probabilities if weights is None else found.probabilities * weights[found.rows]
        after = check_positions(self.game, found.positions)
        return Edges(rows[found.rows], actions[found.rows], chances, np.zeros(0), after)

    def q_values(self, states: Array, edges: Edges, values: Array) -> Array:
        """The value of each action, given that of each edge's next state."""
        q_values = empty_values(self.game, states)
        q_values[edges.rows, edges.actions] = 0
        np.add.at(q_values, (edges.rows, edges.actions), edges.chances * values)
        return q_values


EDGES_A_POSITION = 6  # this many edges take as much memory as a position


class TooLarge(Exception):
    """A solve would pass its limit. The solver is as it was before."""


def make_model(game: Game) -> StepModel:
    return game_agents(game).response_model(game)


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
        self._back_up = specialise("railgym.agents.responses.backup", self.model.compiled).back_up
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
        kinds = (np.int8, np.int32, np.int32, np.int8, float, float)
        columns = [bytearray() for _ in kinds]  # these grow in place, and so take no memory twice
        num_edges = 0
        while waiting:
            batch = [waiting.popleft()]
            while waiting and sum(is_open.sum() for _, is_open in batch) < self.model.chunk // 2:
                batch.append(waiting.popleft())
            states, is_open = _joined([states for states, _ in batch]), np.concatenate([marks for _, marks in batch])
            counts = np.zeros(len(states), np.int64)
            found: tuple[Array, ...] = ()
            if is_open.any():
                edges = self._expand(states.take(np.flatnonzero(is_open)))
                counts[is_open] = np.bincount(edges.rows)
                found = (self._add(edges.states, waiting), edges.actions, edges.chances, edges.odds)
            for column, kind, array in zip(columns, kinds, (states["player"], counts, *found)):
                column.extend(array.astype(kind).tobytes())
            num_edges += int(counts.sum())
            if max(self.positions, num_edges // EDGES_A_POSITION) > self.limit:
                raise TooLarge(f"it has over {self.positions:,} positions and {num_edges:,} edges, which is the limit")
            self.on_chunk(self.positions - first * self.model.positions_a_node)
        movers, counts, *by_edge = (np.frombuffer(column, kind) for column, kind in zip(columns, kinds))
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


def merge_edges(*parts: Edges) -> Edges:
    """Sorted by state and action."""
    rows, actions, chances = (np.concatenate(column) for column in list(zip(*parts))[:3])
    order, states = np.lexsort((actions, rows)), _joined([part.states for part in parts])
    return Edges(rows[order], actions[order], chances[order], np.zeros(0), states.take(order))


def _joined(states: Sequence[Array]) -> Array:
    return np.concatenate([as_raw(part) for part in states]).view(states[0].dtype)


@functools.lru_cache(16)
def all_set_ups(game: Game) -> Array | None:
    """Every way in which chance can set the game up, unless there are too many. All are equally likely."""
    states = game.initial_state.copy()
    while outcomes := game.engine.apply(game.params, states[:1].copy(), NONE, NONE):
        if len(states) * outcomes > _MOST_SET_UPS:
            return None
        states = states.repeat(outcomes)
        for row in range(len(states)):
            game.engine.apply(game.params, states[row : row + 1], NONE, row % outcomes)
    return states


_MOST_SET_UPS = 100_000
MAX_POSITIONS = 10_000_000  # that a solver keeps, unless the user asks for more
BYTES_A_POSITION = 300
_TRIAL_GAMES = 24
_EFFORT = 133_333  # positions that an estimate solves for each number of tiles
_FIRST_PIECE = 4  # states
_PIECE = 500_000  # positions; the edges of a piece are all in memory at once


def check_limit(max_positions: object, solvers: int = 1) -> int:
    limit = check_int("max_positions", max_positions, 1, 2**30)
    if limit == MAX_POSITIONS:  # the default shrinks to fit a small machine
        return int(min(limit, memory_limit() / 2 / solvers / BYTES_A_POSITION))
    needed = solvers * limit * BYTES_A_POSITION
    check_memory(f"{limit:,} positions", needed, "lower max_positions, or use fewer workers")
    return limit


def play_to_endgame(batch: Batch, agents: Sequence[Any], seating: Array, tiles: int) -> None:
    """Play on until each game has ended, or has at most this many tiles left. `seating` is by game and seat."""
    game, states = batch.game, batch.states
    players, actions = [as_batch_player(agent, game) for agent in agents], np.zeros(batch.num_games, np.int64)
    while (active := (states["status"] == LIVE) & (game.tiles_left(states) > tiles)).any():
        movers = seating[np.arange(batch.num_games), states["player"]]
        for number in np.unique(movers[active]).tolist():
            rows = np.flatnonzero(active & (movers == number))
            actions[rows] = ask_opponent(batch, players, number, rows)
        batch.step(actions, active)


def estimate_sizes(game: Game, agent: Any, start: Array | None = None) -> list[float]:
    """By the number of tiles left, the positions that one seat's solve from one start takes on average.

    The agent plays a few games from `start`, or from the opening. Their endgames are solved, from the shortest on, for
    as long as that is quick. The larger sizes are those of the same growth.
    """
    batch = Batch(game, _TRIAL_GAMES, seed=0, autoreset=False)
    if start is not None:
        batch.set_positions(Positions(game, start.repeat(_TRIAL_GAMES)))
    endgames = {}
    for tiles in range(int(game.tiles_left(batch.states[0])), 0, -1):
        play_to_endgame(batch, [agent], np.zeros((_TRIAL_GAMES, game.num_players), np.int64), tiles)
        endgames[tiles] = batch.states.take(np.arange(_TRIAL_GAMES))
    sizes = [1.0]
    solvers = [Solver(game, agent, seats, 8 * _EFFORT) for seats in groups_of_seats(game, agent)]
    for tiles in range(1, len(endgames) + 1):
        counts: list[int] = []
        try:
            while len(counts) < _TRIAL_GAMES and (sum(counts) < _EFFORT or len(counts) % len(solvers)):
                solver = solvers[len(counts) % len(solvers)]
                solver.forget()
                solver.values(endgames[tiles][len(counts) : len(counts) + 1])
                counts.append(solver.positions)
        except TooLarge:
            counts.append(solver.limit)
        sizes.append(max(float(np.mean(counts)), sizes[-1]))
        if len(counts) <= len(solvers):
            break
    steps = int(np.clip(len(sizes) - 2, 1, 4))  # the size for no tiles was not measured
    growth = max((sizes[-1] / sizes[-1 - steps]) ** (1 / steps), 1.5)
    return sizes + [sizes[-1] * growth**more for more in range(1, len(endgames) + 2 - len(sizes))]


def deepest_endgame(sizes: Sequence[float], positions: float) -> int:
    return max(tiles for tiles, size in enumerate(sizes) if size <= positions or tiles == 0)


def too_large(game: Game, states: Array, limit: int) -> ValueError:
    sizes = estimate_sizes(game, Random(0), states.take([game.tiles_left(states).argmax()]))
    fitting = min(deepest_endgame(sizes, limit / 2), len(sizes) - 2)
    advice = f"an endgame of {fitting} tiles would fit (endgame={fitting}), or raise max_positions (--max-positions)"
    return ValueError(f"a best response in {game} would take more than the limit of {limit:,} positions; {advice}")


class Guard:
    """Feeds a solver in pieces that bound its memory, and refuses early what would pass its limit."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self._sizes: list[float] = []

    def run(
        self, compute: Callable[[Array], Array], states: Array, progress: Callable[[int], None] = lambda count: None
    ) -> Array:
        """`compute` is a method of the solver. `progress` is told of each number of finished states."""
        solver, parts, done, size = self.solver, [], 0, _FIRST_PIECE
        while done < len(states):
            piece, before = states[done : done + size], solver.positions
            solver.on_chunk = functools.partial(self._check_early, piece)
            try:
                parts.append(compute(piece))
            except TooLarge:
                if len(piece) == 1:
                    raise too_large(solver.game, piece, solver.limit) from None
                size = 1
                continue
            done += len(piece)
            progress(len(piece))
            each = max(solver.positions - before, 1) / len(piece)
            size = min(8 * len(piece), math.ceil(min(_PIECE, solver.limit / 4) / each), 4096)
        return np.concatenate(parts)

    def check_opening(self) -> None:
        """Refuse a game that is too large to solve from its start."""
        self._refuse_if_large(Batch(self.solver.game, 1, seed=0).states)

    def _check_early(self, states: Array, positions: int) -> None:
        if positions > 2 * _EFFORT * len(states) ** 0.5:
            self._refuse_if_large(states)

    def _refuse_if_large(self, states: Array) -> None:
        game, limit = self.solver.game, self.solver.limit
        tiles_left = game.tiles_left(states)
        if tiles_left.max() >= len(self._sizes):
            self._sizes = estimate_sizes(game, Greedy(0), states.take([tiles_left.argmax()]))
        if self._sizes[tiles_left.max()] > 3 * limit:  # an estimate may be too high
            raise too_large(game, states, limit)


class BestResponse(ValueAgent):
    """Its values are the mover's expected "win" reward. Among equal moves it plays as `greedy` does."""

    def __init__(self, opponent: Any, name: str, seed: int | None, max_positions: int) -> None:
        super().__init__(seed)
        self.opponent, self.name, self.limit = opponent, f"best response to {name}", max_positions
        self._game: Game | None = None
        self._guards: list[Guard] = []  # each has the solver of a seat, or of several

    def check_rules(self, game: Game) -> None:
        as_batch_player(self.opponent, game)
        self._guards_for(game)[0].check_opening()

    def q_values(self, decisions: Decisions) -> Array:
        shares = self._by_mover(decisions, Solver.q_values)
        return win_reward(decisions.game.num_players, shares, 1)

    def preferences(self, decisions: Decisions) -> Array:
        if make_model(decisions.game).surely_ends:
            return np.where(are_best(self.q_values(decisions)), Greedy().q_values(decisions), -np.inf)
        # Here a move may be as good as the best, and yet lead round in a circle for ever.
        return one_hot(decisions.game, self._by_mover(decisions, Solver.moves))

    def _by_mover(self, decisions: Decisions, method: Callable[[Solver, Array], Array]) -> Array:
        """What each state's own solver gives for it."""
        rows, answers = [], []
        for guard in self._guards_for(decisions.game):
            picked = np.flatnonzero(np.isin(decisions.states["player"], guard.solver.seats))
            if len(picked):
                rows.append(picked)
                answers.append(guard.run(functools.partial(method, guard.solver), decisions.states.take(picked)))
                self._make_room(guard)
        return np.concatenate(answers)[np.argsort(np.concatenate(rows))]

    def _make_room(self, in_use: Guard) -> None:
        """The limit holds for all the seats together."""
        if sum(guard.solver.positions for guard in self._guards) > self.limit:
            for guard in self._guards:
                if guard is not in_use:
                    guard.solver.forget()

    def _guards_for(self, game: Game) -> list[Guard]:
        if game != self._game:
            solvers = [Solver(game, self.opponent, seats, self.limit) for seats in groups_of_seats(game, self.opponent)]
            self._game, self._guards = game, [Guard(solver) for solver in solvers]
        return self._guards

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_game": None, "_guards": []}  # a copy solves for itself


def best_response(
    agent: Any, seed: int | None = None, *, max_positions: int = MAX_POSITIONS, trust_zip: bool = False
) -> BestResponse:
    """The agent that wins most against a table of `agent`, in any game that is small enough and in any endgame.

    It solves all that can follow the position that it is given, and keeps what it has solved.

    Args:
        agent: An agent or its name, which fills all the other seats. If it draws lots, it needs the method
            `choice_probabilities(env)`.
        seed: Breaks ties in `choose`, and is passed to a factory.
        max_positions: The most positions that it keeps. Ten million take up to 3 GB. A larger solve is refused.
        trust_zip: Allows an SB3 zip, which can run any code when it is opened.
    """
    source, limit = parse_agent(agent, trust_zip), check_limit(max_positions)
    return BestResponse(source.load(check_seed(seed) % 2**32), source.name, seed, limit)
