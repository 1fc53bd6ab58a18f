"""Random play, greedy play, and a user's batched policy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from railgym.agents.base import Agent, AgentWithOdds, ValueAgent, game_agents, sample, share_evenly
from railgym.envs.adapters.players import Decisions, RandomPlayer
from railgym.utils.arrays import Array
from railgym.utils.validation import BadAction, brief, check_str


class Random(RandomPlayer, AgentWithOdds):
    name, is_symmetric = "random", True

    def odds(self, decisions: Decisions) -> Array:
        return share_evenly(decisions.game.observe(decisions.states)[1])


class Greedy(ValueAgent):
    """Does best by this turn alone: by its expected points in Wagon Dice, and by its margin in Choo Choo."""

    name, is_symmetric = "greedy-v0", True

    def q_values(self, decisions: Decisions) -> Array:
        return game_agents(decisions.game).greedy(decisions.game, decisions.states)


class Policy(AgentWithOdds):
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
