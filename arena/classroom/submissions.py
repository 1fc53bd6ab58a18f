"""Reads a folder of submissions, as course platforms hand it out. Each item is entered, or skipped with a reason."""

import os
import re
import warnings
import weakref
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from railgym.agents.factories import MAX_SCRIPT_BYTES, script_factory
from railgym.agents.runs import CHECKPOINT, MANIFEST, is_run, outermost
from railgym.agents.sb3.zips import is_sb3_zip
from railgym.agents.source import AgentSource, Kind, kind_of
from railgym.arena.execution.entrant import Entrant
from railgym.arena.tournament.records import Skipped
from railgym.utils import files
from railgym.utils.archives import MAX_FILES, unpack_zip
from railgym.utils.cleanup import TemporaryFolder
from railgym.utils.text import without_folder

FACTORY = "make_agent"
_DEFINES_FACTORY = re.compile(rf"^\s*((def|class)\s+{FACTORY}\b|{FACTORY}\s*=|from\s.*\b{FACTORY}\b)", re.MULTILINE)
_NOT_SEARCHED = ("__MACOSX", "__pycache__", "site-packages")
_MAX_NESTED_ZIPS = 2
_LISTED_FILES = 5
_EXPORT = "a notebook cannot play; export it with `jupyter nbconvert --to script`, and hand in the .py file"
_OTHER_ARCHIVES = (".rar", ".7z", ".tar", ".gz", ".tgz", ".bz2", ".xz")


class _NoAgent(Exception):
    """An item holds nothing that could be entered. The message says why."""


def enter(sources: Sequence[AgentSource], skipped: list[Skipped] | None = None) -> list[Entrant]:
    """An entrant for each agent, and for each submission in a folder or a zip of them.

    What those hold besides agents is added to `skipped`. Without that list, it gets a warning.
    """
    entrants = []
    for source in sources:
        for item in _read_submissions(source) if source.kind is Kind.COLLECTION else [Entrant.of(source)]:
            if isinstance(item, Entrant):
                entrants.append(item)
            elif skipped is None:
                warnings.warn(f"{item.name} is skipped: {item.reason}", stacklevel=2)
            else:
                skipped.append(item)
    return entrants


def _read_submissions(source: AgentSource) -> list[Entrant | Skipped]:
    """`source` is a folder of submissions, or a zip of such a folder or of one submission."""
    path = source.origin
    found = _read_folder(path, source.trust_zip) if path.is_dir() else _read_class_zip(path, source.trust_zip)
    skipped = [item for item in found if isinstance(item, Skipped)]
    if len(skipped) == len(found):
        reasons = "".join(f"; {item.name} is skipped: {item.reason}" for item in skipped[:_LISTED_FILES])
        raise ValueError(f"{path} holds no agent: no {MANIFEST}, and no submissions{reasons}")
    return [_renamed(item, f"{source.name}/{item.name}") for item in found] if source.has_own_name else found


def _renamed(item: Entrant | Skipped, name: str) -> Entrant | Skipped:
    item.name = name
    return item


def _read_folder(folder: Path, trust_zip: bool) -> list[Entrant | Skipped]:
    paths = [path for path in sorted(folder.iterdir()) if path.name != "__pycache__"]  # Python makes that one
    found = [_read_item(path, trust_zip) for path in paths]
    counts = Counter(item.name for item in found if isinstance(item, Entrant))
    return [_renamed(item, path.name) if counts[item.name] > 1 else item for path, item in zip(paths, found)]


def _read_class_zip(path: Path, trust_zip: bool) -> list[Entrant | Skipped]:
    temporary = _TemporaryFolder()
    unpack_zip(path, temporary.path)
    root = temporary.path
    while len(inside := [item for item in root.iterdir() if _is_searched(item.name)]) == 1 and inside[0].is_dir():
        root = inside[0]
    has_subfolders = any(item.is_dir() for item in inside)
    factories = [file for file in inside if _is_script(file) and _defines_factory(file)]
    if is_run(root) or (len(factories) == 1 and not has_subfolders):
        found = [_renamed(_read_item(root, trust_zip), path.stem)]
    else:
        found = _read_folder(root, trust_zip)
    return [temporary.keep_for(item) if isinstance(item, Entrant) else item for item in found]


