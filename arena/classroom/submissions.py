"""Finds each student's work in a download, and says how to make a private copy. Every item is taken or skipped."""

import ast
import contextlib
import functools
import shutil
import tempfile
import warnings
import weakref
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePath
from typing import NamedTuple

from railgym.agents.factories import script_factory
from railgym.agents.runs import MANIFEST, SETTINGS, checksum, is_run, outermost
from railgym.agents.sb3 import is_sb3_zip
from railgym.agents.source import AgentSource, Kind, find_source, kind_of
from railgym.arena.classroom import choice
from railgym.arena.classroom.choice import SET_ASIDE, File, Folder, walk
from railgym.arena.classroom.platforms import METADATA, PLATFORMS, Platform, Upload
from railgym.arena.execution.entrant import Entrant
from railgym.arena.tournament.report import Skipped, TournamentResults
from railgym.utils import brief, without_folder
from railgym.utils.cleanup import TemporaryFolder
from railgym.utils.files import decode

_WORK = (".py", ".zip", ".ipynb", ".f32")  # the endings of what a student may hand in
_HANDED_IN = (*_WORK, ".pdf", ".doc", ".docx", ".odt", ".html", *choice.WHY_NO_AGENT)  # by mistake too
_DEEPEST = 4  # folders or zips above a student's own
Uploads = list[tuple[Upload, File | Folder]]  # of one student, each with what it holds


class Download:
    def __init__(self) -> None:
        self.students: dict[tuple[object, ...], Uploads] = defaultdict(list)
        self.skipped: list[Skipped] = []

    def add(self, path: Path, prefix: str) -> None:
        """A folder of a class, or a zip of a class or of one student. `prefix` goes in front of the plain names."""
        folder = choice.read_folder(path) if path.is_dir() else choice.read_zip(File(path.absolute()), path.name)
        if path.is_file() and not _holds_a_platform(folder) and _is_one_students(_innermost(folder)):
            self.add_one(prefix + path.stem, path, _innermost(folder))
        else:
            self._read(folder if path.is_dir() else _innermost(folder), path, prefix, _DEEPEST)

    def add_one(self, student: str, path: PurePath, item: File | Folder) -> None:
        self.students[path,].append((Upload(student, path, path.name if isinstance(item, File) else ""), item))

    def _read(self, folder: Folder, path: PurePath, prefix: str, depth: int) -> None:
        platform, taken = _platform_of(folder), {"__pycache__", METADATA}
        for upload in platform.uploads(_visible(folder), path) if platform else ():
            # Where there are no attempts, one id under two names is a misreading, or a group's and a student's.
            known = (upload.platform, upload.id, upload.attempt != "" or upload.student)
            item = folder.get(upload.path.name, {})
            self.students[known if upload.id else (upload.student, upload.path)].append((upload, item))
            taken.add(upload.path.name)
        rest = {name: item for name, item in folder.items() if name not in taken}
        bearers = [name for name in _works_in(rest) if not name.startswith("_")]
        for name, item in rest.items():
            if name.startswith((".", "_")):
                self.skipped.append(Skipped(prefix + name, f"its name starts with '{name[0]}'"))
                continue
            inner, is_alone = _opened(name, item) if depth else {}, bearers == [name] and not platform
            # Two works of which one is called agent.py are rather two versions than a class.
            is_a_class = is_alone and len(_works_in(inner)) > 1 + (choice.TEMPLATE in inner)
            if _holds_a_platform(inner) or (is_a_class and not _is_one_students(inner)):
                self._read(inner, path / name, prefix if is_alone else f"{prefix}{name}/", depth - 1)
            elif isinstance(item, File) and not name.lower().endswith(_WORK if platform else _HANDED_IN):
                self.skipped.append(Skipped(prefix + name, choice.why_no_agent(name)))
            else:
                stem = name.rpartition(".")[0] if name.lower().endswith((".py", ".zip")) else name
                has_a_namesake = any(other != name and stem in (other, PurePath(other).stem) for other in bearers)
                self.add_one(prefix + (name if has_a_namesake else stem), path / name, item)
                for other in _named_by(name, rest):
                    self.students[path / name,].append((Upload(name, path / other, other), rest[other]))


def networks_in(path: Path) -> list[Path]:
    """The runs and SB3 zips of a folder that is no class. There are none if it holds other work, or is a download."""
    folder = choice.read_folder(path)
    inside = {Path(place): file for place, file in walk(folder, path)}
    runs = {place.parent for place in inside if place.name in (MANIFEST, SETTINGS) and is_run(place.parent)}
    work = [place for place, file in inside.items() if _may_hold_work(place.name, file)]
    return outermost([*runs, *work]) if all(map(is_sb3_zip, work)) and not _holds_a_platform(folder) else []


def _named_by(name: str, folder: Folder) -> list[str]:
    """The files and folders beside a loose script that its text names, unless they hold another's script."""
    words = choice.words_in(folder[name]) if name.lower().endswith(".py") else set()
    named = [other for other in folder if other != name and not words.isdisjoint((other, PurePath(other).stem))]
    return [other for other in named if _is_weights(folder[other]) or not _may_hold_work(other, folder[other])]


