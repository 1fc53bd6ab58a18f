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


def unpack_zip(path: Path, folder: Path) -> None:
    """Refuse a zip that is too large, or that would write outside `folder`, before anything is written."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
            if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_BYTES:
                raise ValueError(f"it holds more than {MAX_BYTES // MEGABYTE} MB or {MAX_FILES:,} files")
            targets = [folder.joinpath(*_parts(member)) for member in members]
            for member, target in zip(members, targets):
                target.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, target.open("wb") as file:
                    shutil.copyfileobj(source, file)  # zipfile never gives more than the stated size
    except Exception as error:  # zipfile raises errors of many kinds for damaged or encrypted files
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise ValueError(f"the zip {path.name} cannot be unpacked: {cause}") from error


def _parts(member: zipfile.ZipInfo) -> tuple[str, ...]:
    """Windows' rules for paths are the stricter: they know drives, and both kinds of slash."""
    path = PureWindowsPath(_name(member))
    if path.anchor or ".." in path.parts or any(PureWindowsPath(part).drive for part in path.parts):
        raise ValueError(f"{brief(member.filename)} would lie outside its folder")
    if stat.S_ISLNK(member.external_attr >> 16):
        raise ValueError(f"{brief(member.filename)} is a link, which could lead outside its folder")
    return path.parts


def _name(member: zipfile.ZipInfo) -> str:
    """macOS writes names in UTF-8 without saying so."""
    if member.flag_bits & _UTF8_FLAG:
        return member.filename
    try:
        return member.filename.encode("cp437").decode("utf-8")
    except UnicodeError:
        return member.filename
