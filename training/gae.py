"""Credits each seat with its own rewards.

The critic predicts the return of every seat, so the advantage of a move can be read off the very next decision,
whoever makes it. No sign is flipped, and nothing is assumed about turn order or zero sums.
"""

import numpy as np

from railgym.utils.arrays import Array


def by_seat(values: Array, movers: Array) -> Array:
    """Turn values that start with the mover's own into values by seat."""
    players = values.shape[-1]
    return np.take_along_axis(values, (np.arange(players) - movers[..., None]) % players, axis=-1)


def from_mover(values: Array, movers: Array) -> Array:
    """The reverse of `by_seat`."""
    return by_seat(values, -movers)


def compute_gae(
    rewards: Array, values: Array, movers: Array, ended: Array, gae_lambda: float, retried: Array | None = None
) -> tuple[Array, Array]:
    """Generalised advantage estimation for all seats at once, without discount.

    `rewards` is (steps, games, seats), and `values` has one more step, for the positions reached at the end.
    `retried` is (steps, tries, games, seats): the reward plus next value of each move on other dice, to average in.
    Returns the mover's advantage at each step, and the critic's targets, which start with the mover's own.
    """
    going_on = ~ended[..., None]
    returns = rewards + going_on * values[1:]
    if retried is not None:
        returns = (returns + retried.sum(axis=1)) / (1 + retried.shape[1])
    advantages = returns - values[:-1]
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += gae_lambda * going_on[step] * advantages[step + 1]
    return from_mover(advantages, movers)[..., 0], from_mover(advantages + values[:-1], movers)