def _read_item(path: Path, trust_zip: bool) -> Entrant | Skipped:
    if path.name.startswith((".", "_")):
        return Skipped(path.name, f"its name starts with '{path.name[0]}'")
    name = path.name if path.is_dir() else path.stem
    try:
        return _enter(name, path, trust_zip, _MAX_NESTED_ZIPS)
    except _NoAgent as reason:
        return Skipped(path.name, str(reason))
    except (ValueError, OSError) as error:
        return Entrant(name, Kind.OBJECT, None, submitted=True, defect=str(error))


def _enter(name: str, path: Path, trust_zip: bool, zips_left: int) -> Entrant:
    if path.is_dir():
        path = _agent_in(path)
    if _is_script(path):
        return Entrant(name, Kind.FACTORY, script_factory(path, FACTORY), submitted=True)
    if path.is_dir() or (_is_zip(path) and is_sb3_zip(path)):
        return Entrant.of(AgentSource(name, kind_of(path), path, trust_zip), submitted=True)
    if not _is_zip(path):
        raise _NoAgent(_why_no_agent(path))
    if zips_left == 0:
        raise _NoAgent("it holds zips within zips")
    temporary = _TemporaryFolder()
    try:
        unpack_zip(path, temporary.path)
        return temporary.keep_for(_enter(name, temporary.path, trust_zip, zips_left - 1))
    except ValueError as error:
        temporary.remove()
        raise ValueError(without_folder(str(error), temporary.path)) from None


def _agent_in(folder: Path) -> Path:
    """The one script, stored agent or zip in a student's folder, at any depth."""
    if (folder / "agent.py").is_file():
        return folder / "agent.py"
    inside = _files_in(folder)
    scripts = [file for file in inside if _is_script(file)]
    with_factory = [script for script in scripts if _defines_factory(script)]
    named_agent = [script for script in with_factory if script.name == "agent.py"]
    stored = outermost(file.parent for file in inside if file.name in (MANIFEST, CHECKPOINT))
    for candidates in (named_agent, with_factory, stored, scripts, [file for file in inside if _is_zip(file)]):
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            advice = "keep one, or name the main script agent.py"
            raise _NoAgent(f"it holds several files that could be the agent ({_listed(candidates, folder)}); {advice}")
    if not inside:
        raise _NoAgent("it is empty")
    telling = next((file for file in inside if file.suffix.lower() == ".ipynb"), inside[0])
    raise _NoAgent(f"it holds only {_listed(inside, folder)}: {_why_no_agent(telling)}")


def _files_in(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, subfolders, names in os.walk(folder):
        if "pyvenv.cfg" in names:  # a virtual environment
            subfolders.clear()
            continue
        subfolders[:] = filter(_is_searched, subfolders)
        found += [Path(parent, name) for name in names if _is_searched(name)]
        if len(found) > MAX_FILES:
            raise _NoAgent(f"it holds more than {MAX_FILES:,} files")
    return sorted(found)


def _is_searched(name: str) -> bool:
    return not name.startswith(".") and name not in _NOT_SEARCHED


def _is_script(path: Path) -> bool:
    return path.suffix.lower() == ".py" and path.is_file()


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def _defines_factory(script: Path) -> bool:
    try:
        return bool(_DEFINES_FACTORY.search(files.decode(files.read_bytes(script, MAX_SCRIPT_BYTES))))
    except (ValueError, OSError):
        return False


def _listed(paths: list[Path], folder: Path) -> str:
    names = [path.relative_to(folder).as_posix() for path in paths[:_LISTED_FILES]]
    return ", ".join(names) + (" and more" if len(paths) > _LISTED_FILES else "")


def _why_no_agent(path: Path) -> str:
    if path.suffix.lower() == ".ipynb":
        return _EXPORT
    if path.suffix.lower() in _OTHER_ARCHIVES:
        return "the only kind of archive that is read is a .zip"
    if ".py" in map(str.lower, path.suffixes[:-1]):
        return "a script's name must end in .py"
    return "it is no .py script, zip or stored agent"


class _TemporaryFolder(TemporaryFolder):
    """It also stays while an agent from it is in use."""

    def keep_for(self, entrant: Entrant) -> Entrant:
        user = entrant.factory or entrant.agent
        if user is not None:
            weakref.finalize(user, lambda folder: None, self)  # it holds on to this folder while `user` lives
        entrant.defect = entrant.defect and without_folder(entrant.defect, self.path)
        return entrant
