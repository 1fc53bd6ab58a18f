"""A whole small game: its graph, which does not depend on the agent and so is kept, and `agents.tabular_game`."""

import collections
import contextlib
import functools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from railgym.agents import base, source
from railgym.agents.base import Agent, Greedy, Random, ValueAgent
from railgym.agents.networks import PLAIN, SYMMETRIC_V1, Network, make_encoder
from railgym.agents.responses import solver, sweeps
from railgym.agents.responses.graph import Table, find_cycles, hash_rows, subgraph
from railgym.agents.responses.odds import LONG_ENOUGH, Asker, sees_only_observations
from railgym.agents.responses.sweeps import Order
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.opponents import RandomPlayer, as_batch_player
from railgym.envs.core.game import LIVE, NONE, Array, Decisions, Game, load_game, win_reward
from railgym.envs.core.jit import one_off_work
from railgym.utils.memory import memory_limit
from railgym.utils.progress import progress_bar

_BLOCK = 2048  # states at a time
_SAMPLE = 300_000  # positions, from which the size of a game is estimated
_NODES_A_CHOICE = 10  # or their worth in edges, for each position that a best response counts in a whole turn
_KEPT_POLICIES = 10
_policies: weakref.WeakKeyDictionary[Any, tuple[Any, Any, Array]] = weakref.WeakKeyDictionary()  # the oldest first


