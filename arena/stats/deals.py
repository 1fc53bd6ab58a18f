"""The units in which games are counted.

A *table* has a chair for each player. A *deal* is as many games as there are players, with the same random numbers
and the table rotated by one seat each time. Deals are independent, so they are the unit of all statistics.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from railgym.envs.core.game import Array
from railgym.utils import derive_seed


@dataclass(frozen=True)
class Schedule:
    tables: Array  # (tables, players): the entrant in each chair
    deals: int  # at each table
    sampled: bool  # the tables are a sample of all that there could be

    @property
    def num_deals(self) -> int:
        return len(self.tables) * self.deals

    @property
    def num_games(self) -> int:
        return self.num_deals * self.tables.shape[1]


def seat_chairs(deals: Array, players: int, seed: int) -> Array:
    """(deals, rotations, seats): the chair that plays each seat. Who follows whom varies from deal to deal."""
    orders = np.array([(0, *rest) for rest in itertools.permutations(range(1, players))])
    circle = orders[(deals + derive_seed("order", seed) % len(orders)) % len(orders)]
    return np.stack([np.roll(circle, rotation, axis=1) for rotation in range(players)], axis=1)
