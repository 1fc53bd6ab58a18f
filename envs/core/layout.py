"""The layout of an observation: one list of fields that drives the compiled code, the named slices and the docs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from railgym.utils.arrays import Array, record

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
