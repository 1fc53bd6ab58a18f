"""Random play, greedy play, and a user's batched policy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from railgym.agents.base import Agent, AgentWithOdds, ValueAgent, game_agents, share_evenly
from railgym.agents.planning.search import turn_values
from railgym.envs.adapters.players import Decisions, RandomPlayer
from railgym.utils.arrays import Array
from railgym.utils.validation import BadAction, brief, check_str


class Random(RandomPlayer, AgentWithOdds):
    name = "random"

    def odds(self, decisions: Decisions) -> Array:
        return share_evenly(decisions.game.observe(decisions.states)[1])


class Greedy(ValueAgent):
    """Does best by this turn alone."""

    name = "greedy-v0"

    def q_values(self, decisions: Decisions) -> Array:
        greedy = game_agents(decisions.game).greedy or turn_values
        return greedy(decisions.game, decisions.states)


class Policy(Agent):
    def __init__(self, function: Callable[[Array, Array], Any], name: str) -> None:
        super().__init__()
        self.function = function
        self.name = name

    def decide(self, decisions: Decisions) -> Array:
        actions = np.asarray(self.function(*decisions.game.observe(decisions.states)))
        if actions.shape != decisions.states.shape or actions.dtype.kind not in "iu":
            wanted = f"integers of the shape {decisions.states.shape}"
            raise BadAction(f"a policy must return {wanted}, not {actions.dtype} of {actions.shape}")
        return actions.astype(np.int64)


def from_policy(function: Callable[[Array, Array], Any], name: str = "policy") -> Agent:
    """An agent from `function(observations, masks) -> actions`, which is called with batches.

    Args:
        function: Takes a float32 array of observations and a bool array of masks, and returns one action a row.
        name: The agent's name in results.
    """
    if not callable(function):
        raise ValueError(f"from_policy needs a function of observations and masks, not {brief(function)}")
    return Policy(function, check_str("name", name))