class WholeGraph(solver.Solver):
    """It follows every legal move to the end. `states` are those with a choice, and `choices` are their nodes."""

    def __init__(self, game: Game) -> None:
        limit = min(solver.MAX_POSITIONS, int(memory_limit() / solver.BYTES_A_POSITION))
        super().__init__(game, Random(0), range(game.num_players), limit)
        self.model.positions_a_node, self.model.chunk = 1, _BLOCK

    def estimate_size(self) -> float:
        """About how many positions it has, from how often random play meets one again (Chao's estimator)."""
        if self.model.seats_share_a_graph:  # one best response meets every turn
            return _NODES_A_CHOICE * solver.estimate_sizes(self.game, Random(0))[-1]
        batch, keys, stages = Batch(self.game, 10_000, seed=0), [], []
        for _ in range(_SAMPLE // batch.num_games):
            decisions = batch.decisions(np.arange(batch.num_games))
            batch.step(RandomPlayer().decide(decisions))
            keys.append(self._keys(decisions.states))
            stages.append(self.model.tidy(decisions.states) * 2**16 + decisions.states["points_left"])
        _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        stage = np.unique(np.ravel(stages)[firsts], return_inverse=True)[1]
        once, twice = np.bincount(stage, counts == 1), np.bincount(stage, counts == 2)
        return 2 * (len(counts) + (once * (once - 1) / (2 * twice + 2)).sum())  # random play misses about half

    def build(self, set_ups: Array) -> None:
        self._states, self._end_shares = bytearray(), bytearray()
        roots, graph = self._explore(set_ups.copy(), 0)
        self.states: Array = np.frombuffer(self._states, set_ups.dtype)
        self.end_shares = np.frombuffer(self._end_shares).reshape(-1, self.game.num_players)
        self.openings, self.opening_counts = np.unique(roots, return_counts=True)
        has_choice = _has_choice(graph.offsets, graph.actions)
        self.ends, self.choices = np.flatnonzero(np.diff(graph.offsets) == 0), np.flatnonzero(has_choice)
        slots = np.arange(len(has_choice), dtype=np.int32)
        self.whole = Order(graph, *find_cycles(graph), slots, _numbered(has_choice), slots[: len(self.states)])

    def _add(self, states: Array, waiting: collections.deque[tuple[Array, Array]]) -> Array:
        numbers, new = self._table.add(self._keys(states))
        for block in blocks(len(new)):
            part = states.take(new[block])
            waiting.append((part, part["status"] == LIVE))
            self._end_shares += self.game.shares(part[part["status"] != LIVE]).tobytes()
        return numbers

    def _expand(self, states: Array) -> solver.Edges:
        edges = self.model.every_edge(states)
        rows = np.flatnonzero(_has_choice(edges.rows.searchsorted(np.arange(len(states) + 1)), edges.actions))
        self._states += states.take(rows).tobytes()
        return edges

    def nodes_of(self, states: Array) -> Array:
        states = states.take(np.arange(len(states)))
        if self.game.options["max_turns"] > LONG_ENOUGH:
            states["turn"] = 0
        nodes = self._table.find(self._keys(states))
        if (nodes == NONE).any():
            raise ValueError(f"no game of {self.game} can reach {self.game.position(states[nodes.argmin()])}")
        return nodes

    def order_for(self, agents: Sequence[Any]) -> Order:
        """The shortest order that gives these agents' values."""
        sample = self.states[:: len(self.states) // _BLOCK + 1].copy()
        decisions = Decisions(self.game, sample, np.zeros(len(sample), np.uint64))
        can_merge = len(sample) and len(self.whole.starts) > len(self.whole.nodes)  # it has choices, and no cycle
        return self._merged if can_merge and all(_is_symmetric(agent, decisions) for agent in agents) else self.whole

    @functools.cached_property
    def _merged(self) -> Order:
        """One node stands for all that look alike through the encoder, and whose futures do too."""
        whole, encoder = self.whole, make_encoder(SYMMETRIC_V1, self.game)
        keys = np.zeros(len(whole.slots), np.uint64)
        outputs = np.empty((len(self.states), self.game.num_actions), np.int8)
        for block in blocks(len(self.states)):
            features, outputs[block] = encoder.encode(self.game.observe(self.states[block])[0])
            keys[self.choices[block]] = hash_rows(features, self.states["player"][block])
        keys[self.ends] = hash_rows(self.end_shares, np.zeros(len(self.ends)))
        sweeps.add_futures(whole, outputs, keys)
        slots = np.empty_like(whole.slots)
        slots[whole.nodes], firsts = Table().add(keys[whole.nodes])
        nodes, count = whole.nodes[firsts], len(firsts)
        graph, rows = subgraph(whole.graph, nodes, slots), whole.rows[nodes]
        numbers = np.arange(count + 1, dtype=np.int32)
        return Order(graph, numbers[:count], numbers, slots, _numbered(rows != NONE), rows[rows != NONE])

    def ask(self, order: Order, agent: Any) -> Array:
        """The agent's policy. That of a network or of greedy is kept while the agent lives and does not change."""
        if type(agent) not in (Network, Greedy):
            return self._new_policy(order, agent)
        key = (agent.weights(), agent.temperature) if type(agent) is Network else None
        kept_order, kept_key, policy = _policies.pop(agent, (None, None, None))
        if policy is None or kept_order is not order.states or kept_key != key:
            policy = self._new_policy(order, agent)
        _policies[agent] = order.states, key, policy
        if len(_policies) > _KEPT_POLICIES:
            del _policies[next(iter(_policies))]
        return policy

    def _new_policy(self, order: Order, agent: Any) -> Array:
        as_batch_player(agent, self.game)
        ask = Asker(agent, self.game, self.model.has_cycles)
        policy = np.empty((len(order.states), self.game.num_actions))
        for block in blocks(len(policy)):
            policy[block] = ask(self.states.take(order.states[block]))
        return policy

    def back_up(
        self,
        order: Order,
        policy: Array,
        temperature: float = sweeps.GIVEN,
        with_best: bool = False,
        rivals: Any = None,
    ) -> Array:
        """By slot, each seat's share of the win. `with_best` adds each seat's share if it alone plays its best."""
        players = self.game.num_players
        values = np.zeros((len(order.rows), 2 * players if with_best else players))
        values[order.slots[self.ends]] = np.tile(self.end_shares, values.shape[1] // players)
        rivals = policy if rivals is None else rivals
        if not sweeps.back_up(order, players, policy, rivals, temperature, values, self._scratch()):
            raise ValueError(f"the values of {self.game} do not settle; try a higher temperature")
        return values

    def at_start(self, order: Order, values: Array) -> Array:
        return np.average(values[order.slots[self.openings]], axis=0, weights=self.opening_counts)

    def look_ahead(self, order: Order, nodes: Array, values: Array) -> Array:
        """The mover's value after each action. `values` has a column for each seat."""
        q_values = base.empty_values(self.game, nodes)
        sweeps.write_action_values(self.whole.graph, order.slots, nodes, values, self._scratch(), q_values)
        return q_values

    def _scratch(self) -> tuple[Array, Array]:
        actions = self.game.num_actions
        return np.empty(actions, np.int64), np.zeros((actions + 1, 2 * self.game.num_players))

    @functools.cached_property
    @one_off_work()
    def equilibrium_values(self) -> Array:
        return self.back_up(self.whole, np.zeros((len(self.states), self.game.num_actions)), 0.0)

    def scores(self, agent: Any, rivals: Sequence[Any]) -> Iterator[Array]:
        """The agent's share of the win in each seat, at a table of each rival."""
        order = self.order_for([agent, *rivals])
        policy = self.ask(order, agent)
        for rival in rivals:
            yield self.at_start(order, self.back_up(order, policy, rivals=self.ask(order, rival)))


def _has_choice(offsets: Array, actions: Array) -> Array:
    return (np.diff(offsets) > 1) & (actions.take(offsets[:-1], mode="clip") != actions[offsets[1:] - 1])


def _numbered(marks: Array) -> Array:
    return np.where(marks, marks.cumsum(dtype=np.int32) - 1, NONE)


def blocks(count: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]


def _is_symmetric(agent: Any, sample: Decisions) -> bool:
    """Whether it plays alike in positions that look alike through the encoder. A network breaks ties by the action."""
    if type(agent) is Network and agent.encoder_name != PLAIN and agent.game.play_options == sample.game.play_options:
        return bool(agent.temperature) or base.are_best(agent.q_values(sample)).sum() == len(sample.states)
    return vars(type(agent)).get("is_symmetric", False)  # a subclass may play in any way


def standard_rules(game: Game) -> Game:
    """Without the options that change no value, so that such games share a graph."""
    max_turns = game.options["max_turns"]
    return type(game)(game.play_options | ({"max_turns": max_turns} if max_turns < LONG_ENOUGH else {}))


_kept: dict[Game, WholeGraph] = {}
_refusals: dict[Game, str] = {}


def kept_graph(game: Game) -> WholeGraph:
    if game not in _kept and game not in _refusals:
        try:
            _kept[game] = _build(game)
        except solver.TooLarge as reason:
            _refusals[game] = str(reason)
    if game in _refusals:
        raise ValueError(f"{game} cannot be solved as a whole: {_refusals[game]}")
    return _kept[game]


@one_off_work()
def _build(game: Game) -> WholeGraph:
    graph = WholeGraph(game)
    if not graph.model.surely_ends:
        raise solver.TooLarge("it might never end; in Switcher, set an idle_limit")
    size = graph.estimate_size()
    if size > graph.limit or (set_ups := solver.all_set_ups(game)) is None:
        raise solver.TooLarge(f"it has about {size:,.0f} positions, and the limit is {graph.limit:,}")
    if size + sum(kept.positions for kept in _kept.values()) > graph.limit:
        _kept.clear()  # all graphs together take about as much memory as one may
    with progress_bar("building the game's graph") as show:
        graph.on_chunk = lambda positions: show(positions / (positions + size))
        graph.build(set_ups)
    return graph


def is_quick_to_ask(agent: Any) -> bool:
    return isinstance(agent, Agent) and sees_only_observations(agent) and not agent.slow


def graph_for(game: Game, agent: Any) -> WholeGraph | None:
    """The kept graph, if the game fits, and if the agent can be asked about all of it."""
    with contextlib.suppress(ValueError):
        return kept_graph(standard_rules(game)) if is_quick_to_ask(agent) else None
    return None


class TabularGame:
    """A policy is an array of probabilities with the shape (positions, actions), or a list with one for each seat.

    Only a real choice counts as a position. Those with the same observation and the same mover are one.
    """

    def __init__(self, game: Game) -> None:
        self._game, self._graph = game, kept_graph(game)
        self._order, self._shape = self._graph.whole, (len(self._graph.states), game.num_actions)

    def observe(self, rows: Any = slice(None)) -> tuple[Array, Array, Array]:
        """The observation, the action mask and the mover of each position.

        Args:
            rows: A slice, an array of numbers or a bool mask, which picks some of the positions.
        """
        states = np.ascontiguousarray(self._graph.states[rows])
        return *self._game.observe(states), states["player"].astype(np.int64)

    def policy_of(self, agent: Any, trust_zip: bool = False) -> Array:
        """The policy that an agent plays.

        Args:
            agent: An agent or its name. If it draws lots, it needs the method `choice_probabilities(env)`.
            trust_zip: Allows an SB3 zip, which can run any code when it is opened.
        """
        return self._graph.ask(self._order, source.parse_agent(agent, trust_zip).load(0)).copy()

    def values(self, policy: Any) -> Array:
        """Each seat's share of the win under `policy`, from the start of the game."""
        return self._graph.at_start(self._order, self._back_up(policy))

    def action_values(self, policy: Any) -> Array:
        """The mover's expected "win" reward after each action, if all then play `policy`. An illegal one has -inf."""
        rewards = win_reward(self._game.num_players, self._back_up(policy), 1)
        return self._graph.look_ahead(self._order, self._graph.choices, rewards)

    def reach(self, policy: Any) -> Array:
        """How often each position is met in a game under `policy`, on average."""
        graph, arriving, visits = self._graph, np.zeros(len(self._order.slots)), np.zeros(self._shape[0])
        arriving[graph.openings] = graph.opening_counts / graph.opening_counts.sum()
        sweeps.spread(self._order, self._check(policy), arriving, visits)
        return visits

    def best_response(self, policy: Any) -> Array:
        """The policy in which each mover answers the others' play of `policy`. It shares ties evenly."""
        best = self._back_up(policy, with_best=True)[:, self._game.num_players :]
        return base.share_evenly(base.are_best(self._graph.look_ahead(self._order, self._graph.choices, best)))

    def exploitability(self, policy: Any) -> float:
        """The share of the win that a seat gains by its best response to `policy`, as a mean over the seats."""
        usual, best = self._graph.at_start(self._order, self._back_up(policy, with_best=True)).reshape(2, -1)
        return max(float((best - usual).mean()), 0.0)

    def equilibrium(self, temperature: float = 0.0) -> Array:
        """The policy in which each mover does what is best for itself, and shares ties evenly.

        Args:
            temperature: Above 0, each mover plays a softmax of its "win" rewards, which foresee that all do so.
        """
        policy, players = np.zeros(self._shape), self._game.num_players
        self._graph.back_up(self._order, policy, base.check_temperature(temperature) * (players - 1) / players)
        return policy

    def agent(self, policy: Any, seed: int | None = None) -> Agent:
        """An agent that plays a copy of `policy`. The `seed` draws its lots in `choose`."""
        return TabularAgent(self._game, self._check(policy).copy(), seed)

    def _back_up(self, policy: Any, with_best: bool = False) -> Array:
        return self._graph.back_up(self._order, self._check(policy), with_best=with_best)

    def _check(self, policy: Any) -> Array:
        if isinstance(policy, list | tuple) and len(policy) == self._game.num_players and np.ndim(policy[0]) == 2:
            return np.choose(self._graph.states["player"][:, None], [self._check(part) for part in policy])
        if np.shape(policy) != self._shape:
            raise ValueError(f"give a policy of the shape {self._shape}, or one for each seat, not {np.shape(policy)}")
        policy = np.ascontiguousarray(policy, float)
        error = np.abs(policy.sum(axis=1) - 1).max(initial=0)
        if not error < 1e-4 or policy.min(initial=0) < 0 or policy.any(where=self._is_illegal):
            raise ValueError("each row of a policy must be probabilities that add up to 1, with 0 for illegal actions")
        return policy if error < 1e-12 else base.share_evenly(policy)

    @functools.cached_property
    def _is_illegal(self) -> Array:
        is_illegal = np.empty(self._shape, bool)
        for block in blocks(len(is_illegal)):
            is_illegal[block] = ~self.observe(block)[1]
        return is_illegal


def tabular_game(game: str, **options: Any) -> TabularGame:
    """A whole small game as arrays. Its graph is built once in a process, and each question is then one sweep over it.

    The limit is ten million positions and sixty million edges. A `max_turns` of 2,000 or more counts as none.

    Args:
        game: "choo_choo" or "wagon_dice".
        **options: The game's rule options. The `reward` can only be "win".
    """
    rules = load_game(game, **options)
    if rules.options["reward"] != "win":
        raise ValueError(f"a tabular game has only the reward 'win', not {rules.options['reward']!r}")
    return TabularGame(standard_rules(rules).with_options(end_when_decided=rules.options["end_when_decided"]))


class TabularAgent(ValueAgent):
    """Its values are the logarithms of its policy."""

    name, temperature = "tabular", 1.0

    def __init__(self, game: Game, policy: Array, seed: int | None) -> None:
        super().__init__(seed)
        self.trained_for, self.policy = game, policy

    def check_rules(self, game: Game) -> None:
        goes_on_longer = self.trained_for.options["end_when_decided"] and not game.options["end_when_decided"]
        if goes_on_longer or standard_rules(game) != standard_rules(self.trained_for):
            raise ValueError(f"this policy is for {self.trained_for}, and cannot play {game}")

    def q_values(self, decisions: Decisions) -> Array:
        self.check_rules(decisions.game)
        graph, odds = kept_graph(self.trained_for), decisions.game.observe(decisions.states)[1].astype(float)
        rows = graph.whole.rows[graph.nodes_of(decisions.states)]
        odds[rows != NONE] = self.policy[rows[rows != NONE]]
        with np.errstate(divide="ignore"):
            return np.log(odds)


class Equilibrium(ValueAgent):
    """Its values are the mover's expected "win" reward, if everyone plays as it does."""

    name, is_symmetric = "equilibrium", True

    def check_rules(self, game: Game) -> None:
        kept_graph(standard_rules(game))

    def q_values(self, decisions: Decisions) -> Array:
        graph = kept_graph(standard_rules(decisions.game))
        shares = graph.look_ahead(graph.whole, graph.nodes_of(decisions.states), graph.equilibrium_values)
        return win_reward(decisions.game.num_players, shares, 1)


source.BUILT_IN[Equilibrium.name] = source.BuiltIn(Equilibrium.name, Equilibrium)
source.OWN_CLASSES |= {Equilibrium, TabularAgent}
