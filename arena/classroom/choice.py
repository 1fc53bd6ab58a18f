"""A student's files, in folders or in zips, and which of them is the agent. What is not clear becomes a doubt."""

import contextlib
import functools
import hashlib
import re
import shutil
import stat
import tempfile
import weakref
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath, PureWindowsPath
from typing import IO, Any

from railgym.agents.factories import MAX_SCRIPT_BYTES
from railgym.agents.runs import CHECKPOINT, MANIFEST, is_run, outermost
from railgym.agents.sb3 import is_sb3_zip
from railgym.utils import brief
from railgym.utils.files import MEGABYTE, decode

MAX_BYTES = 200 * MEGABYTE  # of one student, unpacked
MAX_FILES = 5000
_UTF8_FLAG = 0x800
_NEVER_READ = {".venv", ".git", "__MACOSX", "__pycache__", "site-packages"}


@dataclass
class File:
    """A file on the disk, or the `member` of a zip. It is read where it lies, so no class is ever unpacked."""

    place: "Path | File"
    member: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return File, (self.place, self.member)  # another process opens the zip for itself

    @property
    def size(self) -> int:
        return self.place.stat().st_size if isinstance(self.place, Path) else self.member.file_size

    def open(self) -> IO[bytes]:
        return self.place.open("rb") if isinstance(self.place, Path) else self.place.archive.open(self.member)

    @functools.cached_property
    def archive(self) -> zipfile.ZipFile:
        if isinstance(self.place, Path):
            return zipfile.ZipFile(self.place)
        nameless = tempfile.TemporaryFile()  # noqa: SIM115 - seeking within a zip's member would be slow
        weakref.finalize(self, nameless.close)
        with self.open() as source:
            shutil.copyfileobj(source, nameless)
        return zipfile.ZipFile(nameless)


Folder = dict[str, Any]  # each name has a `File` or a `Folder`


def read_folder(path: Path, follows_links: bool = True) -> Folder:
    folder: Folder = {}
    with contextlib.suppress(PermissionError):
        for item in sorted(path.absolute().iterdir()):
            if item.is_file():
                folder[item.name] = File(item)
            elif item.is_dir() and (follows_links or not item.is_symlink()):
                folder[item.name] = read_folder(item, False) if is_searched(item.name) else {}
    return folder


def read_zip(file: File, name: str) -> Folder:
    """It is refused if it would write outside its folder. Virtual environments, which have links, are left out."""
    root: Folder = {}
    try:
        # Windows' rules for paths are the stricter: they know drives, and both kinds of slash.
        members = [(PureWindowsPath(_name(one)), one) for one in sorted(file.archive.infolist(), key=_name)]
        environments = {path.parent for path, _ in members if path.name == "pyvenv.cfg" and path.parent.name}
        for path, member in members:
            is_wanted = environments.isdisjoint(path.parents) and _NEVER_READ.isdisjoint(path.parts)
            if is_wanted and not member.filename.endswith(("/", "\\")):
                if path.anchor or ".." in path.parts or any(PureWindowsPath(part).drive for part in path.parts):
                    raise ValueError(f"{brief(member.filename)} would lie outside its folder")
                if stat.S_ISLNK(member.external_attr >> 16):
                    raise ValueError(f"{brief(member.filename)} is a link, which could lead outside its folder")
                *parents, last = path.parts
                folder = functools.reduce(lambda above, parent: above.setdefault(parent, {}), parents, root)
                folder[last] = File(file, member)
    except Exception as error:  # zipfile raises errors of many kinds for damaged files
        raise ValueError(f"the zip {name} cannot be unpacked: {error}") from error
    return root


def walk(item: File | Folder, path: PurePath) -> Iterator[tuple[PurePath, File]]:
    """The files at any depth, but without hidden files, caches and virtual environments."""
    if isinstance(item, File):
        yield path, item
        return
    for name, inner in item.items():
        if is_searched(name) and (isinstance(inner, File) or "pyvenv.cfg" not in inner):
            yield from walk(inner, path / name)


def copy_files(files: Mapping[PurePath, File], folder: Path) -> None:
    """Too much is refused before anything is written. zipfile never gives more than the size that a zip states."""
    if len(files) > MAX_FILES or sum(file.size for file in files.values()) > MAX_BYTES:
        raise ValueError(f"it holds more than {MAX_BYTES // MEGABYTE:,} MB or {MAX_FILES:,} files")
    for path, file in files.items():
        try:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            with file.open() as source, (folder / path).open("wb") as target:
                shutil.copyfileobj(source, target)
        except Exception as error:  # as in `read_zip`, and for encrypted files
            raise ValueError(f"{path.name} cannot be copied: {getattr(error, 'strerror', None) or error}") from error


def _name(member: zipfile.ZipInfo) -> str:
    """A name that is not marked as UTF-8 is still that if macOS wrote it. Windows uses its OEM code page."""
    name = member.filename.encode("utf-8" if member.flag_bits & _UTF8_FLAG else "cp437")
    with contextlib.suppress(UnicodeError):
        return name.decode("utf-8")
    return name.decode("cp850")


