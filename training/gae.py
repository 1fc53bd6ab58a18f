"""Credits each seat with its own rewards.

The critic predicts the return of every seat, so the advantage of a move can be read off the very next decision,
whoever makes it. No sign is flipped, and nothing is assumed about turn order or zero sums.
"""

import numpy as np

from railgym.envs.core.game import Array
from railgym.utils import check_float


def by_seat(values: Array, movers: Array) -> Array:
    """Turn values that start with the mover's own, as a critic gives them, into values by seat.

    Args:
        values: (..., players): the mover's value, then those of the following seats in turn order.
        movers: (...): the seat that is to move.
    """
    players = values.shape[-1]
    return np.take_along_axis(values, (np.arange(players) - movers[..., None]) % players, axis=-1)


def from_mover(values: Array, movers: Array) -> Array:
    """The reverse of `by_seat`.

    Args:
        values: (..., players), by seat.
        movers: (...): the seat whose value is to come first.
    """
    return by_seat(values, -movers.astype(np.int64))


def compute_gae(
    rewards: Array,
    values: Array,
    movers: Array,
    ended: Array,
    gae_lambda: float,
    retried: Array | None = None,
    *,
    gamma: float = 1.0,
) -> tuple[Array, Array]:
    """Generalised advantage estimation for all seats at once, for any number of players and any order of turns.

    Returns the movers' advantages, (steps, games), and the critic's targets, (steps, games, players). Like an
    observation, each row of targets starts with the mover.

    Args:
        rewards: (steps, games, players), by seat, as `batch.step` returns them.
        values: (steps + 1, games, players), by seat: the critic's values before each step, and after the last one.
        movers: (steps, games): the seat that made each step.
        ended: (steps, games): whether the step ended its game. No value is added after such a step.
        gae_lambda: How far an advantage looks past the next step, from 0 to 1.
        retried: (steps, tries, games, players): the reward plus the discounted next value of each move on other
            dice. These are averaged in.
        gamma: The discount for each step, whoever makes it.
    """
    rewards, values, movers, ended = map(np.asarray, (rewards, values, movers, ended))
    _check_shapes(rewards, values, movers, ended)
    gae_lambda, gamma = check_float("gae_lambda", gae_lambda, 0, 1), check_float("gamma", gamma, 0, 1)
    going_on = np.logical_not(ended)[..., None]
    returns = rewards + going_on * (gamma * values[1:])
    if retried is not None:
        returns = (returns + retried.sum(axis=1)) / (1 + retried.shape[1])
    advantages = returns - values[:-1]
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += gamma * gae_lambda * going_on[step] * advantages[step + 1]
    return from_mover(advantages, movers)[..., 0], from_mover(advantages + values[:-1], movers)


def _check_shapes(rewards: Array, values: Array, movers: Array, ended: Array) -> None:
    if rewards.ndim != 3:
        raise ValueError(f"rewards must have the shape (steps, games, players), not {rewards.shape}")
    steps, games, players = rewards.shape
    if values.shape != (steps + 1, games, players):
        raise ValueError(f"values must have the shape {(steps + 1, games, players)}, not {values.shape}")
    if not movers.shape == ended.shape == (steps, games):
        raise ValueError(f"movers and ended must have the shape {(steps, games)}, not {movers.shape} and {ended.shape}")
    if movers.dtype.kind not in "iu" or ((movers < 0) | (movers >= players)).any():
        raise ValueError(f"movers must be seats, whole numbers from 0 to {players - 1}")
