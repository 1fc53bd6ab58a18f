"""The course platforms: their downloads, their gradebooks, and how feedback goes back."""

import contextlib
import os
import re
import statistics
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import PurePath

import msgspec

from railgym.arena.classroom.choice import File, Folder, text_of, words_in
from railgym.utils.files import MEGABYTE, from_plain
from railgym.utils.validation import error_context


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
