"""Finds each student's work in a download, and makes a private copy of it. Every item is taken or skipped."""

import ast
import contextlib
import hashlib
import shutil
import tempfile
import warnings
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePath
from typing import NamedTuple

from railgym.agents.factories import script_factory
from railgym.agents.runs import MANIFEST, SETTINGS, is_run, outermost
from railgym.agents.source import AgentSource, Kind, find_source, kind_of
from railgym.arena.classroom import choice
from railgym.arena.classroom.choice import MAX_BYTES, names_in, unpack_zip
from railgym.arena.classroom.platforms import PLATFORMS, Platform, Upload
from railgym.arena.execution.entrant import Entrant
from railgym.arena.tournament.report import Skipped, TournamentResults
from railgym.utils.cleanup import TemporaryFolder
from railgym.utils.files import MEGABYTE, decode
from railgym.utils.text import without_folder
from railgym.utils.validation import brief

CLASS_SCALE = 40  # a class's zip may be this many times as large as one student's
_WORK = (".py", ".zip", ".ipynb", ".f32")  # the endings of what a student may hand in
_DEEPEST = 5  # folders or zips above a student's own


class Download:
    """`students` has the uploads of each. `scratch` is a folder for what must be unpacked."""

    def __init__(self, scratch: Path) -> None:
        self.students: dict[tuple[object, ...], list[Upload]] = defaultdict(list)
        self.skipped: list[Skipped] = []
        self._scratch = scratch

    def add(self, path: Path, prefix: str = "") -> None:
        """A folder of a class, or a zip of a class or of one student. `prefix` goes in front of the plain names."""
        folder = path if path.is_dir() else _innermost(self._opened(path))
        if path.is_file() and not _holds_a_platform(folder) and _is_one_students(folder):
            self._take(Upload(prefix + path.stem, folder, ""))
        else:
            self._read(folder, prefix, _DEEPEST)

    def add_one(self, path: Path) -> None:
        """What one student hands in: a script, a folder or a zip."""
        self._take(_plain_upload(path, path.stem if path.is_file() else path.resolve().name))

    def _take(self, upload: Upload, with_it: Upload | None = None) -> None:
        known = (upload.platform, upload.id) if upload.id else (upload.student, (with_it or upload).path)
        self.students[known].append(upload)

    def _opened(self, path: Path) -> Path:
        if path.is_dir():
            return path
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        unpack_zip(path, folder, CLASS_SCALE)
        return folder

    def _read(self, folder: Path, prefix: str, depth: int, doubts: Sequence[str] = ()) -> None:
        items = [item for item in sorted(folder.iterdir()) if item.name != "__pycache__"]  # Python makes that one
        if platform := _platform_of(folder):
            uploads = {item: platform.uploads(item) for item in items if choice.is_searched(item.name)}
            taken = {upload.path for own in uploads.values() for upload in own}
            for upload in (upload for own in uploads.values() for upload in own):
                self._take(upload)
            items = [item for item in items if item not in taken and not uploads.get(item)]
        bearers = [item for item in items if _is_named_as_work(item) and _may_hold_work(item)]
        is_alone = len(bearers) == 1 and not platform
        inner = {item: found for item in bearers if depth and (found := self._as_class(item, is_alone))}
        for item in items:
            if item not in inner:
                self._read_loose(item, prefix, items, doubts)
            elif is_alone or len(inner) == len(bearers) or _holds_a_platform(inner[item]):
                self._read(inner[item], prefix if is_alone else f"{prefix}{item.name}/", depth - 1)
            elif len(_works_in(inner[item])) > 2:  # beside students, it may be one who kept several versions
                doubt = f"{item.name} is read as a section, but it could be one student's"
                self._read(inner[item], f"{prefix}{item.name}/", depth - 1, [doubt])
            else:
                self._read_loose(item, prefix, items, doubts)

    def _as_class(self, item: Path, is_alone: bool) -> Path | None:
        """The folder to read in its place, if it may hold the work of several students."""
        if not item.is_dir() and not choice.is_archive(item):
            return None
        if item.is_file() and not is_alone and not _lists_a_class(names_in(item)):
            return None
        try:
            folder = _innermost(self._opened(item))
        except ValueError:
            return None  # it is a student's broken zip, and will be named as that
        if _holds_a_platform(folder):
            return folder
        works = [] if _is_one_students(folder) else _works_in(folder)
        if len(works) < 2 or (not is_alone and any(map(choice.is_script, works))):
            return None
        return None if len(works) == 2 and any(own.name == choice.TEMPLATE for own in works) else folder

    def _read_loose(self, item: Path, prefix: str, beside: list[Path], doubts: Sequence[str]) -> None:
        if not _is_named_as_work(item):
            self.skipped.append(Skipped(prefix + item.name, f"its name starts with '{item.name[0]}'"))
        elif not (item.is_dir() or choice.is_script(item) or choice.is_zip(item)):
            self.skipped.append(Skipped(prefix + item.name, choice.why_no_agent(item)))
        else:
            name = item.name if item.is_dir() or _has_a_namesake(item, beside) else item.stem
            upload = _plain_upload(item, prefix + name)
            upload.doubts += doubts
            self._take(upload)
            for other in _named_by(item, beside):
                self._take(Upload(upload.student, other, other.name), upload)


