"""One submission for each student: a private copy of the last attempt's files, and the agent among them."""

import ast
import contextlib
import hashlib
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from railgym.agents.factories import script_factory
from railgym.agents.runs import MANIFEST
from railgym.agents.source import AgentSource, Kind, find_source, kind_of
from railgym.arena.classroom import choice
from railgym.arena.classroom.download import Download, networks_in
from railgym.arena.classroom.platforms.base import Upload
from railgym.arena.execution.entrant import Entrant
from railgym.arena.tournament.records import Skipped, TournamentResults
from railgym.utils.archives import MAX_BYTES
from railgym.utils.cleanup import TemporaryFolder
from railgym.utils.files import MEGABYTE, decode
from railgym.utils.text import without_folder
from railgym.utils.validation import brief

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
