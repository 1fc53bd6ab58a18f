"""What railgym's agents have in common, and those that need no network: random, greedy, search and optimal."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.opponents import RandomPlayer, calls_decide
from railgym.envs.core.game import LIVE, Array, Decisions, Game, Record, share, win_reward
from railgym.envs.core.jit import inlined_rule, kernel
from railgym.envs.core.rng import to_range
from railgym.utils import BadAction, brief, check_float, check_int, check_seed, check_str


class Solver(Protocol):
    def check_rules(self, game: Game) -> None:
        """Raise NotSolved if no position of these rules can be solved."""

    def check_whole_game(self, game: Game) -> None:
        """Raise NotSolved unless every position can be."""

    def q_values(self, game: Game, states: Array, with_tie_break: bool) -> tuple[Array, Array]:
        """Each action's exact value, and a second value that is higher where the game ends sooner."""


class GameAgents(NamedTuple):
    """What a game gives to the agents."""

    greedy: Callable[[Game, Array], Array]  # the value of each action in these states
    search: Callable[[Decisions, int], Array]  # the same, from a budget of nodes
    encoder: Callable[[Any], Any]  # makes an `Encoder`
    solver: Solver
    turn_model: Callable[[Any, float, float, Any], Any]  # see `make_turn_model`
    read_masks: Callable[[Game, Array], Array]  # from observations
    response_model: Callable[[Any], Any]  # makes a `StepModel`
    costly_table: Any = None  # a module with `is_costly(game)` and `is_cached(game)`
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


class ValueAgent(Agent):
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


POINT = 1e-4  # what a point of margin is worth beside the "win" reward


@inlined_rule
def estimate_rewards(params: Record, state: Record, spread: float, out: Array) -> None:
    """Replace each seat's expected final score in `out` by an estimate of its "win" reward.

    The chance of winning is a softmax of the scores, at the temperature `spread`. An ended game gets its result.
    """
    players, top, total, mean = params.num_players, out[0], 0.0, 0.0
    for seat in range(players):
        top = out[seat] if out[seat] > top else top
        mean += state.scores[seat] / players
    for seat in range(players):
        if state.points_left == 0:
            out[seat] = share(params, state, seat)
        else:
            out[seat] = 1.0 if out[seat] == top else math.exp((out[seat] - top) / spread)
        total += out[seat]
    for seat in range(players):
        out[seat] = win_reward(players, out[seat], total) + POINT * (state.scores[seat] - mean)


DEFAULT_NODES = 100_000
MAX_NODES = 100_000_000
TRIALS = 256  # searches for an estimate of the odds, where the search samples


class Search(ValueAgent):
    """Looks as far ahead as a budget of `nodes` allows, so its play does not depend on the machine.

    Its values estimate the "win" reward, with a slight taste for margin so that it plays on briskly once the
    result is certain. It is given only the position, and draws what samples it needs from its own noise.
    """

    name = "search-v0"
    slow = True

    def __init__(self, seed: int | None = None, nodes: int = DEFAULT_NODES) -> None:
        super().__init__(seed)
        self.nodes = check_int("nodes", nodes, 1, MAX_NODES)
        if nodes != DEFAULT_NODES:
            self.name = f"{self.name} with {self.nodes:,} nodes"

    def q_values(self, decisions: Decisions) -> Array:
        return game_agents(decisions.game).search(decisions, self.nodes)

    def odds_among(self, decisions: Decisions) -> Array:
        """Where the values depend on the samples, the odds cannot be worked out. They are then counted."""
        words = np.random.default_rng(0).bit_generator.random_raw(TRIALS)

        def search(states: Array, word: int) -> Array:
            return self.q_values(Decisions(decisions.game, states, np.full(len(states), word, np.uint64)))

        first, *others = (search(decisions.states, word) for word in words[:4])
        odds = share_evenly(are_best(first))
        sampled = np.flatnonzero(~np.isclose(first, others, rtol=0, atol=1e-12).all(axis=(0, 2)))
        if len(sampled):
            trials = [share_evenly(are_best(search(decisions.states.take(sampled), word))) for word in words]
            odds[sampled] = np.mean(trials, axis=0)
        return odds


