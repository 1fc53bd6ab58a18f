"""A trained policy as plain arrays, played with NumPy alone."""

from collections.abc import Callable
from typing import Any

import numpy as np

from railgym.agents.games import game_agents
from railgym.agents.networks.encoders import Encoder, PlainEncoder
from railgym.agents.networks.trained import TrainedAgent
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.utils.arrays import Array
from railgym.utils.validation import check_choice

Layers = list[tuple[Array, Array]]  # (weight, bias), with weights shaped (outputs, inputs) as in torch

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "ReLU": lambda x: np.maximum(x, 0, out=x),
    "Tanh": lambda x: np.tanh(x, out=x),
    "LeakyReLU": lambda x: np.maximum(x, np.float32(0.01) * x),
    "ELU": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
}
SYMMETRIC, PLAIN = "symmetric-v0", "plain"


def make_encoder(name: object, game: Game) -> Encoder:
    plain = check_choice("view", name, (SYMMETRIC, PLAIN)) == PLAIN
    return PlainEncoder(game) if plain else game_agents(game).encoder(game)


class Network(TrainedAgent):
    """Plays the legal action with the highest output. `critic` and `record` are kept only to be saved.

    `game` is the rule set that its encoder is made for. It differs from `trained_for` if the network went on to
    learn other rules, or if its rules are unknown.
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
    ) -> None:
        super().__init__(0)
        self.game, self.encoder_name, self.encoder = game, encoder, make_encoder(encoder, game)
        self.activation = check_choice("activation", activation, ACTIVATIONS)
        self.actor, self.critic = actor, critic or []
        self.record = record or {}  # how it was made: seed, steps, command, library versions
        self.name, self.trained_for = name, game
        _check_layers("actor", self.actor, self.encoder.num_features, self.encoder.num_outputs)
        if self.critic:
            _check_layers("critic", self.critic, self.encoder.num_features, 1)

    def check_rules(self, game: Game) -> None:
        if game.name != self.game.name:
            raise ValueError(f"{self.name} was trained for {self.game.name} and cannot play {game.name}")
        if self.trained_for is None and self.encoder_name == PLAIN:
            if (game.layout.size, game.num_actions) != (self.game.layout.size, self.game.num_actions):
                raise ValueError(f"{self.name} was trained on other tiles: its spaces are not those of {game}")
        elif game.tiles != self.game.tiles:
            raise ValueError(f"{self.name} was trained on other tiles: it is for {self.game}, not {game}")

    def outputs(self, observations: Array) -> Array:
        """The network's output for each public action."""
        values, order = self.encoder.encode(observations)
        for depth, (weight, bias) in enumerate(self.actor):
            if depth > 0:
                values = ACTIVATIONS[self.activation](values)
            values = values @ weight.T + bias
        return np.take_along_axis(values, order, axis=1)

    def decide(self, decisions: Decisions) -> Array:
        game, states = decisions.game, decisions.states
        self.check_rules(game)
        actions, choices = game.pick_legal(states)
        free = choices > 1
        if free.any():
            observations, masks = game.observe(states[free])
            actions[free] = np.where(masks, np.nan_to_num(self.outputs(observations)), -np.inf).argmax(axis=1)
        return actions


def _check_layers(name: str, layers: Layers, inputs: int, outputs: int) -> None:
    for depth, (weight, bias) in enumerate(layers):
        if weight.ndim != 2 or weight.shape[1] != inputs or bias.shape != weight.shape[:1]:
            raise ValueError(f"layer {depth} of the {name} has the shape {weight.shape}, but gets {inputs} inputs")
        if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
            raise ValueError(f"layer {depth} of the {name} holds numbers that are not finite")
        inputs = len(bias)
    if not layers or inputs != outputs:
        raise ValueError(f"the {name} has {inputs} outputs, but this game needs {outputs}")
