"""Asks any agent how likely it is to play each action."""

from typing import Any

import numpy as np

from railgym.agents.base import Agent, Policy, check_odds, one_hot
from railgym.agents.factories import describe_error
from railgym.agents.networks import TrainedAgent
from railgym.agents.source import OWN_CLASSES
from railgym.envs.adapters.aec import RailEnv
from railgym.envs.adapters.batch import Batch
from railgym.envs.adapters.opponents import ChooseAdapter, RandomPlayer
from railgym.envs.core.game import LIVE, Array, Decisions, Game

LONG_ENOUGH = 2000  # turns; a game that has this many left is solved as if it had no max_turns
_SPOT_CHECKS = 8  # positions of each call in which a user's probabilities are asked for twice
_TRIAL_STEPS = 600  # of whole games, in which a user's agent is tried for memory


def is_batched(agent: Any) -> bool:
    """Whether it is one of ours, with no `choose` of a user's in its place."""
    return bool(getattr(agent.choose, "calls_decide", False))


def sees_only_observations(agent: Any) -> bool:
    """Any other agent may read all of a position, such as which tiles lie at a station."""
    return is_batched(agent) and (type(agent) in OWN_CLASSES or isinstance(agent, Policy | TrainedAgent))


class Asker:
    """Called with live states, it gives a row of probabilities for each.

    A user's agent is asked twice. With `merges_turns`, the second question has another turn number. Each question
    is a new game for it, so one that plays otherwise in a real game is refused.
    """

    def __init__(self, agent: Any, game: Game, merges_turns: bool) -> None:
        self.agent, self.game, self.merges_turns = agent, game, merges_turns
        self._name = getattr(agent, "name", type(agent).__name__)
        self._generator = np.random.default_rng(0)
        method = getattr(agent, "choice_probabilities", None)
        is_inherited = getattr(method, "__func__", None) is Agent.choice_probabilities
        self._is_ours = is_inherited and is_batched(agent) and not isinstance(agent, Policy)
        self._states_odds = callable(method) and not is_inherited  # inherited ones are not those of a user's `choose`
        self._adapter = ChooseAdapter([agent], RailEnv(game, render_mode="ansi"))
        self._may_remember = not is_batched(agent)

    def refuse_memory(self, starts: Array) -> None:
        """Play some games from these states, in changing seats against random play. Then ask again, last move first."""
        if not self._may_remember:
            return
        self._may_remember = False
        batch, only_game, states, answers = Batch(self.game, 1, seed=0, autoreset=False), np.arange(1), [], []
        number = 0
        batch.set_state(0, starts[:1])
        for _ in range(_TRIAL_STEPS):
            decisions = batch.decisions(only_game)
            state, actions = decisions.states, RandomPlayer().decide(decisions)
            if state["player"][0] == number % self.game.num_players:
                stated = self._stated_odds(state, number) if self._states_odds else None
                chosen = self._adapter.decide(decisions, number)
                if self.game.has_choice(state):
                    states.append(state)
                    answers.append(self._legal(state, one_hot(self.game, chosen) if stated is None else stated[None]))
                actions = chosen if self.game.are_legal(state, chosen)[0] else actions
            batch.step(actions)
            if batch.states["status"][0] != LIVE:
                number += 1
                batch.set_state(0, starts.take([number % len(starts)]))
        for state, answer in zip(states[::-1], answers[::-1]):
            try:
                again = self._ask(state)
            except Exception as error:
                raise self._inconsistent(f"raised {describe_error(error)}", state) from error
            if not np.allclose(answer, again, atol=1e-6):
                raise self._inconsistent("played differently", state)

    def _inconsistent(self, deed: str, state: Array) -> ValueError:
        return ValueError(
            f"{self._name} {deed} when it was asked again about the position {self.game.position(state[0])}. "
            "An agent that draws lots needs a method choice_probabilities(env), which gives the probability of each "
            "action. Positions are asked out of order, so its play may not depend on what it remembers of earlier "
            "moves or games, or on the number of the turn"
        )

    def __call__(self, states: Array) -> Array:
        if self._is_ours:
            return self.agent.odds(self._decisions(states))
        self.refuse_memory(states)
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
            raise self._inconsistent("played differently", states[differs])
        return odds

    def _ask(self, states: Array) -> Array:
        if self._states_odds:
            odds = np.array([self._stated_odds(states[row : row + 1]) for row in range(len(states))])
        elif is_batched(self.agent):
            odds = self.agent.odds(self._decisions(states))
        else:
            odds = one_hot(self.game, self._adapter.decide(self._decisions(states)))
        return self._legal(states, odds)

    def _legal(self, states: Array, odds: Array) -> Array:
        odds = odds * self.game.observe(states)[1]
        is_illegal = odds.sum(axis=1) < 1 - 1e-9
        if is_illegal.any():
            position = self.game.position(states[is_illegal.argmax()])
            raise ValueError(f"{self._name} plays an illegal action in the position {position}")
        return odds

    def _stated_odds(self, state: Array, game_number: int | None = None) -> Array:
        stated = self._adapter.show(state, 0, game_number).choice_probabilities(self._adapter.scratch)
        return check_odds(f"the choice_probabilities of {self._name}", stated, (self.game.num_actions,))
