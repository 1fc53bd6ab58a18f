"""Features of the scores that both games' encoders give to a network."""

import math

from railgym.envs.core.jit import rule
from railgym.envs.core.layout import POINTS_PER_UNIT
from railgym.utils.arrays import Array, Record


def num_score_features(seats: int) -> int:
    return 6 + 2 * (seats - 1)


@rule
def write_score_features(params: Record, observation: Array, seats: int, out: Array) -> None:
    """A lead matters in proportion to the luck still to come, which grows as the root of the points left."""
    at = params.at
    left = observation[at.points_left] * POINTS_PER_UNIT
    lead = observation[at.leads] * POINTS_PER_UNIT
    spread = 2 * math.sqrt(left + 1)
    # The points left on two scales, the observer's lead on four, then whether each rival plays and the lead over it.
    out[0] = min(left / params.total_points, 4.0)
    out[1] = 4 / (left + 2)
    out[2] = min(max(lead / (left + 1), -1.0), 1.0)
    out[3] = min(max(lead / 4, -1.0), 1.0)
    out[4] = min(max(lead, -1.0), 1.0) * out[1]
    out[5] = math.tanh(lead / spread)
    for rival in range(1, seats):
        out[4 + 2 * rival] = observation[at.seats + rival]
        out[5 + 2 * rival] = min(max(observation[at.leads + rival] * POINTS_PER_UNIT / spread, -3.0), 3.0)
