"""Unpacking a zip that someone else made."""

import shutil
import stat
import zipfile
from pathlib import Path, PureWindowsPath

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