FACTORY = "make_agent"
TEMPLATE = "agent.py"
_TEMPLATE_DIGEST = "f4700abc6b011156"  # of examples/competition/agent.py, less its white space
_DEFINES_FACTORY = re.compile(rf"^\s*((def|class)\s+{FACTORY}\b|{FACTORY}\s*=|from\s.*\b{FACTORY}\b)", re.MULTILINE)
SET_ASIDE = {"old", "backup", "backups", "bak", "archive", "trash"}
_MAX_NESTED_ZIPS = 2
_KEEP_ONE = f"keep one, or name the main script {TEMPLATE}. If they are several students', name this folder by itself"
WHY_NO_AGENT = {
    ".ipynb": "a notebook cannot play; export it with `jupyter nbconvert --to script`, and hand in the .py file",
    ".py.txt": "a script's name must end in .py",
    ".zip": "zips within zips are not read so deep",
} | dict.fromkeys((".rar", ".7z", ".tar", ".gz", ".tgz", ".xz"), "the only kind of archive that is read is a .zip")


class NoAgent(Exception):
    """The files hold nothing that could be entered. The message says why."""


def choose_agent(folder: Path, named: Path | None = None, zips_left: int = _MAX_NESTED_ZIPS) -> tuple[Path, list[str]]:
    """The script, stored agent or SB3 zip, and any doubts. Zips are unpacked in place, so `folder` must be a copy.

    A script that is `named` plays, whatever lies beside it.
    """
    inside = [named] if named else files_in(folder)
    scripts = [file for file in inside if is_script(file)]
    factories = [script for script in scripts if defines_factory(File(script))]
    written = [script for script in factories if not is_template(script)]
    models = [file for file in inside if file.suffix.lower() == ".zip" and is_sb3_zip(file)]
    archives = [file for file in inside if file.suffix.lower() == ".zip" and file not in models]
    if archives and zips_left and not written:
        for archive in archives:
            packed = File(archive.rename(archive.with_name(f".{archive.name}")))  # the folder takes its name
            copy_files(dict(walk(read_zip(packed, archive.name), PurePath())), archive)
        return choose_agent(folder, None, zips_left - 1)
    stored = outermost(file.parent for file in inside if file.name in (MANIFEST, CHECKPOINT))
    stored = [path for path in stored if is_run(path) or (path / CHECKPOINT).exists()]
    for candidates in (written, stored, models, factories, scripts):
        if candidates:
            chosen, others = _pick(candidates, folder)
            others += [path for path in archives if any(name.endswith(".py") for name in names_in(File(path)))]
            others += [path for path in scripts if path.name == TEMPLATE and path not in (*factories, *candidates)]
            doubts = [f"{listed(others, folder)} could be the agent too"] if others else []
            return chosen, doubts + (["it is the untouched template"] if is_template(chosen) else [])
    names = listed(inside[:5], folder) + (" and more" if inside[5:] else "")
    raise NoAgent(f"it holds only {names}: {why_no_agent(*map(str, inside))}" if inside else "it is empty")


def _pick(candidates: list[Path], folder: Path) -> tuple[Path, list[Path]]:
    """The one that plays, and the others that differ from it. An unchanged copy, such as `agent (1).py`, does not."""

    def rank(path: Path) -> tuple[bool, ...]:
        is_set_aside = any(part.lower() in SET_ASIDE for part in path.relative_to(folder).parts[:-1])
        return is_set_aside, path.name != TEMPLATE, path != folder / TEMPLATE

    by_content: dict[object, Path] = {}
    for path in sorted(candidates, key=lambda path: (rank(path), len(path.name))):
        stem = re.split(r"[ (.-]", path.name)[0]
        by_content.setdefault((path.parent, stem, text_of(File(path))) if is_script(path) else path, path)
    chosen, *others = by_content.values()
    if rivals := [path for path in others if rank(path) == rank(chosen)]:
        names = listed(sorted([chosen, *rivals]), folder)
        raise NoAgent(f"it holds several files that could be the agent ({names}); {_KEEP_ONE}")
    return chosen, others


def files_in(folder: Path) -> list[Path]:
    return [Path(path) for path, _ in walk(read_folder(folder), folder)]


def names_in(file: File) -> list[str]:
    """The files in a zip; none if it cannot be read, and then `read_zip` says why."""
    with contextlib.suppress(Exception):
        return File(file.place, file.member).archive.namelist()  # `file` itself would keep the zip open
    return []


def is_searched(name: str) -> bool:
    return not name.startswith(".") and name not in _NEVER_READ


def is_script(path: Path) -> bool:
    return path.suffix.lower() == ".py" and path.is_file()


def text_of(file: File | Folder | None, most_bytes: int = MAX_SCRIPT_BYTES) -> str:
    """Empty if it is no file that can be read."""
    if isinstance(file, File):
        with contextlib.suppress(Exception), file.open() as stream:
            return decode(stream.read(most_bytes), "replace")
    return ""


def words_in(script: File) -> set[str]:
    """Whatever in its text could name a module or a file."""
    text = text_of(script)
    return {*re.findall(r"\w+", text), *re.findall(r"[^\n\"'/\\]+", text)}


def defines_factory(script: File) -> bool:
    return bool(_DEFINES_FACTORY.search(text_of(script)))


def is_template(path: Path) -> bool:
    return hashlib.sha256("".join(text_of(File(path)).split()).encode()).hexdigest().startswith(_TEMPLATE_DIGEST)


def listed(paths: list[Path], folder: Path) -> str:
    return ", ".join(path.relative_to(folder).as_posix() for path in paths)


def why_no_agent(*names: str) -> str:
    reasons = (reason for end, reason in WHY_NO_AGENT.items() for name in names if name.lower().endswith(end))
    return next(reasons, "it is no .py script, zip or stored agent")
