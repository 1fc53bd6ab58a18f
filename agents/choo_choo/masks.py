"""The legal actions, for code that has nothing but observations, as SB3's DQN has."""

import numpy as np

from railgym.envs.choo_choo import rules
from railgym.envs.core.game import Game
from railgym.utils.arrays import Array


def masks_from_observations(game: Game, observations: Array) -> Array:
    """The movers' action masks, read from their observations."""
    seen = {name: observations[:, where] for name, where in game.layout.slices.items()}
    tickets = seen["carrying"][:, : rules.STATIONS] > 0
    opens_turn = ~tickets.any(axis=1, keepdims=True)
    die_decides = (seen["mode"][:, [rules.DIE]] > 0) | (seen["idle"] >= 1)
    flips = (seen["mode"][:, [rules.SWITCHER]] > 0) & ~die_decides
    wishes = (seen["mode"][:, [rules.WISHES]] > 0) & (seen["heights"] > 0)
    openings = np.hstack([die_decides, flips.repeat(rules.HOLES, axis=1), wishes])
    return np.hstack([openings & opens_turn, tickets[:, 1:]])