def networks_in(folder: Path) -> list[Path]:
    """The runs and SB3 zips of a folder that is no class. There are none if it holds other work, or is a download."""
    inside = [path for path in folder.rglob("*") if all(map(choice.is_searched, path.relative_to(folder).parts))]
    runs = {path.parent for path in inside if path.name in (MANIFEST, SETTINGS) and is_run(path.parent)}
    work = [path for path in inside if path.is_file() and _may_hold_work(path)]
    if not all(map(_is_weights, work)) or _holds_a_platform(folder):
        return []
    return outermost([*runs, *work])


def _plain_upload(item: Path, student: str) -> Upload:
    return Upload(student, item, "" if item.is_dir() else item.name)


def _has_a_namesake(item: Path, beside: list[Path]) -> bool:
    others = (other for other in beside if other != item and other.name.startswith(item.stem))
    return any(other.name == item.stem or (other.stem == item.stem and _may_hold_work(other)) for other in others)


def _named_by(script: Path, beside: list[Path]) -> Iterator[Path]:
    """The files and folders beside a loose script that its text names, unless they hold another's script."""
    words = choice.words_in(script) if choice.is_script(script) else set()
    for other in beside:
        if not words.isdisjoint((other.name, other.stem)) and (_is_weights(other) or not _may_hold_work(other)):
            yield other


def _is_weights(item: Path) -> bool:
    return is_run(item) if item.is_dir() else choice.is_zip(item) and not choice.is_archive(item)


def _is_named_as_work(item: Path) -> bool:
    return not item.name.startswith((".", "_"))


def _visible(folder: Path) -> list[Path]:
    return [item for item in sorted(folder.iterdir()) if choice.is_searched(item.name)]


def _innermost(folder: Path) -> Path:
    """Past any folders that hold nothing but one more folder."""
    while len(inside := _visible(folder)) == 1 and inside[0].is_dir() and not _platform_of(folder):
        folder = inside[0]
    return folder


def _may_hold_work(item: Path) -> bool:
    if choice.is_zip(item):  # unless it is known to hold only data
        names = names_in(item)
        return not names or _is_weights(item) or any(name.suffix.lower() in _WORK for name in names)
    if not item.is_dir():
        return choice.is_script(item) and choice.defines_factory(item)
    with contextlib.suppress(choice.NoAgent, OSError):
        return any(
            _may_hold_work(file) or (file.name == MANIFEST and is_run(file.parent)) for file in choice.files_in(item)
        )
    return True


def _works_in(folder: Path) -> list[Path]:
    return [item for item in _visible(folder) if _may_hold_work(item) and not choice.is_set_aside(item.name)]


def _is_one_students(folder: Path) -> bool:
    """It is a stored agent, or its only work is one script with the weights that the script names."""
    works = _works_in(folder)
    scripts = list(filter(choice.is_script, works))
    return is_run(folder) or (len(scripts) == 1 and set(works) <= {scripts[0], *_named_by(scripts[0], works)})


def _platform_named(names: list[str]) -> Platform | None:
    return next((platform for platform in PLATFORMS.values() if platform.recognises(names)), None)


def _platform_of(folder: Path) -> Platform | None:
    return _platform_named([item.name for item in _visible(folder)])


