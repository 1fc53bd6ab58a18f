"""Fills one column of a platform's own export. Students are matched by their ids, and never by their names."""

import html
import re
from collections import Counter
from collections.abc import Sequence

from railgym.arena.classroom.platforms import PLATFORMS
from railgym.arena.classroom.platforms.base import Platform
from railgym.arena.classroom.records import MarkingResults
from railgym.arena.classroom.report import label, verdict_lines
from railgym.arena.classroom.sheet import Sheet
from railgym.arena.reports.csv import as_text
from railgym.utils import files
from railgym.utils.text import printable
from railgym.utils.validation import brief, error_context

_EXCEL = "as Excel does to numbers; use the platform's own export"


class Gradebook:
    """Making one checks all that can be checked before the games. `students` are their platforms and ids."""

    def __init__(
        self,
        export: files.PathLike,
        students: Sequence[tuple[str | None, str | None]],
        column: str | None = None,
        feedback_column: str | None = None,
    ) -> None:
        self.platform = _platform_of(students)
        with error_context(export):
            self.sheet = Sheet(export)
            self._top, self._id_column = self._find_headings()
            self.column = self._find_column(column)
            self.feedback_column = None if feedback_column is None else self._find_column(feedback_column)
            if self.feedback_column == self.column:
                raise ValueError("the marks and the feedback need different columns")
            self._rows = self._find_rows({own for platform, own in students if platform and own})

    @property
    def _headings(self) -> list[str]:
        return self.sheet.rows[self._top]

    def _find_headings(self) -> tuple[int, int]:
        for number, row in enumerate(self.sheet.rows[:20]):
            if (column := self.platform.id_column(row)) is not None:
                return number, column
        raise ValueError(f"it lacks the column of ids that an export from {self.platform.name} has")

    def _find_column(self, wanted: str | None) -> int:
        assert self.platform.marks_columns is not None
        headings = self._headings
        usual = [heading for heading in headings if self.platform.marks_columns.fullmatch(heading)]
        fitting = usual
        if wanted is not None:  # a whole heading, or the title before a platform's own number
            titled = [heading for heading in usual if re.sub(r" ?(\[.*\] ?)?(\|\d+|\(\d+\))$", "", heading) == wanted]
            fitting = [heading for heading in headings if heading == wanted] or titled
        if len(fitting) != 1:
            problem = (
                "it is not clear which column takes the marks"
                if wanted is None
                else f"no one column is {brief(wanted)}"
            )
            choices = ", ".join(map(repr, usual if wanted is None and usual else headings))
            raise ValueError(f"{problem}; name one of {choices} with --column (column=)")
        if headings.index(fitting[0]) == self._id_column:
            raise ValueError(f"{brief(wanted)} is the column of the ids")
        return headings.index(fitting[0])

    def _find_rows(self, handed_in: set[str]) -> dict[str, int]:
        """The row of each id."""
        cells = {
            number: "".join(row[self._id_column : self._id_column + 1]) for number, row in enumerate(self.sheet.rows)
        }
        ids = {number: self.platform.id_in(cell) for number, cell in cells.items() if number > self._top}
        counts = Counter(filter(None, ids.values()))
        without_zeros = {own.lstrip("0") for own in handed_in - counts.keys() if own.startswith("0")} - handed_in
        for own, count in counts.items():
            if re.fullmatch(r"\d([.,]\d+)?E\+\d+|\d+[.,]0+", own) or own in without_zeros:
                raise ValueError(f"the id {own} has been reformatted, {_EXCEL}")
            if count > 1:
                raise ValueError(f"the id {brief(own)} is in {count} rows")
        if handed_in.isdisjoint(counts):
            hint = ". An anonymous download has other ids" if any(own.startswith("anon_") for own in handed_in) else ""
            raise ValueError(
                f"none of its ids is in the download; is it {self.platform.name}'s export for this class?{hint}"
            )
        return {own: number for number, own in ids.items() if own}

    def save(self, results: MarkingResults, path: files.PathLike) -> list[str]:
        """Returns what the teacher should know."""
        sheet, rows, filled = self.sheet, dict(self._rows), 0
        absent, unmarked, replaced = [], [], []
        for student in results.students:
            row = rows.pop(student.id, None) if student.platform and student.id else None
            if row is None:
                absent.append(label(student))
                continue
            if self.feedback_column is not None:
                lines = [
                    *verdict_lines(results, student),
                    *([student.cause] if student.forfeits and student.cause else []),
                ]
                sheet.replace(row, self.feedback_column, as_text(html.escape(" ".join(lines), quote=False)))
            if student.points is None:
                unmarked.append(label(student))
                continue
            before = "".join(sheet.rows[row][self.column : self.column + 1])
            if _number(before) not in (None, student.points):
                replaced.append(f"{label(student)} had {before}")
            points = f"{student.points:.2f}"
            sheet.replace(row, self.column, points.replace(".", ",") if sheet.separator == ";" else points)
            filled += 1
        with files.atomic_write(path) as file:
            file.write(sheet.as_bytes())
        lists = {
            "Only in the download, so without a row": absent,
            "Only in the gradebook, so left as they were": [self._describe_row(own, row) for own, row in rows.items()],
            "Without a mark, so left as they were": unmarked,
            "Earlier marks were replaced": replaced,
        }
        notes = [f"{filled:,} marks were written into the column {self._headings[self.column]!r}."]
        notes += [f"{heading}: {'; '.join(names)}." for heading, names in lists.items() if names]
        most = _number(self.platform.most_points(sheet.rows[self._top :], self.column))
        if most not in (None, results.points):
            notes.append(f"The gradebook has that column out of {most:g}, but the marks are out of {results.points:g}.")
        if sheet.separator == ";":
            notes.append(
                "The file has semicolons, as Excel writes them in some countries. The upload must expect those."
            )
        return list(map(printable, notes))

    def _describe_row(self, own_id: str, row: int) -> str:
        name = next((cell for column, cell in enumerate(self.sheet.rows[row]) if column != self._id_column), "")
        return f"{name} ({own_id})"


def _number(text: str) -> float | None:
    return float(text.replace(",", ".")) if re.fullmatch(r"\d+([.,]\d+)?", text) else None


def _platform_of(students: Sequence[tuple[str | None, str | None]]) -> Platform:
    names = sorted({platform for platform, _ in students if platform and platform in PLATFORMS})
    if len(names) != 1 or PLATFORMS[names[0]].marks_columns is None:
        found = " and ".join(names) or "plain files, which have no ids"
        raise ValueError(f"a gradebook needs a download from one of Moodle, Canvas and Blackboard, not from {found}")
    return PLATFORMS[names[0]]
