"""The results of marking with their scale, and their report, their sheet and the letter to each student."""

import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from railgym.arena.classroom.choice import is_searched
from railgym.arena.execution.entrant import Feedback
from railgym.arena.reports.report import Part, Report, Section, Table, interval, mention
from railgym.arena.tournament.report import GameResults, Mark, Skipped, feedback_lines
from railgym.utils import brief, check_float, files, printable
from railgym.utils.files import Count, Real


class Outcome(files.Struct):
    """Of one submission's games. It depends on nothing but the submission and the teacher's settings."""

    mark: Mark
    feedback: Feedback
    doubts: list[str]


class Student(files.Struct, kw_only=True):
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


class Anchor(files.Struct):
    """A point of the scale: this score gets this part of the points."""

    name: str
    score: Real
    part: Real


class MarkingResults(GameResults, kw_only=True):
    against: str
    games: Count  # of each student
    move_seconds: Real
    memory_gb: Real
    points: Real | None
    scale: list[Anchor]
    students: list[Student]
    skipped: list[Skipped]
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


class Letter(NamedTuple):
    name: str
    text: str  # for that student alone
    reply_to: str | None  # its name in the platform's zip


def write_letter(name: str, lines: Sequence[str], reply_to: str | None = None) -> Letter:
    return Letter(name, "\n".join(map(printable, [f"Feedback for {name}", "", *lines])).rstrip() + "\n", reply_to)


def save_letters(letters: Sequence[Letter], path: files.PathLike) -> None:
    names = _file_names(letters)
    if Path(path).suffix.lower() != ".zip" or Path(path).is_dir():
        for name, letter in zip(names, letters):
            files.write_text(Path(path, name), letter.text)
        return
    has_platform = any(letter.reply_to for letter in letters)
    with files.atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, letter in zip(names, letters):
            if letter.reply_to or not has_platform:
                member = PureWindowsPath(letter.reply_to or name)
                if member.anchor or ".." in member.parts:
                    raise ValueError(f"the feedback for {letter.name} would lie outside the zip")
                archive.writestr(member.as_posix(), letter.text.encode("utf-8", "backslashreplace"))


def _file_names(letters: Sequence[Letter]) -> list[str]:
    """They are safe on every system, and differ in more than letter case."""
    names: dict[str, str] = {}
    for letter in letters:
        safe = re.sub(r'[<>:"/\\|?*]', "_", printable(letter.name)).encode()[:150].decode(errors="ignore")
        choices = (f"feedback-{safe}{f'-{count}' if count > 1 else ''}.txt" for count in range(1, len(names) + 2))
        name = next(name for name in choices if name.casefold() not in names)
        names[name.casefold()] = name
    return list(names.values())


_LATE = {True: "yes", False: "no", None: ""}


def report(results: MarkingResults) -> Report:
    played = [student for student in results.students if student.has_played]
    scores = sorted((student.score or 0.0 for student in played), reverse=True)
    unplayed = [student for student in results.students if not student.has_played]
    causes = [[name, str(student.cause)] for student in unplayed for name in _people(student)]
    unmarked, zeros = ([], causes) if results.zero_unplayed else (causes, [])
    unmarked += [[name, cause] for cause, names in results.unfilled.items() for name in names]
    strays = [[item.name, item.reason] for item in results.skipped if is_searched(Path(item.name).name)]
    doubts = [[label(student), doubt] for student in results.students for doubt in student.doubts]
    faults = [[label(student), student.cause] for student in played if student.cause]
    without = Table("Without a mark", ["student or item", "cause"], unmarked + strays)
    parts: list[Part] = [
        Section("", [without, Table("Given 0, since no game was finished", ["student", "cause"], zeros)]),
        Table("For you to look at", ["student", "doubt"], doubts),
        _marks(results),
        Table("Faults", ["student", "first fault"], faults),
    ]
    title = f"{results.rules}: {results.games:,} games each against {results.against}, seed {results.seed}"
    answer = _answer(results, scores, unmarked, strays, zeros, doubts)
    return Report(title, answer, parts, results.gradebook_notes + results.notes, _rows(results, scores))


def label(student: Student) -> str:
    return f"{student.name} ({student.id})" if student.id and student.id != student.name else student.name