def solver(game: Game) -> Solver:
    if game.num_players != 2:
        raise NotSolved(game, "only two-player games are")
    if game.options["reward"] != "win":
        raise NotSolved(game, "only the 'win' reward is")
    return game_agents(game).solver


def is_costly_to_solve(game: Game) -> bool:
    """Whether solving these rules takes minutes, so that only a user's own request may start it."""
    try:
        solver(game)
    except NotSolved:
        return False
    table = game_agents(game).costly_table
    return table is not None and table.is_costly(game)


def awaits_costly_solve(game: Game) -> bool:
    """Whether that solve is still to be done. This depends on the cache, so no result may depend on it."""
    table = game_agents(game).costly_table
    return table is not None and is_costly_to_solve(game) and not table.is_cached(game)


class Optimal(ValueAgent):
    """Maximises the expected "win" reward, as if there were no `max_turns`. Among equals it ends the game sooner."""

    name = "optimal"

    def check_rules(self, game: Game) -> None:
        solver(game).check_whole_game(game)

    def q_values(self, decisions: Decisions) -> Array:
        return solver(decisions.game).q_values(decisions.game, decisions.states, False)[0]

    def preferences(self, decisions: Decisions) -> Array:
        values, tie_break = solver(decisions.game).q_values(decisions.game, decisions.states, True)
        return np.where(are_best(values), tie_break, -np.inf)

    def decision_in(self, env: Any) -> Decisions:
        decisions = super().decision_in(env)
        solver(decisions.game).check_rules(decisions.game)  # also where the move is forced
        return decisions


class Random(RandomPlayer, Agent):
    name, is_symmetric = "random", True

    def odds(self, decisions: Decisions) -> Array:
        return share_evenly(decisions.game.observe(decisions.states)[1])


class Greedy(ValueAgent):
    """Does best by this turn alone: by its expected points in Wagon Dice, and by its margin in Choo Choo."""

    name, is_symmetric = "greedy-v0", True

    def q_values(self, decisions: Decisions) -> Array:
        return game_agents(decisions.game).greedy(decisions.game, decisions.states)


class Policy(Agent):
    def __init__(self, function: Callable[[Array, Array], Any], name: str, seed: int | None) -> None:
        super().__init__(seed)
        self.function = function
        self.name = name

    def decide(self, decisions: Decisions) -> Array:
        answer = self._call(decisions)
        return answer if answer.ndim == 1 else sample(answer, decisions.noise)

    def odds(self, decisions: Decisions) -> Array:
        answer = self._call(decisions)
        return answer if answer.ndim == 2 else (answer[:, None] == np.arange(decisions.game.num_actions)).astype(float)

    def _call(self, decisions: Decisions) -> Array:
        observations, masks = decisions.game.observe(decisions.states)
        answer = np.asarray(self.function(observations, masks))
        if answer.shape == decisions.states.shape and answer.dtype.kind in "iu":
            return answer.astype(np.int64)
        return check_odds("a policy's answer, unless it is one integer for each row,", answer, masks.shape)


def check_odds(name: str, given: Any, shape: tuple[int, ...]) -> Array:
    """The probabilities that a user's agent states, as float64 that add up to exactly 1."""
    odds = np.asarray(given)
    is_numbers = odds.shape == shape and odds.dtype.kind in "fiub"
    if not (is_numbers and odds.min(initial=0) >= 0 and (abs(odds.sum(axis=-1) - 1) <= 1e-4).all()):
        raise BadAction(f"{name} must be probabilities of the shape {shape} that add up to 1, not {brief(given)}")
    return odds / odds.sum(axis=-1, keepdims=True, dtype=float)


def from_policy(function: Callable[[Array, Array], Any], name: str = "policy", seed: int | None = None) -> Agent:
    """An agent from `function(observations, masks)`, which is called with batches.

    Args:
        function: Takes a float32 array of observations and a bool array of masks, and returns for each row an action,
            or the probability of each action. Return probabilities if the agent samples, with 0 for illegal actions.
        name: The agent's name in results.
        seed: Draws its lots in `choose`.
    """
    if not callable(function):
        raise ValueError(f"from_policy needs a function of observations and masks, not {brief(function)}")
    return Policy(function, check_str("name", name), seed)
