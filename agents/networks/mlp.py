"""A trained policy as plain arrays, played with NumPy alone."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from railgym.agents.games import game_agents
from railgym.agents.networks.trained import TrainedAgent, check_game_and_tiles
from railgym.envs.core.game import Game
from railgym.utils.arrays import Array
from railgym.utils.validation import check_bool, check_choice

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

    def __init__(
        self,
        game: Game,
        encoder: str,
        activation: str,
        actor: Layers,
        critic: Layers | None = None,
        record: dict[str, Any] | None = None,
        name: str = "network",
        *,
        outputs_are_q_values: bool = False,
    ) -> None:
        super().__init__(0)
        self.game, self.encoder_name, self.encoder = game, encoder, make_encoder(encoder, game)
        self.activation = check_choice("activation", activation, ACTIVATIONS)
        self.actor, self.critic = actor, critic or []
        self.record = record or {}  # how it was made: seed, steps, command, library versions
        self.name, self.trained_for = name, game
        self.outputs_are_q_values = check_bool("outputs_are_q_values", outputs_are_q_values)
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
