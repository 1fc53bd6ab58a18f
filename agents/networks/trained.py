"""What all networks have in common, whether NumPy or torch computes them."""

from abc import abstractmethod
from typing import Any

import numpy as np

from railgym.agents.base import ValueAgent, one_hot, softmax
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.utils.arrays import Array


class TrainedAgent(ValueAgent):
    """A network: `pretrained`, a stored run, or an agent from `from_sb3` or `from_torch`.

    Its `action_values` are its outputs: logits for a policy, and Q-values for a Q-network. Unless it samples, it plays
    the first of the highest.

    Attributes:
        temperature: Above 0, it samples from the softmax of its outputs divided by this.
    """

    outputs_are_q_values = False  # otherwise they are a policy's logits
    trained_for: Game | None = None  # None if the rules are unknown; never a guess
    notes: tuple[str, ...] = ()  # about its observations; each completes a sentence that starts with its name

    @abstractmethod
    def outputs(self, observations: Array) -> Array:
        """The network's output for each public action."""

    def critic_values(self, observations: Array) -> Array | None:
        """The critic's output for each observation, or None if it has no critic."""
        return None

    def decide(self, decisions: Decisions) -> Array:
        self.check_rules(decisions.game)  # also where the move is forced
        return super().decide(decisions)

    def choose_among(self, decisions: Decisions) -> Array:
        if self.temperature:
            return super().choose_among(decisions)
        return self._legal_outputs(decisions).argmax(axis=1)

    def odds(self, decisions: Decisions) -> Array:
        self.check_rules(decisions.game)
        return super().odds(decisions)

    def odds_among(self, decisions: Decisions) -> Array:
        if self.temperature:
            return super().odds_among(decisions)
        return one_hot(decisions.game, self.choose_among(decisions))

    def q_values(self, decisions: Decisions) -> Array:
        self.check_rules(decisions.game)
        return self._legal_outputs(decisions).astype(np.float64)

    def action_probabilities(self, env: Any) -> Array:
        """The policy's probability of each action. For a Q-network these are its `choice_probabilities`.

        Args:
            env: An environment, which gets an array of the shape (actions,), or a batch, which gets
                (games, actions). Illegal actions and ended games have zeros.
        """
        return self.answer_in(env, self._probabilities, np.zeros(self.rules_in(env).num_actions))

    def state_values(self, env: Any) -> Any:
        """The critic's value for the player to move, in the training reward; for a Q-network, the best legal Q-value.

        Args:
            env: An environment, which gets a float, or a batch, which gets an array with 0 for an ended game.
        """
        return self.answer_in(env, self._state_values, 0.0)

    def _legal_outputs(self, decisions: Decisions) -> Array:
        observations, masks = decisions.game.observe(decisions.states)
        return np.where(masks, np.nan_to_num(self.outputs(observations)), -np.inf)

    def _probabilities(self, decisions: Decisions) -> Array:
        return self.odds(decisions) if self.outputs_are_q_values else softmax(self.q_values(decisions), 1)

    def _state_values(self, decisions: Decisions) -> Array:
        if self.outputs_are_q_values:
            return self.q_values(decisions).max(axis=1)
        self.check_rules(decisions.game)
        values = self.critic_values(decisions.game.observe(decisions.states)[0])
        if values is None:
            raise ValueError(f"{self.name} has no critic, so it has no state values")
        return values.astype(np.float64)

    def remark(self, game: Game) -> str | None:
        remarks = list(self.notes)
        if self.trained_for is None:
            remarks.append("does not record the rules that it was trained for (rules unknown)")
        elif game.play_options != self.trained_for.play_options:
            remarks.append(f"was trained for {self.trained_for}")
        return ". It ".join(remarks) or None


def check_game_and_tiles(name: str, trained_for: Game, game: Game) -> None:
    """Refuse another game than `trained_for`, or other tiles."""
    if game.name != trained_for.name:
        raise ValueError(f"{name} was trained for {trained_for.name} and cannot play {game.name}")
    if game.tiles != trained_for.tiles:
        raise ValueError(f"{name} was trained on other tiles: it is for {trained_for}, not {game}")
