"""The results of marking. The fields are the keys of its JSON file, in their order."""

from typing import Any

from railgym.arena.execution.feedback import Feedback
from railgym.arena.tournament.records import Mark, Skipped
from railgym.utils.records import Count, Real, Struct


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
