"""The results of marking, and the scale from a score to its points. The fields are the keys of the JSON file."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from railgym.arena.execution.entrant import Feedback
from railgym.arena.tournament.report import Mark, Skipped
from railgym.utils.files import Count, Real, Struct
from railgym.utils.validation import brief, check_float


class Outcome(Struct):
    """Of one submission's games. It depends on nothing but the submission and the teacher's settings."""

    mark: Mark
    feedback: Feedback
    doubts: list[str]


class Student(Struct, kw_only=True):
    name: str
    id: str | None
    platform: str | None
    late: bool | None  # None if the download does not tell
    attempt: str | None
    files: list[str]
    file: str | None  # that played
    games: Count
    score: Real | None  # None if nothing could be chosen to play
    low: Real | None
    high: Real | None
    forfeits: Count
    points: Real | None
    cause: str | None  # its first fault, or why nothing played
    doubts: list[str]
    feedback: Feedback
    reply_to: str | None  # the name of its feedback in the platform's zip


class Anchor(Struct):
    """A point of the scale: this score gets this part of the points."""

    name: str
    score: Real
    part: Real


class MarkingResults(Struct, kw_only=True):
    game: str
    game_version: Count
    options: dict[str, Any]
    rules: str
    against: str
    games: Count  # of each student
    seed: int
    move_seconds: Real
    memory_gb: Real
    points: Real | None
    scale: list[Anchor]
    students: list[Student]
    skipped: list[Skipped]
    versions: dict[str, str]
    notes: list[str]


def make_scale(parts: Mapping[str | float, float], score_of: Callable[[str], float]) -> list[Anchor]:
    """`parts` has the part of the points, from 0 to 1, for each agent's name or score."""
    if not isinstance(parts, Mapping) or len(parts) < 2:
        raise ValueError(f"the scale needs two or more anchors, as in random=0 greedy=1, not {brief(parts)}")
    checked = {key: check_float(f"the part of {key} in the scale", part, 0, 1) for key, part in parts.items()}
    anchors = []
    for key, part in sorted(checked.items(), key=lambda pair: pair[1]):
        score = score_of(key) if isinstance(key, str) else check_float("a score in the scale", key, 0, 1)
        anchors.append(Anchor(key if isinstance(key, str) else "a fixed score", score, part))
    for lower, higher in pairwise(anchors):
        if lower.part == higher.part or lower.score >= higher.score:
            both = " and ".join(f"{own.name} scores {own.score:.3f} for {own.part:g}" for own in (lower, higher))
            raise ValueError(f"a higher score must get more of the points, but {both}; set another scale")
    return anchors


def points_for(score: float, scale: Sequence[Anchor], points: float) -> float:
    return round(points * float(np.interp(score, [own.score for own in scale], [own.part for own in scale])), 2)


def describe_scale(scale: Sequence[Anchor], points: float) -> str:
    anchors = ", ".join(f"{own.part * points:g} for {own.score:.3f} ({own.name})" for own in scale)
    return f"The points are {anchors}. They rise in a straight line between these scores, and are level outside them."
