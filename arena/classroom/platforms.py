"""The course platforms: their downloads, their gradebooks, and how feedback goes back."""

import contextlib
import glob
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import takewhile
from pathlib import Path

import msgspec

from railgym.utils import files
from railgym.utils.files import from_plain
from railgym.utils.validation import error_context


@dataclass
class Upload:
    """A file or a folder of one student's, as it lies in the download."""

    student: str
    path: Path
    original: str  # the name that the student gave it. It is "" for a folder whose files have their own names
    id: str | None = None
    platform: str | None = None
    attempt: str = ""  # a later one is greater
    handed_in: datetime | None = None
    late: bool | None = None
    reply_to: str | None = None  # the name of its feedback in the zip that the platform takes
    is_work: bool = True  # else the platform made it, such as a receipt
    other_ids: tuple[str, ...] = ()  # what else `id` could be, where the name of the file has several readings
    doubts: list[str] = field(default_factory=list)


class Platform(ABC):
    name: str
    marks_columns: re.Pattern[str] | None = None  # the headings in its gradebook that can take marks

    @abstractmethod
    def recognises(self, names: Sequence[str]) -> bool:
        """Whether a folder with items of these names is its download."""

    @abstractmethod
    def uploads(self, item: Path) -> list[Upload]:
        """What an item of such a folder is to its students. Empty if it is not the platform's."""

    def id_column(self, headings: Sequence[str]) -> int | None:
        """Where a row of its gradebook has the student's id. None if these are not the headings."""
        return None

    def id_in(self, cell: str) -> str:
        """Empty for a row that is no student's."""
        return cell

    def most_points(self, rows: Sequence[Sequence[str]], column: int) -> str:
        """What the gradebook says that a column is out of, if it does. The first row has the headings."""
        return ""


_BLACKBOARD_NAME = re.compile(r"(?P<start>.+?_.+?)_attempt_(?P<time>\d{4}(?:-\d\d){5})(?:\.txt|_(?P<original>.+))")
_SENDER = re.compile(r"[^:\n]+: *(?P<student>.+) \((?P<id>[^()\n]+)\)")  # a receipt's first line


class Blackboard(Platform):
    name, marks_columns = "Blackboard", re.compile(r".*\|\d+")

    def recognises(self, names: Sequence[str]) -> bool:
        return any(map(_BLACKBOARD_NAME.fullmatch, names))

    def uploads(self, item: Path) -> list[Upload]:
        if not (found := _BLACKBOARD_NAME.fullmatch(item.name)):
            return []
        student, username = _sender(item.with_name(f"{found['start']}_attempt_{found['time']}.txt"), found["start"])
        upload = Upload(student, item, found["original"] or item.name, username, self.name, found["time"])
        upload.is_work = bool(found["original"])
        with contextlib.suppress(ValueError):
            upload.handed_in = datetime.strptime(found["time"], "%Y-%m-%d-%H-%M-%S").astimezone()
        return [upload]

    def id_column(self, headings: Sequence[str]) -> int | None:
        return headings.index("Username") if "Username" in headings else None

    def most_points(self, rows: Sequence[Sequence[str]], column: int) -> str:
        found = re.search(r"Total Pts: ([\d.,]+)", rows[0][column])
        return found[1] if found else ""


def _sender(receipt: Path, start: str) -> tuple[str, str]:
    """The name and the username. Both a title and a username may hold underscores, so the receipt is asked first."""
    with contextlib.suppress(ValueError):
        found = _SENDER.match(files.decode(files.read_bytes(receipt, files.MEGABYTE)))
        if found and start.endswith(f"_{found['id']}"):
            return found["student"], found["id"]
    starts = [
        own["start"].split("_")[:-1] for own in map(_BLACKBOARD_NAME.fullmatch, os.listdir(receipt.parent)) if own
    ]
    title = list(takewhile(lambda words: len(set(words)) == 1, zip(*starts)))  # which all the names share
    username = start.split("_", max(len(title), 1))[-1]
    return username, username


_CANVAS_NAME = re.compile(
    r"(?:(?P<student>(?!LATE_anon_|anon_)\w+?)_)?(?P<late>LATE_)?(?P<id>(?(student)\d+|anon_[^_]+))_"
    r"(?:(?P<file>\d+)_(?P<original>.+)|(?P<page>(?:text|link)\.html))"
)
_HANDED_IN = (".py", ".zip", ".ipynb", ".html")


