"""Values by seat, and values that start with the mover, as observations do."""

import numpy as np

from railgym.utils.arrays import Array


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
