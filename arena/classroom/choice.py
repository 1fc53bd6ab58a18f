"""Which of a student's files is the agent, once any zips are unpacked. What is less than clear becomes a doubt."""

import hashlib
import os
import re
import shutil
import stat
import zipfile
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from railgym.agents.factories import MAX_SCRIPT_BYTES
from railgym.agents.runs import CHECKPOINT, MANIFEST, is_run, outermost
from railgym.agents.sb3 import is_sb3_zip
from railgym.utils import files
from railgym.utils.files import MEGABYTE
from railgym.utils.validation import brief

MAX_BYTES = 200 * MEGABYTE  # unpacked
MAX_FILES = 5000
_UTF8_FLAG = 0x800


def unpack_zip(path: Path, folder: Path, scale: int = 1) -> None:
    """Refuse a zip that is too large, or that would write outside `folder`, before anything is written.

    The limits are `scale` times those for one person's zip.
    """
    max_files, max_bytes = scale * MAX_FILES, scale * MAX_BYTES
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
            members = _without_environments(members)
            if len(members) > max_files or sum(member.file_size for member in members) > max_bytes:
                raise ValueError(f"it holds more than {max_bytes // MEGABYTE:,} MB or {max_files:,} files")
            targets = [folder.joinpath(*_parts(member)) for member in members]
            for member, target in zip(members, targets):
                target.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, target.open("wb") as file:
                    shutil.copyfileobj(source, file)  # zipfile never gives more than the stated size
    except Exception as error:  # zipfile raises errors of many kinds for damaged or encrypted files
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        raise ValueError(f"the zip {path.name} cannot be unpacked: {cause}") from error


def names_in(path: Path) -> list[PureWindowsPath]:
    """The files in a zip; none if it cannot be read."""
    try:
        with zipfile.ZipFile(path) as archive:
            return [PureWindowsPath(_name(member)) for member in archive.infolist() if not member.is_dir()]
    except Exception:  # `unpack_zip` says why
        return []