def _is_weights(item: File | Folder) -> bool:
    if isinstance(item, File):
        return "policy.pth" in choice.names_in(item)
    return any("railgym" in choice.text_of(item.get(name)) for name in (MANIFEST, SETTINGS))


def _visible(folder: Folder) -> Folder:
    return {name: item for name, item in folder.items() if choice.is_searched(name)}


def _opened(name: str, item: File | Folder) -> Folder:
    """Empty for a plain file. A broken zip is taken as a student's, and will be named as that."""
    with contextlib.suppress(ValueError):
        if isinstance(item, File) and name.lower().endswith(".zip"):
            item = choice.read_zip(File(item.place, item.member), name)
    return {} if isinstance(item, File) else _innermost(item)


def _innermost(folder: Folder) -> Folder:
    """Past any folders that hold nothing but one more folder."""
    inside = list(_visible(folder).values())
    is_a_wrapper = len(inside) == 1 and isinstance(inside[0], dict) and not _platform_of(folder)
    return _innermost(inside[0]) if is_a_wrapper else folder


def _may_hold_work(name: str, item: File | Folder) -> bool:
    if not isinstance(item, File):
        return any(_may_hold_work(inner, item[inner]) for inner in _visible(item)) or _is_weights(item)
    if name.lower().endswith(".zip"):  # unless it is known to hold only data
        names = choice.names_in(item)
        return not names or any(inner.lower().endswith((*_WORK, "policy.pth")) for inner in names)
    return name.lower().endswith(".py") and choice.defines_factory(item)


def _works_in(folder: Folder) -> list[str]:
    return [name for name in _visible(folder) if name.lower() not in SET_ASIDE and _may_hold_work(name, folder[name])]


def _is_one_students(folder: Folder) -> bool:
    """It is a stored agent, or its only work is one script with the weights that the script names."""
    works = _works_in(folder)
    scripts = [name for name in works if name.lower().endswith(".py")]
    return _is_weights(folder) or (len(scripts) == 1 and set(works) <= {scripts[0], *_named_by(scripts[0], folder)})


def _platform_of(folder: Folder) -> Platform | None:
    return next((platform for platform in PLATFORMS.values() if platform.recognises(list(_visible(folder)))), None)


def _holds_a_platform(folder: Folder, depth: int = 2) -> bool:
    """A folder with a script of its own is a student's, whatever the files below it are called."""
    is_searched = depth > 0 and not any(name.lower().endswith(".py") for name in folder)
    below = (_holds_a_platform(_opened(name, item), depth - 1) for name, item in _visible(folder).items())
    return bool(_platform_of(folder)) or (is_searched and any(below))


_DOCUMENTS = (".pdf", ".md", ".txt", ".doc", ".docx", ".odt", ".html", ".ipynb", ".png", ".jpg", ".jpeg", ".gif")
_LISTED_REASONS = 5


@dataclass
class Submission:
    """It has an `entrant`, or else a `reason` why not."""

    upload: Upload  # one of its last attempt, which says whose it is
    name: str  # in a tournament
    files: list[str] = field(default_factory=list)  # by their original names
    played: str | None = None
    entrant: Entrant | None = None
    reason: str | None = None
    doubts: list[str] = field(default_factory=list)
    digest: str = ""  # of all its files, byte for byte
    likeness: str = ""  # the same without documents, comments, layout and the names of the files


class OneStudent(AgentSource):
    """A script, a folder or a zip that is one student's work, whatever it holds."""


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


def read_class(sources: Sequence[AgentSource], due: datetime | None = None) -> Class:
    """`sources` are folders or zips. No student's code is run, and no file of theirs is unpickled."""
    scratch = TemporaryFolder()
    scratch.path.chmod(0o300)  # it cannot be listed, so no search leads from one copy to another
    download = Download()
    for source in sources:
        if isinstance(source, OneStudent):
            path = source.origin.absolute()
            item = choice.read_folder(path) if path.is_dir() else File(path)
            download.add_one(path.resolve().name if path.is_dir() else path.stem, path, item)
        elif source.kind is not Kind.COLLECTION:
            advice = "to play against an agent, name it with --against (against=)"
            raise ValueError(f"{brief(source.name)} is no folder or zip of submissions; {advice}")
        else:
            download.add(source.origin, f"{source.name}/" if source.has_own_name else "")
    submissions = [_submission(uploads, scratch, due, sources[0].trust_zip) for uploads in download.students.values()]
    found = Class(submissions, download.skipped)
    if not isinstance(sources[0], OneStudent) and not any(submission.entrant for submission in submissions):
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
        for submission in found.submissions:
            if submission.entrant:  # only a tournament copies a script's files by itself
                is_copied = whole is None or not submission.entrant.factory
                submission.entrant = _loaded(submission.entrant) if is_copied else submission.entrant
                entrants.append(submission.entrant)
        if whole is None:
            for item in found.all_skipped():
                warnings.warn(f"{item.name} is skipped: {item.reason}", stacklevel=2)
        else:
            whole.submissions.extend(found.submissions)
            whole.skipped.extend(found.skipped)
    return entrants