def _lists_a_platform(paths: Sequence[PurePath]) -> bool:
    """Whether these files of a zip are a download, perhaps inside one folder."""
    levels = ({path.parts[level] for path in paths if len(path.parts) > level} for level in (0, 1))
    return any(_platform_named(list(filter(choice.is_searched, names))) for names in levels)


def _lists_a_class(paths: Sequence[PurePath]) -> bool:
    """A zip beside others is opened only if it is a download, or if several of its folders have work."""
    return _lists_a_platform(paths) or len({path.parent for path in paths if path.suffix.lower() in _WORK}) > 1


def _holds_a_platform(folder: Path, depth: int = 2) -> bool:
    """A folder with a script of its own is a student's, whatever the files below it are called."""
    items = _visible(folder)
    if _platform_of(folder):
        return True
    if depth == 0 or any(map(choice.is_script, items)):
        return False
    return any(
        _holds_a_platform(item, depth - 1) if item.is_dir() else _lists_a_platform(names_in(item)) for item in items
    )


_DOCUMENTS = (".pdf", ".md", ".txt", ".doc", ".docx", ".odt", ".html", ".ipynb", ".png", ".jpg", ".jpeg", ".gif")
_LISTED_REASONS = 5


@dataclass
class Submission:
    """It has an `entrant`, or else a `reason` why not."""

    upload: Upload  # one of its last attempt, which says whose it is
    name: str  # in a tournament
    scratch: TemporaryFolder  # has the copy
    files: list[str] = field(default_factory=list)  # by their original names
    played: str | None = None
    entrant: Entrant | None = None
    reason: str | None = None
    doubts: list[str] = field(default_factory=list)
    digest: str = ""  # of all its files, byte for byte
    likeness: str = ""  # the same without documents, comments, layout and the names of the files


class Class(NamedTuple):
    submissions: list[Submission]
    skipped: list[Skipped]  # items that are no student's

    def all_skipped(self) -> list[Skipped]:
        unread = [Skipped(submission.name, submission.reason) for submission in self.submissions if submission.reason]
        return sorted(self.skipped + unread, key=lambda item: item.name)

    def annotate(self, results: TournamentResults, entrants: Sequence[Entrant]) -> None:
        """Add to a tournament's results what was skipped, and which file of each student played."""
        results.skipped = self.all_skipped()
        for submission in self.submissions:
            if submission.entrant is not None:
                agent = results.agents[entrants.index(submission.entrant)]
                agent.file, agent.doubts = submission.played, submission.doubts or None


def read_class(sources: Sequence[AgentSource], due: datetime | None = None, is_one_student: bool = False) -> Class:
    """`sources` are folders or zips. No student's code is run, and no file of theirs is unpickled."""
    scratch = TemporaryFolder()
    download = Download(scratch.path)
    for source in sources:
        if is_one_student:
            download.add_one(source.origin)
        elif source.kind is not Kind.COLLECTION:
            advice = "to play against an agent, name it with --against (against=)"
            raise ValueError(f"{brief(source.name)} is no folder or zip of submissions; {advice}")
        else:
            download.add(source.origin, f"{source.name}/" if source.has_own_name else "")
    submissions = [_submission(uploads, scratch, sources[0].trust_zip) for uploads in download.students.values()]
    for submission in submissions:
        upload, entrant = submission.upload, submission.entrant
        if due and upload.handed_in:
            upload.late = upload.handed_in > due
        if entrant and entrant.factory:  # the folder stays while its agent is in use
            weakref.finalize(entrant.factory, lambda folder: None, scratch)
    found = Class(submissions, download.skipped)
    if not is_one_student and not any(submission.entrant for submission in submissions):
        reasons = "".join(f"; {item.name} is skipped: {item.reason}" for item in found.all_skipped()[:_LISTED_REASONS])
        named = ", ".join(str(source.origin) for source in sources)
        raise ValueError(f"{named} holds no agent: no {MANIFEST}, and no submissions{reasons}")
    return found


