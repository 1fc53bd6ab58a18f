"""The course platforms: their downloads, their gradebooks, and how feedback goes back."""

import contextlib
import html
import json
import os
import re
import statistics
import unicodedata
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import PurePath

import msgspec

from railgym.arena.classroom.choice import File, Folder, text_of, words_in
from railgym.arena.classroom.report import MarkingResults, Student, label, verdict_lines
from railgym.arena.reports.report import as_cell
from railgym.utils import brief, error_context, files
from railgym.utils.files import MEGABYTE, from_plain


@dataclass
class Upload:
    """A file or a folder of one student's, as it lies in the download."""

    student: str
    path: PurePath
    original: str  # the name that the student gave it. It is "" for a folder whose files have their own names
    id: str | None = None
    platform: str | None = None
    attempt: str = ""  # a later one is greater
    handed_in: datetime | None = None
    late: bool | None = None
    reply_to: str | None = None  # the name of its feedback in the zip that the platform takes
    is_work: bool = True  # else the platform made it, such as a receipt
    other_ids: tuple[str, ...] = ()  # what else `id` could be, where the name of the file has several readings


class Platform(ABC):
    name: str
    telling_name: re.Pattern[str]  # of an item that only its download has
    marks_columns: re.Pattern[str] | None = None  # the headings in its gradebook that can take marks

    def recognises(self, names: Sequence[str]) -> bool:
        """Whether a folder with items of these names is its download."""
        return any(map(self.telling_name.fullmatch, names))

    @abstractmethod
    def uploads(self, folder: Folder, path: PurePath) -> Iterator[Upload]:
        """What the items of such a folder, which lies at `path`, are to its students."""

    def id_column(self, headings: Sequence[str]) -> int | None:
        """Where a row of its gradebook has the student's id. None if these are not the headings."""
        return None

    def id_in(self, cell: str) -> str:
        """Empty for a row that is no student's."""
        return cell

    def most_points(self, rows: Sequence[Sequence[str]], column: int) -> str:
        """What the gradebook says that a column is out of, if it does. The first row has the headings."""
        return ""


_SENDER = re.compile(r"[^:\n]+: *(?P<student>.+) \((?P<id>[^()\n]+)\)")  # a receipt's first line


class Blackboard(Platform):
    name, marks_columns = "Blackboard", re.compile(r".*\|\d+")
    telling_name = re.compile(r"(?P<start>.+?_.+?)_attempt_(?P<time>\d{4}(?:-\d\d){5})(?:\.txt|_(?P<original>.+))")

    def uploads(self, folder: Folder, path: PurePath) -> Iterator[Upload]:
        """Both a title and a username may hold underscores, so the receipt is asked first."""
        names = list(filter(None, map(self.telling_name.fullmatch, folder)))
        title = os.path.commonprefix([found["start"].split("_")[:-1] for found in names])  # noqa: RUF071 - of words
        for found in names:
            student = username = found["start"].split("_", max(len(title), 1))[-1]
            sender = _SENDER.match(text_of(folder.get(f"{found['start']}_attempt_{found['time']}.txt")))
            if sender and found["start"].endswith(f"_{sender['id']}"):
                student, username = sender["student"], sender["id"]
            upload = Upload(student, path / found[0], found["original"] or found[0], username, self.name, found["time"])
            upload.is_work = bool(found["original"])
            with contextlib.suppress(ValueError):
                upload.handed_in = datetime.strptime(found["time"], "%Y-%m-%d-%H-%M-%S").astimezone()
            yield upload

    def id_column(self, headings: Sequence[str]) -> int | None:
        return headings.index("Username") if "Username" in headings else None

    def most_points(self, rows: Sequence[Sequence[str]], column: int) -> str:
        found = re.search(r"Total Pts: ([\d.,]+)", rows[0][column])
        return found[1] if found else ""


_CANVAS_SENDER = re.compile(r"(?:(?P<student>(?:\w|[^ -~])*?)_)??(?P<late>LATE_)?(?P<id>anon_[^_]+|(?<=_)\d+)")
_CANVAS_FILE = re.compile(r"_(?=(?P<number>\d+)_(?P<original>.+)|(?:text|link)\.html$)")
_HANDED_IN_AGAIN = re.compile(r"-([1-7]|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})(?=(\.\w*)*$)")
_HANDED_IN = (".py", ".zip", ".ipynb", ".html")


def _readings(name: str) -> list[dict[str, str]]:
    """A group's name may end in a number, and that of a file may start with one."""
    name = unicodedata.normalize("NFC", name)
    cuts = ((_CANVAS_SENDER.fullmatch(name[: file.start()]), file) for file in _CANVAS_FILE.finditer(name))
    return [sender.groupdict("") | file.groupdict("") for sender, file in cuts if sender]


