"""What the states and the observations of all games share: the players, their scores and their rewards."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from railgym.envs.core.jit import inlined_rule
from railgym.utils.arrays import Array, Record, record

POINTS_PER_UNIT = 16  # a power of two, so that observed scores are exact


class Field(NamedTuple):
    name: str
    size: int
    meaning: str
    low: float = 0.0
    high: float = 1.0


SCORE_FIELD_NAMES = ("seats", "mover", "scores", "leads", "points_left")


def score_fields(seats: int, most_points: int) -> list[Field]:
    """What every game shows of the players, which `state.observe_scores` writes."""
    most = most_points / POINTS_PER_UNIT
    unit = f"÷ {POINTS_PER_UNIT}"
    return [
        Field("seats", seats, "1 for each seat in use"),
        Field("mover", seats, "one-hot: the seat to move"),
        Field("scores", seats, f"each seat's points {unit}", high=most),
        Field("leads", seats, f"own lead over the best rival, then over each other seat, {unit}", -most, most),
        Field("points_left", 1, f"points still to be had {unit}", high=most),
    ]


def offsets_dtype(names: Sequence[str]) -> np.dtype[Any]:
    """The dtype of `params.at`, which tells compiled code where each field starts."""
    return record(**dict.fromkeys([*names, *SCORE_FIELD_NAMES], np.uint16))


class Layout:
    def __init__(self, fields: Sequence[Field]) -> None:
        self.fields = tuple(fields)
        self.slices: dict[str, slice] = {}
        self.size = 0
        for field in fields:
            self.slices[field.name] = slice(self.size, self.size + field.size)
            self.size += field.size

    def bounds(self) -> tuple[Array, Array]:
        sizes = [field.size for field in self.fields]
        low = np.repeat([field.low for field in self.fields], sizes)
        high = np.repeat([field.high for field in self.fields], sizes)
        return low.astype(np.float32), high.astype(np.float32)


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
