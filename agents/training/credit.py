"""Credits each seat with its own rewards.

The critic predicts the return of every seat, so the advantage of a move can be read off the very next decision,
whoever makes it. No sign is flipped, and nothing is assumed about turn order or zero sums.
"""

import numpy as np

from railgym.envs.compiling import Array


def by_seat(values: Array, movers: Array) -> Array:
    """Turn values that start with the mover's own into values by seat."""
    players = values.shape[-1]
    return np.take_along_axis(values, (np.arange(players) - movers[..., None]) % players, axis=-1)


def from_mover(values: Array, movers: Array) -> Array:
    """The reverse of `by_seat`."""
    return by_seat(values, -movers)


def credit(rewards: Array, values: Array, movers: Array, ended: Array, gae_lambda: float) -> tuple[Array, Array]:
    """Generalised advantage estimation for all seats at once, without discount.

    `rewards` is (steps, games, seats), and `values` has one more step, for the positions reached at the end.
    Returns the mover's advantage at each step, and the critic's targets, which start with the mover's own.
    """
    advantages = np.zeros_like(rewards)
    later = np.zeros_like(rewards[0])
    for step in reversed(range(len(rewards))):
        going_on = ~ended[step, :, None]
        later = rewards[step] + going_on * (values[step + 1] + gae_lambda * later) - values[step]
        advantages[step] = later
    return from_mover(advantages, movers)[..., 0], from_mover(advantages + values[:-1], movers)