def _people(student: Student) -> list[str]:
    return [f"{name} ({id_})" for id_, name in (student.members or {}).items()] or [label(student)]


def _answer(results: MarkingResults, scores: list[float], *tables: list[list[str]]) -> list[str]:
    unmarked, strays, zeros, doubted = ([*dict.fromkeys(name for name, _ in rows)] for rows in tables)
    counts = {
        f"{len(unmarked):,} {'student gets' if len(unmarked) == 1 else 'students get'} no mark.": unmarked,
        f"Skipped items that may be somebody's work: {len(strays):,}.": strays,
        f"{len(zeros):,} got 0 for work that finished no game.": zeros,
        f"Look at {len(doubted):,} of the {len(results.students):,} marks before you upload them.": doubted,
    }
    headline = " ".join(sentence for sentence, names in counts.items() if names)
    middle = f", with a median score of {median(scores):.3f}" if scores else ""
    faulty = sum(bool(student.forfeits) for student in results.students)
    summary = f"Marked: {len(scores):,} of {len(results.students):,}{middle}. With a fault: {faulty:,}."
    if not headline:
        return ["Every student has a mark, and none is in doubt.", summary]
    if not results.zero_unplayed and len(scores) < len(results.students):
        summary += " Once you have looked, --zero-unplayed gives 0 to the work that finished no game."
    waiting = list(dict.fromkeys(unmarked + strays + zeros + doubted))
    return [headline, f"Without a mark, or in doubt: {mention(waiting, 4)}.", summary]


def _marks(results: MarkingResults) -> Table:
    rows = []
    for student in results.students:
        figures = ["-", "-"] if student.score is None else [f"{student.score:.3f}", interval(student)]
        points = ["-" if student.points is None else f"{student.points:g}"] if results.points else []
        rows.append([label(student), *points, *figures, student.forfeits, _LATE[student.late], student.file or "-"])
    header = ["student", *(["points"] if results.points else []), "score", "95% interval", "forfeits", "late", "file"]
    return Table("Marks", header, rows, 1)


def _rows(results: MarkingResults, scores: list[float]) -> Iterator[dict[str, Any]]:
    """The marks sheet: a row for each student, and then for each skipped item."""
    for student in results.students:
        rank = 1 + scores.index(student.score or 0.0) if student.has_played else None
        row: dict[str, Any] = {"student": student.name, "rank": rank}
        figures = {"score": student.score, "low": student.low, "high": student.high}
        row |= {name: None if value is None else round(value, 3) for name, value in figures.items()}
        row |= {"forfeits": student.forfeits, "cause": student.cause, "file": student.file}
        row |= {"doubt": "; ".join(student.doubts), "id": student.id, "points": student.points}
        yield row | {"late": _LATE[student.late], "attempt": student.attempt, "files": ", ".join(student.files)}
    for item in results.skipped:
        yield {"student": item.name, "cause": f"skipped: {item.reason}"}


def verdict_lines(results: MarkingResults, student: Student) -> list[str]:
    """It names no classmate, so it leaves the doubts to the teacher's sheet."""
    if not student.has_played:
        verdict = "It gets 0." if results.zero_unplayed else "It has no mark yet."
        return [f"It finished no game: {student.cause}" if student.games else f"It was {student.cause}.", verdict]
    lines = [f"{student.file} played {student.games:,} games against {results.against}."]
    lines.append(f"It scored {student.score:.3f} ({interval(student)}), and forfeited {student.forfeits:,} games.")
    if results.points and student.points is not None:
        lines.append(f"That gives {student.points:g} of {results.points:g} points.")
        lines.append(describe_scale(results.scale, results.points))
    return lines


def letters(results: MarkingResults) -> list[Letter]:
    written = []
    for student in results.students:
        lines = [*verdict_lines(results, student), "", *feedback_lines(student.name, student.feedback)]
        if not student.members:
            written.append(write_letter(label(student), lines, student.reply_to if student.members is None else None))
        for id_, name in (student.members or {}).items():  # Moodle's import knows only participants
            folder = re.sub(r"[_:/\\]", " ", name)
            written.append(write_letter(f"{name} ({id_})", lines, f"{folder}_{id_}_assignsubmission_file/feedback.txt"))
    return written + [write_letter(item.name, [f"It was skipped: {item.reason}."]) for item in results.skipped]