def enter(sources: Sequence[AgentSource], whole: Class | None = None) -> list[Entrant]:
    """An entrant for each agent, for each run in a folder of runs, and for each submission of a class.

    What a class holds is added to `whole`. Without that, whatever is no agent gets a warning.
    """
    entrants = []
    for source in sources:
        if source.kind is not Kind.COLLECTION:
            entrants.append(Entrant.of(source))
            continue
        if source.origin.is_dir() and (networks := networks_in(source.origin)):
            is_alone = sum(other.kind is Kind.COLLECTION for other in sources) == 1 and not source.has_own_name
            for path in networks:
                entrants.append(Entrant.of(find_source(path, source.trust_zip)))
                name = path.relative_to(source.origin).as_posix()
                entrants[-1].name = name if is_alone else f"{source.name.rstrip('/')}/{name}"
            continue
        found = read_class([source])
        entrants += [_loaded(submission.entrant) for submission in found.submissions if submission.entrant]
        if whole is None:
            for item in found.all_skipped():
                warnings.warn(f"{item.name} is skipped: {item.reason}", stacklevel=2)
        else:
            whole.submissions.extend(found.submissions)
            whole.skipped.extend(found.skipped)
    return entrants


def _loaded(entrant: Entrant) -> Entrant:
    try:
        entrant.agent  # noqa: B018 - it is loaded now, so that workers need no file
    except (ValueError, OSError) as error:
        entrant.defect = without_folder(str(error), entrant.origin.parent)
        entrant.kind, entrant.origin = Kind.OBJECT, None
    return entrant


def _submission(uploads: list[Upload], scratch: TemporaryFolder, trust_zip: bool) -> Submission:
    last = max(upload.attempt for upload in uploads)
    latest = [upload for upload in uploads if upload.attempt == last]
    first = next((upload for upload in latest if upload.reply_to), latest[0])
    folder = Path(tempfile.mkdtemp(dir=scratch.path))
    is_moodle_folder = first.platform and first.path.is_dir() and first.reply_to
    name = first.path.name if is_moodle_folder else f"{first.student} ({first.id})" if first.id else first.student
    submission = Submission(first, name, scratch, doubts=list(first.doubts))
    if any(upload.late for upload in latest):
        first.late = True
    try:
        for upload in latest:
            submission.doubts += _copy(upload, folder) if upload.is_work else []
        submission.files = [path.relative_to(folder).as_posix() for path in choice.files_in(folder)]
        is_loose = not first.platform and choice.is_script(first.path)
        path, doubts = choice.choose_agent(folder, folder / first.original if is_loose else None)
        submission.doubts += doubts
        submission.played = path.relative_to(folder).as_posix()
        submission.digest, submission.likeness = _digests(folder, path)
        if choice.is_script(path):
            submission.entrant = Entrant(name, Kind.FACTORY, script_factory(path, choice.FACTORY), submitted=True)
        else:
            submission.entrant = Entrant(name, kind_of(path), path, trust_zip, submitted=True)
    except choice.NoAgent as reason:
        submission.reason = str(reason) + (". An earlier attempt is not marked" if len(latest) < len(uploads) else "")
    except (ValueError, OSError) as error:
        submission.entrant = Entrant(name, Kind.OBJECT, None, submitted=True, defect=without_folder(str(error), folder))
    return submission


def _copy(upload: Upload, folder: Path) -> list[str]:
    """Returns doubts, where the student has another file of the same name."""
    doubts, root = [], upload.path
    paths = choice.files_in(root) if root.is_dir() else [root] if root.exists() else []
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise ValueError(f"it holds more than {MAX_BYTES // MEGABYTE} MB")
    for path in paths:
        target = folder / upload.original.lstrip(".") / path.relative_to(root)
        if target.exists() and target.read_bytes() != path.read_bytes():
            doubts.append(
                f"there are two versions of {target.relative_to(folder).as_posix()}, and the later listed is used"
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    return doubts


def _digests(folder: Path, played: Path) -> tuple[str, str]:
    exact, alike = hashlib.sha256(played.relative_to(folder).as_posix().encode(errors="replace")), []
    for path in choice.files_in(folder):
        data = path.read_bytes()
        exact.update(repr((path.relative_to(folder).parts, hashlib.sha256(data).hexdigest())).encode())
        if choice.is_script(path):
            with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                data = ast.dump(ast.parse(decode(data))).encode()
        is_unused_script = choice.is_script(path) and path != played and path.name in ("check.py", choice.TEMPLATE)
        if path.suffix.lower() not in _DOCUMENTS and not is_unused_script:
            alike.append(hashlib.sha256(data).hexdigest())
    return exact.hexdigest(), hashlib.sha256(" ".join(sorted(alike)).encode()).hexdigest()
