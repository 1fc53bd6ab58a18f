"""The part of the parameters and of the state that every game has, and the rules that touch only that part."""

from typing import Any

import numpy as np

from railgym.envs.core.jit import inlined_rule
from railgym.utils.arrays import Array, Record

MAX_PLAYERS = 6
NONE = -1  # no tile, no player

WIN, POINTS, MARGIN = range(3)  # params.reward
FORFEIT, RAISE, RANDOM = range(3)  # params.on_illegal
LIVE, FINISHED, TRUNCATED, FORFEITED = range(4)  # state.status

PARAMS_FIELDS: dict[str, Any] = {
    "num_players": np.int32,
    "reward": np.int32,
    "on_illegal": np.int32,
    "end_when_decided": np.int32,
    "max_turns": np.int32,
    "total_points": np.int32,
    "point": np.float32,  # what one point is worth in an observation
}

STATE_FIELDS: dict[str, Any] = {
    "turn": np.int32,
    "points_left": np.int16,
    "scores": (np.int16, MAX_PLAYERS),
    "gain": np.int16,  # the points won in the last step, which went to `gainer`
    "gainer": np.int8,
    "player": np.int8,  # who is to move; after a forfeit, the offender
    "status": np.int8,
}


@inlined_rule
def seat_after(params: Record, seat: int, steps: int) -> int:
    seat += steps
    return seat - params.num_players if seat >= params.num_players else seat


@inlined_rule
def end_turn(params: Record, state: Record) -> None:
    state.turn += 1
    state.player = seat_after(params, state.player, 1)


@inlined_rule
def award(state: Record, player: int, points: int) -> None:
    state.scores[player] += points
    state.gain = points
    state.gainer = player


@inlined_rule
def lead(params: Record, state: Record, seat: int) -> int:
    """How far `seat` is ahead of the best of the others."""
    best = 0
    for other in range(params.num_players):
        best = max(best, 0 if other == seat else state.scores[other])
    return state.scores[seat] - best


@inlined_rule
def share(params: Record, state: Record, seat: int) -> float:
    """The part of the win that `seat` gets with these scores."""
    winners = 0
    for other in range(params.num_players):
        if state.scores[other] > state.scores[seat]:
            return 0.0
        winners += state.scores[other] == state.scores[seat]
    return 1 / winners


@inlined_rule
def observe_scores(params: Record, state: Record, seat: int, out: Array) -> None:
    """Write the fields of `layout.score_fields`."""
    at, point = params.at, params.point
    for steps in range(params.num_players):
        other = seat_after(params, seat, steps)
        out[at.seats + steps] = 1
        out[at.mover + steps] = other == state.player
        out[at.scores + steps] = np.float32(state.scores[other]) * point
        out[at.leads + steps] = np.float32(state.scores[seat] - state.scores[other]) * point
    out[at.leads] = np.float32(lead(params, state, seat)) * point
    out[at.points_left] = np.float32(state.points_left) * point
