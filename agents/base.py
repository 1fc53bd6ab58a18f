"""What railgym's agents have in common, and what they know about each game."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.players import Decisions, calls_decide
from railgym.envs.core.game import Game
from railgym.envs.core.jit import kernel
from railgym.envs.core.rng import check_seed, to_range
from railgym.envs.core.state import LIVE
from railgym.utils.arrays import Array
from railgym.utils.validation import check_float


class Solver(Protocol):
    def check_rules(self, game: Game) -> None:
        """Raise NotSolved if no position of these rules can be solved."""

    def check_whole_game(self, game: Game) -> None:
        """Raise NotSolved unless every position can be."""

    def q_values(self, game: Game, states: Array, with_tie_break: bool) -> tuple[Array, Array]:
        """Each action's exact value, and a second value that is higher where the game ends sooner."""


class GameAgents(NamedTuple):
    """What a game gives to the agents. Without an encoder, networks get its plain observation."""

    greedy: Callable[[Game, Array], Array]  # the value of each action in these states
    search: Callable[[Decisions, int], Array]  # the same, from a budget of nodes
    encoder: Callable[[Any], Any] | None = None  # makes an `Encoder`
    solver: Solver | None = None
    turn_model: Callable[[Any, float, float, Any], Any] | None = None  # see `make_turn_model`
    read_masks: Callable[[Game, Array], Array] | None = None  # from observations
    costly_table: Any = None  # a module with `is_costly(game)` and `is_cached(game)`
    response_model: Callable[[Any], Any] | None = None  # makes a `StepModel`
    second_encoder: Callable[[Any], Any] | None = None  # for "symmetric-v1", if that differs


GAME_AGENTS: dict[type[Game], GameAgents] = {}


def game_agents(game: Game) -> GameAgents:
    return GAME_AGENTS[type(game)]


TIE = 1e-10  # values closer than this are equal
MAX_TEMPERATURE = 1000


class NotSolved(ValueError):
    def __init__(self, game: Game | str, reason: str) -> None:
        super().__init__(str(game), reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[0]} is not solved: {self.args[1]}; use the agent 'search' instead"


class Agent(ABC):
    """Every agent that railgym makes has these methods. Each takes one environment or a whole batch.

    Its `seed` serves `choose`. In the arena and the single-agent views, their own seed breaks the ties.
    """

    name = "agent"
    slow = False  # it thinks for milliseconds, not microseconds
    temperature = 0.0
    is_symmetric = False  # it plays alike wherever the encoder sees the same, now and later

    def __init__(self, seed: int | None = None) -> None:
        self.reseed(seed)

    def reseed(self, seed: int | None) -> None:
        self._generator = np.random.default_rng(check_seed(seed))

    @abstractmethod
    def decide(self, decisions: Decisions) -> Array: ...

    def check_rules(self, game: Game) -> None:  # noqa: B027 - most agents play anything
        """Raise a ValueError that says why, if the agent cannot play this rule set."""

    def temperature_in(self, game: Game) -> float:
        """Above 0 if it samples in this game, and so may play any legal action."""
        return self.temperature

    def remark(self, game: Game) -> str | None:
        """A note for the results if the agent may be playing outside the conditions that it was made for."""
        return None

    @calls_decide
    def choose(self, env: Any) -> Any:
        """The action for the player to move.

        Args:
            env: An environment from `envs.make` or one of its siblings, which gets an int. Or a batch from
                `envs.make_batch`, which gets an int64 array with an action for each game, and 0 for an ended one.
        """
        actions = self.answer_in(env, self.decide, np.int64(0))
        return actions if isinstance(env, Batch) else int(actions)

    def answer_in(self, env: Any, compute: Callable[[Decisions], Array], ended: Any) -> Any:
        """What `compute` gives for an environment, or for each game of a batch. An ended game gets the row `ended`."""
        decisions = self.decision_in(env)
        if not isinstance(env, Batch):
            return compute(decisions)[0]
        answers = np.full((env.num_games, *np.shape(ended)), ended)
        if len(decisions.states):
            answers[_live_rows(env)] = compute(decisions)
        return answers

    def rules_in(self, env: Any) -> Game:
        if isinstance(env, Batch):
            return env.game
        if not hasattr(getattr(env, "unwrapped", None), "live_state"):
            wanted = "an environment from envs.make or a batch from envs.make_batch"
            raise ValueError(f"{self.name} needs {wanted}, not a {type(env).__name__}")
        return env.unwrapped.game

    def decision_in(self, env: Any) -> Decisions:
        """The position of an environment, or those of a batch's live games."""
        game = self.rules_in(env)
        states = env.states.take(_live_rows(env)) if isinstance(env, Batch) else env.unwrapped.live_state()
        return Decisions(game, states, self._generator.bit_generator.random_raw(len(states)))

    def __repr__(self) -> str:
        return f"<railgym agent {self.name}>"


