"""Fills a platform's gradebook, in which every other byte stays as it was."""

import html
import json
import re
from collections import Counter
from collections.abc import Sequence

from railgym.arena.classroom.platforms import PLATFORMS, Platform
from railgym.arena.classroom.records import MarkingResults
from railgym.arena.classroom.report import label, verdict_lines
from railgym.arena.reports.report import as_cell
from railgym.utils import files
from railgym.utils.text import printable
from railgym.utils.validation import brief, error_context

MAX_BYTES = 64 * files.MEGABYTE
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Sheet:
    """The csv module would write the quotes in its own way, so this keeps where each cell's text lies."""

    def __init__(self, path: files.PathLike) -> None:
        data = files.read_bytes(path, MAX_BYTES)
        if data.startswith(_WORKBOOKS):
            raise ValueError(
                "it was saved as a workbook, as Excel does; use the platform's own export, or save it as CSV"
            )
        self._encoding: str = json.detect_encoding(data)
        try:
            self._text = data.decode(self._encoding)
        except UnicodeDecodeError:  # as Excel saves it. Latin-1 gives every byte back
            self._encoding, self._text = "latin-1", data.decode("latin-1")
        unquoted = re.sub(r'"[^"]*"', "", self._text[:100_000])
        self.separator = max(",;\t", key=unquoted.count)
        if ";" in (first := unquoted.partition("\n")[0]) and "," not in first:  # its numbers have commas too
            self.separator = ";"
        cell = re.compile(rf'("(?:[^"]|"")*+"|[^{self.separator}\r\n]*)({self.separator}|\r\n?|\n|\Z)')
        self.rows: list[list[str]] = [[]]
        self._spans: list[list[tuple[int, int]]] = [[]]
        self._new: dict[tuple[int, int], str] = {}
        for found in cell.finditer(self._text):
            text = found[1]
            self.rows[-1].append((text[1:-1].replace('""', '"') if re.fullmatch('".*"', text, re.S) else text).strip())
            self._spans[-1].append(found.span(1))
            if found[2] != self.separator:
                self.rows.append([])
                self._spans.append([])

    def replace(self, row: int, column: int, text: str) -> None:
        """A row that stops short of this column is filled up with empty cells."""
        self._new[row, column] = text

    def as_bytes(self) -> bytes:
        parts, done, widths = [], 0, [len(spans) for spans in self._spans]
        for (row, column), text in sorted(self._new.items()):
            start, end = self._spans[row][column] if column < len(self._spans[row]) else [self._spans[row][-1][1]] * 2
            if (start < end and self._text[start] == '"') or re.search(rf'[{self.separator}"\r\n]', text):
                text = '"' + text.replace('"', '""') + '"'
            parts += [self._text[done:start], self.separator * (column + 1 - widths[row]), text]
            done, widths[row] = end, max(widths[row], column + 1)
        return "".join([*parts, self._text[done:]]).encode(self._encoding, "xmlcharrefreplace")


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
                sheet.replace(row, self.feedback_column, as_cell(html.escape(" ".join(lines), quote=False)))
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
