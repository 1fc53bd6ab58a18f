"""Asks any agent how likely it is to play each action."""

from typing import Any

import numpy as np

from railgym.agents.base import AgentWithOdds, one_hot
from railgym.agents.baselines import Policy
from railgym.agents.networks.trained import TrainedAgent
from railgym.agents.registry import OWN_CLASSES
from railgym.envs.adapters.aec import RailEnv
from railgym.envs.adapters.players import Decisions, as_batch_player
from railgym.envs.core.game import Game
from railgym.utils.arrays import Array
from railgym.utils.validation import brief

LONG_ENOUGH = 2000  # turns; a game that has this many left is solved as if it had no max_turns
_SPOT_CHECKS = 8  # positions of each call in which a user's probabilities are asked for twice


def is_batched(agent: Any) -> bool:
    """Whether it is one of ours, with no `choose` of a user's in its place."""
    return bool(getattr(agent.choose, "calls_decide", False))


def sees_only_observations(agent: Any) -> bool:
    """Any other agent may read all of a position, such as which tiles lie at a station."""
    return is_batched(agent) and (type(agent) in OWN_CLASSES or isinstance(agent, Policy | TrainedAgent))


class Asker:
    """Called with live states, it gives a row of probabilities for each.

    A user's agent is asked twice. With `merges_turns`, the second question has another turn number.
    """

    def __init__(self, agent: Any, game: Game, merges_turns: bool) -> None:
        self.agent, self.game, self.merges_turns = agent, game, merges_turns
        self._name = getattr(agent, "name", type(agent).__name__)
        self._generator = np.random.default_rng(0)
        method = getattr(agent, "choice_probabilities", None)
        is_inherited = getattr(method, "__func__", None) is AgentWithOdds.choice_probabilities
        self._is_ours = is_inherited and is_batched(agent)
        self._states_odds = callable(method) and not is_inherited  # inherited ones are not those of a user's `choose`
        self._player = as_batch_player(agent, game) if not self._is_ours else agent
        self._scratch = RailEnv(game, render_mode="ansi")

    def __call__(self, states: Array) -> Array:
        if self._is_ours:
            return self.agent.odds(self._decisions(states))
        actions, choices = self.game.pick_legal(states)
        odds, free = one_hot(self.game, actions), np.flatnonzero(choices > 1)
        if len(free):
            odds[free] = self._ask_twice(states.take(free))
        return odds

    def _decisions(self, states: Array) -> Decisions:
        return Decisions(self.game, states, self._generator.bit_generator.random_raw(len(states)))

    def _ask_twice(self, states: Array) -> Array:
        odds = self._ask(states)
        again = states[: _SPOT_CHECKS if self._states_odds else len(states)].copy()
        if self.merges_turns:
            again["turn"] += again["turn"] + 1 < self.game.options["max_turns"] - LONG_ENOUGH
        differs: Any = ~np.isclose(odds[: len(again)], self._ask(again), atol=1e-6).all(axis=1)
        if differs.any():
            raise ValueError(
                f"{self._name} played differently when it was asked again about {self._position(states, differs)}. "
                "An agent that draws lots needs a method choice_probabilities(env), which gives the probability of "
                "each action. Its play may not depend on the number of the turn, or on earlier games"
            )
        return odds

    def _ask(self, states: Array) -> Array:
        if self._states_odds:
            odds = np.array([self._stated_odds(states[row : row + 1]) for row in range(len(states))])
        else:
            actions = self._player.decide(self._decisions(states))
            odds = (actions[:, None] == np.arange(self.game.num_actions)).astype(float)
        odds = odds * self.game.observe(states)[1]
        is_illegal = odds.sum(axis=1) < 1 - 1e-9
        if is_illegal.any():
            raise ValueError(f"{self._name} plays an illegal action in {self._position(states, is_illegal)}")
        return odds

    def _stated_odds(self, state: Array) -> Array:
        self._scratch.set_scratch_state(state, seed=0)
        stated = self.agent.choice_probabilities(self._scratch)
        odds = np.asarray(stated)
        is_numbers = odds.shape == (self.game.num_actions,) and odds.dtype.kind in "fiub"
        if not is_numbers or not (odds >= 0).all() or abs(odds.sum() - 1) > 1e-4:
            wanted = f"{self.game.num_actions} probabilities that add up to 1"
            raise ValueError(f"choice_probabilities of {self._name} must return {wanted}, not {brief(stated)}")
        return odds.astype(float) / odds.sum(dtype=float)

    def _position(self, states: Array, marks: Array) -> str:
        return f"the position {self.game.position(states[marks.argmax()])}"
