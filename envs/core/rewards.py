"""The "win" and "margin" rewards. These functions work on numbers in compiled code, and on arrays in Python."""

from typing import Any

import numpy as np
from numba.extending import register_jitable


@register_jitable(error_model="numpy")
def win_reward(players: int, part: Any, whole: Any) -> Any:
    """The reward for `part / whole` of the win: 1 for all of it, and 0 for a fair share."""
    return (players * part / whole - 1) / (players - 1)


@register_jitable(error_model="numpy")
def margin_reward(players: int, own: Any, total: Any) -> Any:
    """A seat's `own` points less the mean of the others', when all seats together have won `total`."""
    return (players * own - total) / (players - 1)


def win_share(reward: Any, players: int) -> Any:
    """The share of the win that an expected "win" reward stands for. It takes a number or an array."""
    return np.clip((reward * (players - 1) + 1) / players, 0, 1)
