"""The results of marking, and the scale from a score to its points. The fields are the keys of the JSON file."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from railgym.arena.execution.entrant import Feedback
from railgym.arena.tournament.report import GameResults, Mark, Skipped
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
    other_ids: tuple[str, ...] = ()  # what else the id could be
    platform: str | None
    late: bool | None  # None if the download does not tell
    attempt: str | None
    files: list[str]
    file: str | None  # that played
    games: Count
    score: Real | None  # None if it finished no game
    low: Real | None
    high: Real | None
    forfeits: Count
    points: Real | None
    cause: str | None  # its first fault, or why nothing played
    doubts: list[str]
    feedback: Feedback
    reply_to: str | None  # the name of its feedback in the platform's zip
    members: dict[str, str] | None = None  # by id, the people of a Moodle group; empty if it is unclear whose it is

    @property
    def has_played(self) -> bool:
        return self.forfeits < self.games


class Anchor(Struct):
    """A point of the scale: this score gets this part of the points."""

    name: str
    score: Real
    part: Real


class MarkingResults(GameResults, kw_only=True):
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
    zero_unplayed: bool = False
    unfilled: dict[str, list[str]] = {}  # noqa: RUF012 - for each cause, whose cells stay as they were
    gradebook_notes: list[str] = []  # noqa: RUF012 - msgspec copies an empty default

    def __post_init__(self) -> None:
        """Work that finished no game has no mark, or 0 at the teacher's word, whatever a stored file says."""
        for student in self.students:
            if not student.has_played:
                student.score = 0.0 if self.zero_unplayed else None
                student.points = student.score if self.points else None
                student.low = student.high = None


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
            both = " and ".join(f"{end.name} scores {end.score:.3f} for {end.part:g}" for end in (lower, higher))
            raise ValueError(f"a higher score must get more of the points, but {both}; set another scale")
    return anchors


def points_for(score: float, scale: Sequence[Anchor], points: float) -> float:
    part = np.interp(score, [anchor.score for anchor in scale], [anchor.part for anchor in scale])
    return round(points * float(part), 2)


def describe_scale(scale: Sequence[Anchor], points: float) -> str:
    anchors = ", ".join(f"{anchor.part * points:g} for {anchor.score:.3f} ({anchor.name})" for anchor in scale)
    return f"The points are {anchors}. They rise in a straight line between these scores, and are level outside them."
