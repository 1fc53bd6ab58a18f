"""Fills a platform's gradebook, in which every other byte stays as it was."""

import html
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from railgym.arena.classroom.platforms import PLATFORMS, Platform, Upload
from railgym.arena.classroom.report import MarkingResults, Student, label, verdict_lines
from railgym.arena.reports.report import as_cell
from railgym.utils import files
from railgym.utils.validation import brief, error_context

Work = Student | Upload  # after the games, or before them
MAX_BYTES = 64 * files.MEGABYTE
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Sheet:
    """The csv module would write the quotes in its own way, so this keeps where each cell's text lies."""

    def __init__(self, path: files.PathLike) -> None:
        data = files.read_bytes(path, MAX_BYTES)
        if data.startswith(_WORKBOOKS):
            raise ValueError("it was saved as a workbook; use the platform's own export, or save it as CSV")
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

    def cell(self, row: int, column: int) -> str:
        return "".join(self.rows[row][column : column + 1])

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


_NO_MARK_YET = ("", "-", "needs grading")
_NO = ("no", "nein", "non", "nee", "não", "nej", "nei", "nie", "ne", "ei", "nem", "hayır", "нет", "いいえ", "否")


class Gradebook:
    """Making one checks all that can be checked before the games, and finds the rows that could be each student's."""

    def __init__(
        self, export: files.PathLike, students: Sequence[Work], column: str | None, feedback_column: str | None
    ) -> None:
        self.platform = _platform_of(students)
        with error_context(export):
            self.sheet = Sheet(export)
            self._top, self._id_column = self._find_headings()
            self._headings = self.sheet.rows[self._top]
            self._columns = {heading.casefold(): number for number, heading in enumerate(self._headings)}
            self.column = self._find_column(column)
            self.feedback_column = None if feedback_column is None else self._find_column(feedback_column)
            if len({self._id_column, self.column, self.feedback_column}) < 3:
                raise ValueError("the ids, the marks and the feedback need different columns")
            self._ids = self._find_ids()
            self._is_moodle = self.platform.name == "Moodle"
            self._is_translated = self._is_moodle and "identifier" not in self._columns
            has_steps = all("\n" in self.sheet.cell(row, self.column + 1) for row in self._ids)
            if self._is_moodle and self._ids and ("scale" in self._columns or (self._is_translated and has_steps)):
                raise ValueError("the assignment is graded on a scale, which takes no points; set its type to Point")
            self._group_column = self._find_groups(students) if self._is_moodle else None
            self._rows = [self._rows_of(student, self._group_column) for student in students]
            if not any(self._rows):
                advice = f"it must be {self.platform.name}'s export for this class, and the download not anonymous"
                raise ValueError(f"none of its ids or groups is in the download; {advice}")

    def _find_headings(self) -> tuple[int, int]:
        for number, row in enumerate(self.sheet.rows[:20]):
            for spell in (str.title, str.upper):
                if (column := self.platform.id_column(list(map(spell, row)))) is not None:
                    return number, column
        raise ValueError(f"it lacks the column of ids that an export from {self.platform.name} has")

    def _find_column(self, wanted: str | None) -> int:
        headings, pattern = self._headings, self.platform.marks_columns
        fitting = usual = [heading for heading in headings if pattern and pattern.fullmatch(heading.title())]
        if wanted is not None:  # a whole heading, or the title before a platform's own number
            titles = {heading: re.sub(r" ?(\[.*\] ?)?(\|\d+|\(\d+\))$", "", heading).lower() for heading in usual}
            fitting = [heading for heading in headings if heading.lower() == wanted.lower()]
            fitting = fitting or [heading for heading in usual if titles[heading] == wanted.lower()]
        if len(fitting) != 1:
            problem = "the marks' column is not clear" if wanted is None else f"no one column is {brief(wanted)}"
            choices = ", ".join(map(repr, usual if wanted is None and usual else headings))
            raise ValueError(f"{problem}; name one of {choices} with --column (column=)")
        return headings.index(fitting[0])

    def _find_ids(self) -> dict[int, str]:
        """The id in each student's row."""
        rows = range(self._top + 1, len(self.sheet.rows))
        ids = {row: id_ for row in rows if (id_ := self.platform.id_in(self.sheet.cell(row, self._id_column)))}
        for id_ in ids.values():
            if re.fullmatch(r"\d([.,]\d+)?E\+\d+|\d+[.,]0+", id_):
                raise ValueError(f"the id {id_} has been reformatted, as Excel does; use the platform's own export")
        return ids

    def _find_groups(self, students: Sequence[Work]) -> int | None:
        """In another language, it is a column before the marks that fits more of the download than the ids do."""
        if not self._is_translated:
            return self._columns.get("group")
        columns = [None, *range(2, self.column)]
        return max(columns, key=lambda column: sum(bool(self._rows_of(student, column)) for student in students))

    def _rows_of(self, student: Work, group_column: int | None) -> list[int]:
        name = _as_folder(student.name if isinstance(student, Student) else student.student) or None
        if group_column is not None:  # the number in a folder's name is then no participant's
            return [row for row in self._ids if student.id and _as_folder(self.sheet.cell(row, group_column)) == name]
        rows = [row for row, id_ in self._ids.items() if student.platform and id_ in (student.id, *student.other_ids)]
        if self._is_translated:  # the number could be a group's, so the name must fit too. Blind marking has no names
            names = {row: (self.sheet.cell(row, 1), self.sheet.cell(row, 0).rstrip("0123456789")) for row in rows}
            return [row for row in rows if name in list(map(_as_folder, names[row]))]
        return rows

    def _why_uncertain(self, student: Student, rows: list[int]) -> str | None:
        if not rows:
            return "Only in the download, so without a row" if student.id else "Without an id, so without a row"
        owners = {row if self._group_column is None else self.sheet.cell(row, self._group_column) for row in rows}
        if len(owners) > 1 or any(list(self._ids.values()).count(self._ids[row]) > 1 for row in rows):
            return f"It is not certain which row to fill, among {', '.join(map(self._describe_row, rows))}"
        if sum(not set(rows).isdisjoint(others) for others in self._rows) > 1:
            return "Another submission could belong to the same row"
        return None

    def _why_kept(self, row: int) -> str | None:
        locks = [self.column + 2, self.column + 3] if self._is_translated else []
        locks += [self._columns["grade can be changed"]] if "grade can be changed" in self._columns else []
        if any(self.sheet.cell(row, column).lower() in _NO for column in locks):
            return "The row is locked"
        before = self.sheet.cell(row, self.column)
        is_a_mark = before.lower() in _NO_MARK_YET or _number(before) is not None
        return None if is_a_mark else f"The cell holds {brief(before)}"

    def fill(self, results: MarkingResults) -> None:
        """Put the marks into the sheet, and into `results` whose work is whose and which cells stay."""
        unfilled: dict[str, list[str]] = defaultdict(list)
        written, replaced = 0, []
        for student, rows in zip(results.students, self._rows):
            student.members = None
            if cause := self._why_uncertain(student, rows):
                unfilled[cause].append(label(student))
                student.members = {} if self._is_moodle else None
                continue
            if self._group_column is not None:
                student.members = {self._ids[row]: self._name_in(row) for row in rows}
            elif student.id and (settled := self._ids[rows[0]]) != student.id:
                student.id, student.other_ids = settled, (student.id, *student.other_ids)
            for row in rows:
                if cause := self._why_kept(row):
                    unfilled[cause].append(self._describe_row(row) if student.members else label(student))
                    continue
                if self.feedback_column is not None:
                    fault = [student.cause] if student.has_played and student.cause else []
                    text = html.escape(" ".join(verdict_lines(results, student) + fault), quote=False)
                    self.sheet.replace(row, self.feedback_column, as_cell(text))
                if student.points is not None:
                    written += 1
                    if _number(before := self.sheet.cell(row, self.column)) not in (None, student.points):
                        replaced.append(f"An earlier mark was replaced: {self._describe_row(row)} had {before}.")
                    self.sheet.replace(row, self.column, f"{student.points:.2f}")
        hint = " (Canvas itself passes a group's mark on to its members)" if self.platform.name == "Canvas" else ""
        for row in sorted(set(self._ids).difference(*self._rows)):
            unfilled[f"Only in the gradebook{hint}"].append(self._describe_row(row))
        notes = [f"{written:,} marks were written into the column {self._headings[self.column]!r}.", *replaced]
        most = _number(self.platform.most_points(self.sheet.rows[self._top :], self.column))
        if most not in (None, results.points):
            notes.append(f"The gradebook has that column out of {most:g}, but the marks are out of {results.points:g}.")
        results.unfilled, results.gradebook_notes = dict(unfilled), notes

    def _name_in(self, row: int) -> str:
        return self.sheet.cell(row, 1 if self._id_column == 0 else 0)

    def _describe_row(self, row: int) -> str:
        return f"{self._name_in(row)} ({self._ids[row]})"


def _as_folder(name: str) -> str:
    """Without the characters that Moodle drops or changes where it names a folder."""
    return re.sub(r"""amp;|[\s_&<>"`|':\\/*?,]""", "", unicodedata.normalize("NFC", name))


def _number(text: str) -> float | None:
    if re.fullmatch(r"-?\d+(,\d{3})*(\.\d+)?", text):
        return float(text.replace(",", ""))
    if re.fullmatch(r"-?\d+([.\s]\d{3})*,\d+", text):
        return float(re.sub(r"[.\s]", "", text).replace(",", "."))
    return None


def _platform_of(students: Sequence[Work]) -> Platform:
    names = sorted({student.platform for student in students if student.platform and student.platform in PLATFORMS})
    if len(names) != 1 or PLATFORMS[names[0]].marks_columns is None:
        found = " and ".join(names) or "plain files, which have no ids"
        raise ValueError(f"a gradebook needs a download from one of Moodle, Canvas and Blackboard, not from {found}")
    return PLATFORMS[names[0]]
