"""Random play, greedy play, and a user's batched policy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from railgym.agents.base import Agent, AgentWithOdds, ValueAgent, game_agents, sample, share_evenly
from railgym.agents.planning.search import turn_values
from railgym.envs.adapters.players import Decisions, RandomPlayer
from railgym.utils.arrays import Array
from railgym.utils.validation import BadAction, brief, check_str


class Random(RandomPlayer, AgentWithOdds):
    name, is_symmetric = "random", True

    def odds(self, decisions: Decisions) -> Array:
        return share_evenly(decisions.game.observe(decisions.states)[1])


class Greedy(ValueAgent):
    """Does best by this turn alone."""

    name, is_symmetric = "greedy-v0", True

    def q_values(self, decisions: Decisions) -> Array:
        greedy = game_agents(decisions.game).greedy or turn_values
        return greedy(decisions.game, decisions.states)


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
        if answer.shape == masks.shape and answer.dtype.kind in "fiub":
            if not ((answer >= 0).all() and np.allclose(answer.sum(axis=1), 1, atol=1e-4)):
                raise BadAction("each row of a policy's probabilities must add up to 1, and none may be negative")
            return share_evenly(answer.astype(float))
        if answer.shape != decisions.states.shape or answer.dtype.kind not in "iu":
            wanted = f"integers of the shape {decisions.states.shape}, or probabilities of the shape {masks.shape}"
            raise BadAction(f"a policy must return {wanted}, not {answer.dtype} of {answer.shape}")
        return answer.astype(np.int64)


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