class Canvas(Platform):
    name, marks_columns = "Canvas", re.compile(r".* \(\d+\)")

    def recognises(self, names: Sequence[str]) -> bool:
        """Anyone may name a file in this way, so most of the work in the folder must have such a name."""
        work = [name for name in names if name.lower().endswith(_HANDED_IN)]
        return 2 * sum(bool(_CANVAS_NAME.fullmatch(name)) for name in work) > len(work)

    def uploads(self, item: Path) -> list[Upload]:
        if item.is_dir() or not (found := _CANVAS_NAME.fullmatch(item.name)):
            return []
        original = found["original"] or found["page"]
        upload = Upload(
            found["student"] or found["id"], item, original, found["id"], self.name, late=bool(found["late"])
        )
        if found["file"]:
            upload.reply_to = f"{item.name.removesuffix(original)}feedback.txt"
        # A file that is handed in again gets a number, as in helper-1.py, of which its script does not know.
        first_name = re.sub(r"-\d{1,2}(?=\.\w+$)", "", original)
        if first_name == original or any(item.parent.glob(f"*_{found['id']}_*_{glob.escape(first_name)}")):
            return [upload]
        restored = replace(upload, original=first_name)
        return [restored] if original.endswith((".py", ".zip")) else [upload, restored]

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
    name = "Gradescope"

    def recognises(self, names: Sequence[str]) -> bool:
        return METADATA in names

    def uploads(self, item: Path) -> list[Upload]:
        """The metadata stands for all the folders that it lists. Each member of a group gets the group's work."""
        if item.name != METADATA:
            return []
        uploads = []
        for folder, submission in _read(item).items():
            for sender in submission.submitters:
                path, id_ = item.with_name(Path(folder).name or "_"), sender.sid or sender.email or None
                upload = Upload(sender.name or folder, path, "", id_, self.name, submission.created_at)
                with contextlib.suppress(ValueError):
                    upload.handed_in = datetime.fromisoformat(submission.created_at).astimezone()
                uploads.append(upload)
        return uploads


def _read(path: Path) -> dict[str, _Submission]:
    import yaml

    with error_context(path.name):
        text = files.decode(files.read_bytes(path, 256 * files.MEGABYTE))
        try:
            # This loader makes only text, lists and mappings. So an id keeps its leading zeros.
            return from_plain(yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)), dict[str, _Submission])
        except yaml.YAMLError as error:
            raise ValueError(f"not valid YAML: {str(error)[:200]}") from None


_MOODLE_NAME = re.compile(
    r"(?P<student>.+?)_(?P<id>\d+)_assignsubmission_(?P<kind>[a-z]+)_?(?P<original>.*)", re.DOTALL
)


class Moodle(Platform):
    name, marks_columns = "Moodle", re.compile("Grade")

    def recognises(self, names: Sequence[str]) -> bool:
        return any(map(_MOODLE_NAME.fullmatch, names))

    def uploads(self, item: Path) -> list[Upload]:
        if not (found := _MOODLE_NAME.fullmatch(item.name)):
            return []
        # Moodle's import takes the id from between the first two underscores.
        reply_to = f"{found['student'].replace('_', ' ')}_{found['id']}_assignsubmission_file/feedback.txt"
        original = found["original"] if item.is_dir() else found["original"] or item.name
        return [Upload(found["student"], item, original, found["id"], self.name, reply_to=reply_to)]

    def id_column(self, headings: Sequence[str]) -> int | None:
        """The headings are in the site's language, but the worksheet always starts with the identifier."""
        if "Identifier" in headings:
            return headings.index("Identifier")
        return 0 if sum(map(bool, headings)) > 3 else None

    def id_in(self, cell: str) -> str:
        found = re.fullmatch(r"\D+(\d+)", cell)  # such as "Participant 4821"
        return found[1] if found else ""

    def most_points(self, rows: Sequence[Sequence[str]], column: int) -> str:
        has_it = len(rows) > 1 and [heading.lower() for heading in rows[0][column + 1 : column + 2]] == [
            "maximum grade"
        ]
        return "".join(rows[1][column + 1 : column + 2]) if has_it else ""


# Canvas comes last, since its names are the least telling.
PLATFORMS: dict[str, Platform] = {own.name: own for own in (Gradescope(), Moodle(), Blackboard(), Canvas())}