def _without_environments(members: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
    """A virtual environment is large, has links, and works only where it was made."""
    paths = [PureWindowsPath(member.filename) for member in members]
    roots = {path.parent for path in paths if path.name == "pyvenv.cfg" and path.parent.name}
    return [
        member
        for member, path in zip(members, paths)
        if roots.isdisjoint(path.parents) and {".venv", ".git", "site-packages"}.isdisjoint(path.parts)
    ]


def _parts(member: zipfile.ZipInfo) -> tuple[str, ...]:
    """Windows' rules for paths are the stricter: they know drives, and both kinds of slash."""
    path = PureWindowsPath(_name(member))
    if path.anchor or ".." in path.parts or any(PureWindowsPath(part).drive for part in path.parts):
        raise ValueError(f"{brief(member.filename)} would lie outside its folder")
    if stat.S_ISLNK(member.external_attr >> 16):
        raise ValueError(f"{brief(member.filename)} is a link, which could lead outside its folder")
    return path.parts


def _name(member: zipfile.ZipInfo) -> str:
    """A name that is not marked as UTF-8 is still that if macOS wrote it. Windows uses its OEM code page."""
    if member.flag_bits & _UTF8_FLAG:
        return member.filename
    try:
        return member.filename.encode("cp437").decode("utf-8")
    except UnicodeError:
        return member.filename.encode("cp437").decode("cp850")


FACTORY = "make_agent"
TEMPLATE = "agent.py"
_TEMPLATE_DIGEST = "f4700abc6b011156"  # of examples/competition/agent.py, less its white space
_DEFINES_FACTORY = re.compile(rf"^\s*((def|class)\s+{FACTORY}\b|{FACTORY}\s*=|from\s.*\b{FACTORY}\b)", re.MULTILINE)
_NOT_SEARCHED = ("__MACOSX", "__pycache__", "site-packages")
_MAX_NESTED_ZIPS = 2
_LISTED_FILES = 5
_EXPORT = "a notebook cannot play; export it with `jupyter nbconvert --to script`, and hand in the .py file"
_OTHER_ARCHIVES = (".rar", ".7z", ".tar", ".gz", ".tgz", ".bz2", ".xz")


class NoAgent(Exception):
    """The files hold nothing that could be entered. The message says why."""


def choose_agent(folder: Path, named: Path | None = None, zips_left: int = _MAX_NESTED_ZIPS) -> tuple[Path, list[str]]:
    """The script, stored agent or SB3 zip, and any doubts. Zips are unpacked in place, so `folder` must be a copy.

    A script that is `named` plays, whatever lies beside it.
    """
    inside = [named] if named else files_in(folder)
    scripts = [file for file in inside if is_script(file)]
    factories = [script for script in scripts if defines_factory(script)]
    own_work = [script for script in factories if not is_template(script)]
    archives = [file for file in inside if is_archive(file)]
    if archives and zips_left and not own_work:
        for archive in archives:
            packed = archive.rename(_beside(archive))
            unpack_zip(packed, archive)  # the folder takes its name
        return choose_agent(folder, None, zips_left - 1)
    stored = outermost(file.parent for file in inside if file.name in (MANIFEST, CHECKPOINT))
    models = [file for file in inside if is_zip(file) and file not in archives]
    stored = [path for path in stored if is_run(path) or (path / CHECKPOINT).exists()]
    for candidates in (own_work, stored, [] if scripts and not factories else models, factories, scripts):
        if candidates:
            chosen, others = _pick(candidates, folder)
            others += [own for own in archives if any(name.suffix.lower() == ".py" for name in names_in(own))]
            others += [own for own in scripts if own.name == TEMPLATE and own not in (*factories, *candidates)]
            others += models if candidates is scripts else []
            doubts = [f"{listed(others, folder)} could be the agent too"] if others else []
            return chosen, doubts + (
                ["it is the untouched template"] if is_script(chosen) and is_template(chosen) else []
            )
    if archives:
        raise NoAgent("it holds zips within zips")
    if not inside:
        raise NoAgent("it is empty")
    telling = next((file for file in inside if file.suffix.lower() == ".ipynb"), inside[0])
    raise NoAgent(f"it holds only {listed(inside, folder, _LISTED_FILES)}: {why_no_agent(telling)}")


def _beside(archive: Path) -> Path:
    hidden = archive.parent / ".packed"
    hidden.mkdir(exist_ok=True)
    return hidden / archive.name


def _pick(candidates: list[Path], folder: Path) -> tuple[Path, list[Path]]:
    """The one that plays, and the others that differ from it."""
    by_content: dict[object, Path] = {}
    for path in sorted(candidates, key=lambda path: (path.name != TEMPLATE, len(path.parts), len(path.name))):
        by_content.setdefault(_content(path), path)
    left = distinct = list(by_content.values())
    preferences: list[Callable[[Path], bool]] = [
        lambda path: not any(map(is_set_aside, path.relative_to(folder).parts[:-1])),
        lambda path: path.name == TEMPLATE,
        lambda path: path == folder / TEMPLATE,
    ]
    for is_preferred in preferences:
        left = list(filter(is_preferred, left)) or left
    if len(left) > 1:
        advice = (
            f"keep one, or name the main script {TEMPLATE}. If they are several students', name this folder by itself"
        )
        raise NoAgent(f"it holds several files that could be the agent ({listed(sorted(left), folder)}); {advice}")
    return left[0], [path for path in distinct if path != left[0]]


def _content(path: Path) -> object:
    """Equal for a script and its unchanged copy beside it, such as `agent (1).py`."""
    return (path.parent, re.split(r"[ (.-]", path.name)[0], _text(path)) if is_script(path) else path


def files_in(folder: Path) -> list[Path]:
    """At any depth, but without hidden files, caches and virtual environments."""
    found: list[Path] = []
    for parent, subfolders, names in os.walk(folder):
        if "pyvenv.cfg" in names and Path(parent) != folder:
            subfolders.clear()
            continue
        subfolders[:] = filter(is_searched, subfolders)
        found += [path for name in names if is_searched(name) and (path := Path(parent, name)).is_file()]
        if len(found) > MAX_FILES:
            raise NoAgent(f"it holds more than {MAX_FILES:,} files")
    return sorted(found)


def is_searched(name: str) -> bool:
    return not name.startswith(".") and name not in _NOT_SEARCHED


def is_script(path: Path) -> bool:
    return path.suffix.lower() == ".py" and path.is_file()


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def is_archive(path: Path) -> bool:
    return is_zip(path) and not is_sb3_zip(path)


def _text(script: Path) -> str:
    try:
        return files.decode(files.read_bytes(script, MAX_SCRIPT_BYTES))
    except ValueError:
        return ""


def words_in(script: Path) -> set[str]:
    """Whatever in its text could name a module or a file."""
    text = _text(script)
    return {*re.findall(r"\w+", text), *re.findall(r"[^\n\"'/\\]+", text)}


def is_set_aside(name: str) -> bool:
    return name.lower() in ("old", "backup", "backups", "bak", "archive", "trash")


def defines_factory(script: Path) -> bool:
    return bool(_DEFINES_FACTORY.search(_text(script)))


def is_template(script: Path) -> bool:
    return (
        hashlib.sha256("".join(_text(script).split()).encode(errors="replace")).hexdigest().startswith(_TEMPLATE_DIGEST)
    )


def listed(paths: list[Path], folder: Path, most: int | None = None) -> str:
    names = [path.relative_to(folder).as_posix() for path in paths[:most]]
    return ", ".join(names) + (" and more" if len(paths) > len(names) else "")


def why_no_agent(path: Path) -> str:
    if path.suffix.lower() == ".ipynb":
        return _EXPORT
    if path.suffix.lower() in _OTHER_ARCHIVES:
        return "the only kind of archive that is read is a .zip"
    if ".py" in map(str.lower, path.suffixes[:-1]):
        return "a script's name must end in .py"
    return "it is no .py script, zip or stored agent"
