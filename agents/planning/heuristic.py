"""How a search values a position at which they stop looking."""

import math

from railgym.envs.core.jit import inlined_rule
from railgym.envs.core.rewards import win_reward
from railgym.envs.core.state import share
from railgym.utils.arrays import Array, Record

POINT = 1e-4  # what a point of margin is worth beside the "win" reward


@inlined_rule
def estimate_rewards(params: Record, state: Record, spread: float, out: Array) -> None:
    """Replace each seat's expected final score in `out` by an estimate of its "win" reward.

    The chance of winning is a softmax of the scores, at the temperature `spread`. An ended game gets its result.
    """
    players, top, total, mean = params.num_players, out[0], 0.0, 0.0
    for seat in range(players):
        top = out[seat] if out[seat] > top else top
        mean += state.scores[seat] / players
    for seat in range(players):
        if state.points_left == 0:
            out[seat] = share(params, state, seat)
        else:
            out[seat] = 1.0 if out[seat] == top else math.exp((out[seat] - top) / spread)
        total += out[seat]
    for seat in range(players):
        out[seat] = win_reward(players, out[seat], total) + POINT * (state.scores[seat] - mean)