def _loaded(original: Entrant) -> Entrant:
    entrant = original.copy()
    try:
        entrant.agent, entrant.progress  # noqa: B018 - they are read now, and then need no file
    except (ValueError, OSError) as error:
        entrant.defect = without_folder(str(error), entrant.origin.parent)
        entrant.kind, entrant.origin = Kind.OBJECT, None
    if entrant.factory:  # its copy lies in a folder that lasts as long as the original
        weakref.finalize(entrant.factory, lambda kept: None, original)
    else:
        entrant.remove_copy()
    return entrant


def _submission(uploads: Uploads, scratch: TemporaryFolder, due: datetime | None, trust_zip: bool) -> Submission:
    last = max(upload.attempt for upload, _ in uploads)
    latest = [upload for upload, _ in uploads if upload.attempt == last]
    # Canvas gives our feedback the name of the file that it answers, and a text that is called work.zip does not open.
    answerable = [upload for upload in latest if upload.reply_to]
    first = next((upload for upload in answerable if upload.original.endswith(".py")), (answerable or latest)[0])
    first.late = first.handed_in > due if due and first.handed_in else first.late
    first.other_ids = tuple(id_ for id_ in first.other_ids if all(id_ in upload.other_ids for upload in latest))
    is_moodle_folder = first.reply_to and not first.original
    name = first.path.name if is_moodle_folder else f"{first.student} ({first.id})" if first.id else first.student
    submission, files = Submission(first, name), dict[PurePath, File]()
    for upload, item in (pair for pair in uploads if pair[0] in latest and pair[0].is_work):
        for path, file in walk(item, PurePath(upload.original.lstrip("."))):
            if path in files and choice.text_of(files[path]) != choice.text_of(file):
                submission.doubts.append(f"there are two versions of {path.as_posix()}, and the later listed is used")
            files[path] = file
    submission.files = [path.as_posix() for path in sorted(files)]
    named = first.original if not first.platform and first.original.lower().endswith(".py") else None
    folder = Path(tempfile.mkdtemp(dir=scratch.path))
    try:
        path, doubts = _unpack(files, named, folder)
        submission.doubts += doubts
        submission.played = path.relative_to(folder).as_posix()
        submission.digest, submission.likeness = _digests(folder, path)
        kind = Kind.FACTORY if choice.is_script(path) else kind_of(path)
        origin = script_factory(path, choice.FACTORY) if kind is Kind.FACTORY else path
        submission.entrant = Entrant(name, kind, origin, trust_zip, submitted=True)
        submission.entrant.unpack = functools.partial(_private_copy, files, named, scratch.path)
        weakref.finalize(submission.entrant.unpack, lambda folder: None, scratch)  # it stays while its agent is in use
    except choice.NoAgent as reason:
        submission.reason = str(reason) + (". An earlier attempt is not marked" if len(latest) < len(uploads) else "")
    except (ValueError, OSError) as error:
        submission.entrant = Entrant(name, Kind.OBJECT, None, submitted=True, defect=without_folder(str(error), folder))
    shutil.rmtree(folder)
    return submission


def _unpack(files: dict[PurePath, File], named: str | None, folder: Path) -> tuple[Path, list[str]]:
    choice.copy_files(files, folder)
    return choice.choose_agent(folder, folder / named if named else None)


def _private_copy(files: dict[PurePath, File], named: str | None, scratch: Path) -> tuple[Path, Path] | None:
    """A new folder, and the agent in it. None on a cluster's worker, which has only the script's text."""
    if not scratch.exists():
        return None
    top = Path(tempfile.mkdtemp(prefix=".", dir=scratch))
    folder = top.joinpath(*"_" * 8)  # root can list any folder, so the other copies lie far away too
    agent, _ = _unpack(files, named, folder)
    # A script runs in its own folder. What the scripts name in the folders above is linked there, the nearest first.
    words = {word for path in choice.files_in(folder) if choice.is_script(path) for word in choice.words_in(File(path))}
    above = [parent for parent in agent.parents[1:] if parent.is_relative_to(folder)]
    for item in (item for parent in above for item in parent.iterdir() if {item.name, item.stem} & words):
        with contextlib.suppress(OSError):  # the name is taken, or Windows allows no links
            (agent.parent / item.name).symlink_to(item)
    return top, agent


def _digests(folder: Path, played: Path) -> tuple[str, str]:
    exact, alike = [played.relative_to(folder).as_posix()], []
    for path in choice.files_in(folder):
        data = path.read_bytes()
        exact += [path.relative_to(folder).as_posix(), checksum(data)]
        if choice.is_script(path):
            with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                data = ast.dump(ast.parse(decode(data, "replace"))).encode()
        if path == played or (path.suffix.lower() not in _DOCUMENTS and path.name not in ("check.py", choice.TEMPLATE)):
            alike.append(checksum(data))
    return checksum(repr(exact).encode()), checksum(repr(sorted(alike)).encode())