class Canvas(Platform):
    name, marks_columns = "Canvas", re.compile(r".* \(\d+\)")

    def recognises(self, names: Sequence[str]) -> bool:
        """Anyone may name a file in this way, so most of the work in the folder must have such a name."""
        work = [name for name in names if name.lower().endswith(_HANDED_IN)]
        return 2 * sum(bool(_readings(name)) for name in work) > len(work)

    def uploads(self, folder: Folder, path: PurePath) -> Iterator[Upload]:
        """Canvas counts its files through, so the best reading has a file's number that is like the others'."""
        names = {name: found for name in folder if isinstance(folder[name], File) and (found := _readings(name))}
        numbers = [[int(reading["number"] or 0) + 1 for reading in found] for found in names.values()]
        certain = [found[0] for found in numbers if len(found) == 1 and found[0] > 1]
        usual = statistics.median_low(certain or map(max, numbers or [[1]]))
        uploads = []
        for (name, readings), choices in zip(names.items(), numbers):
            best = readings[choices.index(min(choices, key=lambda number: max(number / usual, usual / number)))]
            ids = tuple(reading["id"] for reading in readings if reading["id"] != best["id"])
            original = best["original"] or name.rpartition("_")[2]
            upload = Upload(best["student"] or best["id"], path / name, original, best["id"], self.name, other_ids=ids)
            start = unicodedata.normalize("NFC", name).removesuffix(readings[-1]["original"])  # with every number
            upload.late, upload.reply_to = bool(best["late"]), f"{start}feedback.txt" if best["number"] else None
            uploads.append(upload)
        for upload in uploads:  # a file that is handed in again is named like helper-1.py, and its script does not know
            first_name = _HANDED_IN_AGAIN.sub("", upload.original)
            beside = {other.original: folder[other.path.name] for other in uploads if other.id == upload.id}
            is_named = (upload.original in words_in(file) for name, file in beside.items() if name.endswith(".py"))
            is_kept = first_name in beside or any(is_named)
            if is_kept or not first_name.lower().endswith((".py", ".zip")):
                yield upload
            if not is_kept:
                yield replace(upload, original=first_name)

    def id_column(self, headings: Sequence[str]) -> int | None:
        return headings.index("ID") if "ID" in headings else None

    def most_points(self, rows: Sequence[Sequence[str]], column: int) -> str:
        return next(("".join(row[column : column + 1]) for row in rows if row[:1] == ["Points Possible"]), "")


METADATA = "submission_metadata.yml"


class _Sender(msgspec.Struct, rename=lambda name: f":{name}"):
    name: str = ""
    sid: str = ""
    email: str = ""


class _Submission(msgspec.Struct, rename=lambda name: f":{name}"):
    submitters: list[_Sender] = []
    created_at: str = ""


class Gradescope(Platform):
    name, telling_name = "Gradescope", re.compile(re.escape(METADATA))

    def uploads(self, folder: Folder, path: PurePath) -> Iterator[Upload]:
        """A key of the metadata names a folder or a file. Each member of a group gets the group's work."""
        for key, submission in _read(folder[METADATA]).items():
            name = next((name for name in folder if PurePath(key).name in (name, PurePath(name).stem)), key)
            original = name if isinstance(folder.get(name), File) else ""
            for sender in submission.submitters:
                id_ = sender.sid or sender.email or None
                upload = Upload(sender.name or key, path / name, original, id_, self.name, submission.created_at)
                with contextlib.suppress(ValueError):
                    upload.handed_in = datetime.fromisoformat(submission.created_at).astimezone()
                yield upload


def _read(metadata: File) -> dict[str, _Submission]:
    import yaml

    # Ruby may end the document after an entry, and then carry on.
    text = re.sub(r"(?m)^(\.\.\.|---)\s*$", "", text_of(metadata, 256 * MEGABYTE))
    with error_context(METADATA):
        try:
            # This loader makes only text, lists and mappings. So an id keeps its leading zeros.
            return from_plain(yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)), dict[str, _Submission])
        except yaml.YAMLError as error:
            raise ValueError(f"not valid YAML: {str(error)[:200]}") from None


class Moodle(Platform):
    name, marks_columns = "Moodle", re.compile("Grade")
    telling_name = re.compile(r"(?P<student>.+?)_(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<original>.*)", re.DOTALL)

    def uploads(self, folder: Folder, path: PurePath) -> Iterator[Upload]:
        for found in filter(None, map(self.telling_name.fullmatch, folder)):
            # Moodle's import takes the id from between the first two underscores.
            reply_to = f"{found['student'].replace('_', ' ')}_{found['id']}_assignsubmission_file/feedback.txt"
            original = found["original"] or (found[0] if isinstance(folder[found[0]], File) else "")
            yield Upload(found["student"], path / found[0], original, found["id"], self.name, reply_to=reply_to)

    def id_column(self, headings: Sequence[str]) -> int | None:
        """The headings are in the site's language, but the worksheet always starts with the identifier."""
        if "Identifier" in headings:
            return headings.index("Identifier")
        return 0 if sum(map(bool, headings)) > 3 else None

    def id_in(self, cell: str) -> str:
        found = re.fullmatch(r"\D+(\d+)", cell)  # such as "Participant 4821"
        return found[1] if found else ""

    def most_points(self, rows: Sequence[Sequence[str]], column: int) -> str:
        has_it = len(rows) > 1 and "".join(rows[0][column + 1 : column + 2]).lower() == "maximum grade"
        return "".join(rows[1][column + 1 : column + 2]) if has_it else ""


# Canvas comes last, since its names are the least telling.
PLATFORMS: dict[str, Platform] = {one.name: one for one in (Gradescope(), Moodle(), Blackboard(), Canvas())}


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
