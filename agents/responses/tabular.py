"""`agents.tabular_game`, and the agents that play from the graph of a whole game."""

import functools
from typing import Any

import numpy as np

from railgym.agents import source
from railgym.agents.base import Agent, ValueAgent, are_best, check_temperature, share_evenly
from railgym.agents.responses import sweeps
from railgym.agents.responses.whole import blocks, kept_graph, standard_rules
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.envs.core.state import NONE, win_reward
from railgym.envs.registry import load_game
from railgym.utils.arrays import Array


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
        return share_evenly(are_best(self._graph.look_ahead(self._order, self._graph.choices, best)))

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
        self._graph.back_up(self._order, policy, check_temperature(temperature) * (players - 1) / players)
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
        return policy if error < 1e-12 else share_evenly(policy)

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
