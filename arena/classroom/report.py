"""The results of marking as a sheet, as text, and as a letter to each student."""

from statistics import median
from typing import Any

from railgym.arena.classroom.letters import Letter, write_letter
from railgym.arena.classroom.records import MarkingResults, Student
from railgym.arena.classroom.scale import describe_scale
from railgym.arena.reports.csv import csv_report
from railgym.arena.reports.tables import ReportTable, interval, text_report
from railgym.arena.tournament.report import feedback_lines

OPEN_POINTS = "For you to look at"
_LATE = {True: "yes", False: "no", None: ""}


def title(results: MarkingResults) -> str:
    return f"{results.rules}: {results.games:,} games each against {results.against}, seed {results.seed}"


def label(student: Student) -> str:
    return f"{student.name} ({student.id})" if student.id and student.id != student.name else student.name


def to_look_at(results: MarkingResults) -> list[Student]:
    return [own for own in results.students if own.score is None or own.doubts]


def summary(results: MarkingResults) -> str:
    students = results.students
    scores = [own.score for own in students if own.score is not None]
    middle = f", with a median score of {median(scores):.3f}" if scores else ""
    waiting = len(to_look_at(results))
    faulty = sum(bool(own.forfeits) for own in students)
    marked = f"Marked: {len(scores):,} of {len(students):,}{middle}."
    return f"{marked} With a fault: {faulty:,}. For you to look at: {waiting:,}."


def tables(results: MarkingResults) -> list[ReportTable]:
    marks, open_points = [], []
    for own in results.students:
        figures = ["-", "-"] if own.score is None else [f"{own.score:.3f}", interval(own)]
        points = ["-" if own.points is None else f"{own.points:g}"] if results.points else []
        marks.append([label(own), own.file or "-", *points, *figures, own.forfeits, _LATE[own.late]])
        open_points += [[label(own), text] for text in [*own.doubts, *([own.cause] if own.score is None else [])]]
    header = ["student", "file", *(["points"] if results.points else []), "score", "95% interval", "forfeits", "late"]
    faults = [[label(own), own.cause] for own in results.students if own.score is not None and own.cause]
    found = [
        ReportTable("Marks", header, marks),
        ReportTable(OPEN_POINTS, ["student", "doubt"], open_points),
        ReportTable("Faults", ["student", "first fault"], faults),
        ReportTable("Skipped", ["item", "reason"], [[own.name, own.reason] for own in results.skipped]),
    ]
    return [found[0], *(table for table in found[1:] if table.rows)]


def as_text(results: MarkingResults) -> str:
    return text_report(title(results), tables(results), [summary(results), *results.notes])


def as_csv(results: MarkingResults) -> str:
    """A row for each student, and then for each skipped item."""
    scores = sorted((own.score for own in results.students if own.score is not None), reverse=True)
    rows: list[dict[str, Any]] = []
    for own in results.students:
        row: dict[str, Any] = {"student": own.name, "rank": None if own.score is None else 1 + scores.index(own.score)}
        figures = {"score": own.score, "low": own.low, "high": own.high}
        row |= {name: None if value is None else round(value, 3) for name, value in figures.items()}
        row |= {"forfeits": own.forfeits, "cause": own.cause, "file": own.file, "doubt": "; ".join(own.doubts)}
        row |= {"id": own.id, "points": own.points, "late": _LATE[own.late], "attempt": own.attempt}
        rows.append(row | {"files": ", ".join(own.files)})
    return csv_report(rows + [{"student": item.name, "cause": f"skipped: {item.reason}"} for item in results.skipped])


def verdict_lines(results: MarkingResults, student: Student) -> list[str]:
    """It names no classmate, so it leaves the doubts to the teacher's sheet."""
    if student.score is None:
        return [f"It was {student.cause}."]
    played = f"{student.file} played" if student.file else "It could not be read, and so lost"
    lines = [f"{played} {student.games:,} games against {results.against}."]
    lines.append(f"It scored {student.score:.3f} ({interval(student)}), and forfeited {student.forfeits:,} games.")
    if results.points and student.points is not None:
        lines += [
            f"That gives {student.points:g} of {results.points:g} points.",
            describe_scale(results.scale, results.points),
        ]
    return lines


def letters(results: MarkingResults) -> list[Letter]:
    written = [
        write_letter(label(own), [*verdict_lines(results, own), "", *feedback_lines(own)], own.reply_to)
        for own in results.students
    ]
    return written + [write_letter(item.name, [f"It was skipped: {item.reason}."]) for item in results.skipped]