class AgentWithOdds(Agent):
    """It can say how likely it is to play each action."""

    @abstractmethod
    def odds(self, decisions: Decisions) -> Array:
        """For each position, the probability with which `decide` gives each action."""

    def choice_probabilities(self, env: Any) -> Array:
        """The probability with which `choose` plays each action, ties included.

        Args:
            env: An environment, which gets an array of the shape (actions,), or a batch, which gets
                (games, actions). Illegal actions and ended games have zeros.
        """
        return self.answer_in(env, self.odds, np.zeros(self.rules_in(env).num_actions))


class ValueAgent(AgentWithOdds):
    """Gives each legal action a value, and plays one of the best at random.

    With a `temperature` above 0 it samples instead, from the softmax of its preferences divided by that. Every agent
    that railgym makes has `choose` and `choice_probabilities`. All but `random` and those of `from_policy` also have
    `action_values`.
    """

    @abstractmethod
    def q_values(self, decisions: Decisions) -> Array:
        """A row of float64 values for each position, with -inf for the illegal actions."""

    def decide(self, decisions: Decisions) -> Array:
        actions, choices = decisions.game.pick_legal(decisions.states)
        free = np.flatnonzero(choices > 1)
        if len(free):
            actions[free] = self.choose_among(decisions.subset(free))
        return actions

    def odds(self, decisions: Decisions) -> Array:
        actions, choices = decisions.game.pick_legal(decisions.states)
        odds = one_hot(decisions.game, actions)
        free = np.flatnonzero(choices > 1)
        if len(free):
            odds[free] = self.odds_among(decisions.subset(free))
        return odds

    def preferences(self, decisions: Decisions) -> Array:
        """It plays an action with the highest of these. An agent may use them to tell equal values apart."""
        return self.q_values(decisions)

    def choose_among(self, decisions: Decisions) -> Array:
        """`decide` for positions with a real choice."""
        if self.temperature_in(decisions.game):
            return sample(self.odds_among(decisions), decisions.noise)
        return best_actions(self.preferences(decisions), decisions.noise)

    def odds_among(self, decisions: Decisions) -> Array:
        """`odds` for positions with a real choice."""
        if temperature := self.temperature_in(decisions.game):
            return softmax(self.preferences(decisions), temperature)
        return share_evenly(are_best(self.preferences(decisions)))

    def action_values(self, env: Any) -> Any:
        """The value of each action for the player to move.

        Args:
            env: An environment, which gets a dict of its legal actions. Or a batch, which gets an array of the
                shape (games, actions), with -inf for the illegal actions and throughout an ended game.
        """
        values = self.answer_in(env, self.q_values, np.full(self.rules_in(env).num_actions, -np.inf))
        if isinstance(env, Batch):
            return values
        return {action: value for action, value in enumerate(values.tolist()) if value > -np.inf}


def _live_rows(batch: Batch) -> Array:
    return np.flatnonzero(batch.states["status"] == LIVE)


def one_hot(game: Game, actions: Array) -> Array:
    return np.eye(game.num_actions)[actions]


def are_best(values: Array) -> Array:
    return values >= values.max(axis=1, keepdims=True) - TIE


def share_evenly(marks: Array) -> Array:
    return marks / marks.sum(axis=1, keepdims=True)


def softmax(values: Array, temperature: float) -> Array:
    return share_evenly(np.exp((values - values.max(axis=1, keepdims=True)) / temperature))


def sample(odds: Array, noise: Array) -> Array:
    """A column of each row, drawn with these odds by a random 64-bit word."""
    cumulative = odds.cumsum(axis=1)
    fractions = (noise >> np.uint64(24)) / 2**40
    return (cumulative > fractions[:, None] * cumulative[:, -1:]).argmax(axis=1)


def check_temperature(temperature: object) -> float:
    return check_float("temperature", temperature, 0, MAX_TEMPERATURE)


def empty_values(game: Game, states: Array) -> Array:
    return np.full((len(states), game.num_actions), -np.inf)


@kernel
def _pick_best(values: Array, noise: Array, actions: Array) -> None:
    for row in range(len(values)):
        best, ties = -np.inf, 0
        for value in values[row]:
            best = value if value > best else best
        for value in values[row]:
            ties += value >= best - TIE
        skip = to_range(noise[row], ties)
        for action in range(values.shape[1]):
            skip -= values[row, action] >= best - TIE
            if skip < 0:
                actions[row] = action
                break


def best_actions(values: Array, noise: Array) -> Array:
    actions = np.empty(len(values), np.int64)
    _pick_best(values, noise, actions)
    return actions
