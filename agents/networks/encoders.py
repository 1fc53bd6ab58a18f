"""Encoders turn observations into a network's inputs. A game's own encoder also removes its symmetries."""

from typing import Protocol

import numpy as np

from railgym.envs.core.game import Game
from railgym.utils.arrays import Array


class Encoder(Protocol):
    num_features: int
    num_outputs: int

    def encode(self, observations: Array) -> tuple[Array, Array]:
        """The network's inputs and, for each row and action, the number of the output that stands for it."""


class PlainEncoder:
    def __init__(self, game: Game) -> None:
        self.num_features, self.num_outputs = game.layout.size, game.num_actions

    def encode(self, observations: Array) -> tuple[Array, Array]:
        return observations, np.tile(np.arange(self.num_outputs), (len(observations), 1))
