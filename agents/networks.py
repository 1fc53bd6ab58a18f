"""A trained policy: its encoder, and its layers as plain arrays, which NumPy alone plays."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from railgym.agents.base import ValueAgent, game_agents, one_hot, softmax
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.envs.core.jit import rule
from railgym.envs.core.state import POINTS_PER_UNIT
from railgym.utils.arrays import Array, Record
from railgym.utils.validation import check_bool, check_choice


def num_score_features(seats: int) -> int:
    return 6 + 2 * (seats - 1)


@rule
def write_score_features(params: Record, observation: Array, seats: int, out: Array) -> None:
    """A lead matters in proportion to the luck still to come, which grows as the root of the points left."""
    at = params.at
    left = observation[at.points_left] * POINTS_PER_UNIT
    lead = observation[at.leads] * POINTS_PER_UNIT
    spread = 2 * math.sqrt(left + 1)
    # The points left on two scales, the observer's lead on four, then whether each rival plays and the lead over it.
    out[0] = min(left / params.total_points, 4.0)
    out[1] = 4 / (left + 2)
    out[2] = min(max(lead / (left + 1), -1.0), 1.0)
    out[3] = min(max(lead / 4, -1.0), 1.0)
    out[4] = min(max(lead, -1.0), 1.0) * out[1]
    out[5] = math.tanh(lead / spread)
    for rival in range(1, seats):
        out[4 + 2 * rival] = observation[at.seats + rival]
        out[5 + 2 * rival] = min(max(observation[at.leads + rival] * POINTS_PER_UNIT / spread, -3.0), 3.0)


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

    def decision_in(self, env: Any) -> Decisions:
        self.check_rules(self.rules_in(env))  # also where the move is forced
        return super().decision_in(env)

    def choose_among(self, decisions: Decisions) -> Array:
        if self.temperature:
            return super().choose_among(decisions)
        return self._legal_outputs(decisions).argmax(axis=1)

    def odds_among(self, decisions: Decisions) -> Array:
        if self.temperature:
            return super().odds_among(decisions)
        return one_hot(decisions.game, self.choose_among(decisions))

    def q_values(self, decisions: Decisions) -> Array:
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
        self.check_rules(decisions.game)
        observations, masks = decisions.game.observe(decisions.states)
        return np.where(masks, np.nan_to_num(self.outputs(observations)), -np.inf)

    def _probabilities(self, decisions: Decisions) -> Array:
        return self.odds(decisions) if self.outputs_are_q_values else softmax(self.q_values(decisions), 1)

    def _state_values(self, decisions: Decisions) -> Array:
        if self.outputs_are_q_values:
            return self.q_values(decisions).max(axis=1)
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


Layers = list[tuple[Array, Array]]  # (weight, bias), with weights shaped (outputs, inputs) as in torch

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "ReLU": lambda x: np.maximum(x, 0, out=x),
    "Tanh": lambda x: np.tanh(x, out=x),
    "LeakyReLU": lambda x: np.maximum(x, np.float32(0.01) * x),
    "ELU": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "SiLU": lambda x: x / 2 * (1 + np.tanh(x / 2)),  # x * sigmoid(x), in a form that cannot overflow
}
_BLOCK = 512  # rows; the activations of this many stay in the processor's cache
SYMMETRIC, SYMMETRIC_V1, PLAIN = ENCODERS = "symmetric-v0", "symmetric-v1", "plain"


class Encoder(Protocol):
    """Turns observations into a network's inputs. A game's own encoder also removes its symmetries."""

    num_features: int
    num_outputs: int

    def encode(self, observations: Array) -> tuple[Array, Array]:
        """The network's inputs and, for each row and action, the number of the output that stands for it."""


class PlainEncoder:
    def __init__(self, game: Game) -> None:
        self.num_features, self.num_outputs = game.layout.size, game.num_actions

    def encode(self, observations: Array) -> tuple[Array, Array]:
        return observations, np.tile(np.arange(self.num_outputs), (len(observations), 1))


def make_encoder(name: object, game: Game) -> Encoder:
    known = game_agents(game)
    kinds = {SYMMETRIC: known.encoder, SYMMETRIC_V1: known.second_encoder or known.encoder, PLAIN: None}
    return (kinds[check_choice("encoder", name, ENCODERS)] or PlainEncoder)(game)


def encoder_for(encoded: object) -> str:
    """The encoder that the argument `encoded` stands for."""
    if isinstance(encoded, str):
        return check_choice("encoded", encoded, ENCODERS)
    return SYMMETRIC if check_bool("encoded", encoded) else PLAIN


class Network(TrainedAgent):
    """A stack of linear layers for the actor, and perhaps one for the critic.

    `game` is the rule set that its encoder is made for. It differs from `trained_for` if the network went on to
    learn other rules, or if its rules are unknown. With `outputs_are_q_values`, the actor is a Q-network.
    """

    name = "network"

    def __init__(self, game: Game, encoder: str, activation: str, actor: Layers, critic: Layers) -> None:
        super().__init__(0)
        self.game = self.trained_for = game
        self.encoder_name, self.encoder = encoder, make_encoder(encoder, game)
        self.activation = check_choice("activation", activation, ACTIVATIONS)
        self.actor, self.critic = actor, critic
        self.record: dict[str, Any] = {}  # how it was made: seed, steps, command, library versions
        check_layers("actor", self.actor, self.encoder.num_features, self.encoder.num_outputs)
        if self.critic:
            check_layers("critic", self.critic, self.encoder.num_features, 1)

    def check_rules(self, game: Game) -> None:
        tiles_unknown = self.trained_for is None and self.encoder_name == PLAIN
        if not tiles_unknown or game.name != self.game.name:
            check_game_and_tiles(self.name, self.game, game)
        elif (game.layout.size, game.num_actions) != (self.game.layout.size, self.game.num_actions):
            raise ValueError(f"{self.name} was trained on other tiles: its spaces are not those of {game}")

    def outputs(self, observations: Array) -> Array:
        if len(observations) > _BLOCK:
            blocks = (observations[start : start + _BLOCK] for start in range(0, len(observations), _BLOCK))
            return np.concatenate([self.outputs(block) for block in blocks])
        features, order = self.encoder.encode(observations)
        return np.take_along_axis(forward(self.actor, self.activation, features), order, axis=1)

    def critic_values(self, observations: Array) -> Array | None:
        features = self.encoder.encode(observations)[0]
        return forward(self.critic, self.activation, features)[:, 0] if self.critic else None

    def weights(self) -> bytes:
        return layers_as_bytes(self.actor + self.critic)


def layers_as_bytes(layers: Layers) -> bytes:
    """Each weight and then its bias, as little-endian float32."""
    return b"".join(array.astype("<f4").tobytes() for layer in layers for array in layer)


def check_layers(name: str, layers: Layers, inputs: int, outputs: int) -> None:
    for depth, (weight, bias) in enumerate(layers):
        if weight.ndim != 2 or weight.shape[1] != inputs or bias.shape != weight.shape[:1]:
            raise ValueError(f"layer {depth} of the {name} has the shape {weight.shape}, but gets {inputs} inputs")
        if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
            raise ValueError(f"layer {depth} of the {name} holds numbers that are not finite")
        inputs = len(bias)
    if not layers or inputs != outputs:
        raise ValueError(f"the {name} has {inputs} outputs, but this game needs {outputs}")


def forward(layers: Layers, activation: str, values: Array) -> Array:
    for depth, (weight, bias) in enumerate(layers):
        if depth > 0:
            values = ACTIVATIONS[activation](values)
        values = values @ weight.T
        values += bias
    return values
