"""Reading and writing users' files: size limits, the encodings people save in, and atomic writes."""

import codecs
import contextlib
import errno
import io
import itertools
import json
import os
import re
import secrets
import shutil
import stat
import sys
import time
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from railgym.utils.validation import brief, check_int

PathLike = str | os.PathLike[str]
MEGABYTE = 1 << 20
# What word processors and web pages put in, unseen, for spaces and quotes. It is undone if a file does not parse.
_TYPOGRAPHY = str.maketrans("\u00a0\u202f\u201c\u201d\u201e\u2018\u2019", '  """\'\'', "\u200b\ufeff")
_CODE_FENCE = re.compile(r"^[ \t]*(?:```|~~~)[`~]*[ \t]*\w*[ \t]*$", re.MULTILINE)
_OTHER_FORMATS = {
    b"{\\rtf": "rich text (RTF)",
    b"PK\x03\x04": "a Word document or another zip archive",
    b"%PDF": "a PDF",
    b"<": "a web page or XML",
}
_DEEP_KEY = re.compile(r"(?:\.[^.,=\n]++){500}")  # tomllib's memory grows with the square of a dotted key's length
_REPLACE_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8)  # seconds


class KeptElsewhere(OSError):
    """A file could not be replaced. It is as it was, and the message says where the new data is."""


def read_bytes(path: PathLike, limit: int) -> bytes:
    try:
        if not Path(path).is_file():
            raise ValueError("not a regular file" if Path(path).exists() else "no such file")
        with open(path, "rb") as file:
            data = file.read(min(limit, os.fstat(file.fileno()).st_size) + 1)
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    if len(data) > limit:
        raise ValueError(f"larger than the limit of {limit / MEGABYTE:g} MB")
    return data


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark, and with any line ends."""
    for encoding in (json.detect_encoding(data), "cp1252"):
        with contextlib.suppress(UnicodeDecodeError):
            return data.decode(encoding).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    raise ValueError("not a text file in UTF-8 or UTF-16")


def _parse(path: PathLike, limit: int, language: str, parser: Callable[[str], Any]) -> Any:
    data = read_bytes(path, limit)
    for start, kind in _OTHER_FORMATS.items():
        if data.removeprefix(codecs.BOM_UTF8).startswith(start):
            raise ValueError(f"it was saved as {kind}; save it as plain text")
    text = decode(data)
    tidied = _CODE_FENCE.sub("", text.translate(_TYPOGRAPHY))
    if not tidied.strip():
        raise ValueError("the file is empty")
    try:
        for untidied in (text, _CODE_FENCE.sub("", text)):
            with contextlib.suppress(ValueError):
                return parser(untidied)
        return parser(tidied)
    except RecursionError:
        raise ValueError(f"not valid {language}: nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"not valid {language}: {str(error)[:200]}") from None


def read_json(path: PathLike, limit: int) -> Any:
    return _parse(path, limit, "JSON", json.loads)


def read_toml(path: PathLike, limit: int, lower: bool = False) -> dict[str, Any]:
    def parse(text: str) -> dict[str, Any]:
        if _DEEP_KEY.search(text):
            raise RecursionError
        return tomllib.loads(text.lower() if lower else text)

    return _parse(path, limit, "TOML", parse)


def lower_keys(mapping: dict[str, Any], spellings: dict[str, str] | None = None) -> dict[str, Any]:
    """A mapping with its keys in lower case and in our `spellings`. Two keys that then agree are refused."""
    tidy: dict[str, Any] = {}
    for key, value in mapping.items():
        name = key.strip().lower()
        name = (spellings or {}).get(name, name)
        if name in tidy:
            raise ValueError(f"the key {brief(name)} is given twice")
        tidy[name] = value
    return tidy


def format_header(kind: str, version: int) -> dict[str, Any]:
    """The keys that open each of railgym's files."""
    return {"format": f"railgym-{kind}", "version": version}


def check_format(data: Any, kind: str, newest: int) -> None:
    if not isinstance(data, dict) or data.get("format") != f"railgym-{kind}":
        raise ValueError(f"not a railgym {kind} file: its 'format' is not 'railgym-{kind}'")
    version = check_int("version", data.get("version"), 1, 2**31)
    if version > newest:
        raise ValueError(f"it has format version {version}, but this railgym reads up to {newest}; upgrade it")


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that appears under `path` whole, or not at all.

    A symbolic link is followed, and a stream such as a pipe is written into. An OSError names `path`. If the file
    cannot be replaced, as on Windows while another program has it open, the error is a `KeptElsewhere`.
    """
    try:
        with _write_stream(path) if is_stream(path) else _write_file(Path(os.path.realpath(path))) as file:
            yield file
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def is_stream(path: PathLike) -> bool:
    """Whether a path is to be written into and never replaced: a pipe, a device, or this process's own output."""
    try:
        mode = os.stat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)) or _standard_stream(path) is not None


def _standard_stream(path: PathLike) -> IO[str] | None:
    """Standard output or standard error, if it goes to `path`."""
    for stream in (sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(OSError, ValueError):
            if stream and os.path.samestat(found := os.stat(path), os.fstat(stream.fileno())) and found.st_ino:
                return stream
    return None


@contextlib.contextmanager
def _write_stream(path: PathLike) -> Iterator[IO[bytes]]:
    buffer = io.BytesIO()  # some writers seek, which a pipe cannot
    yield buffer
    stream = _standard_stream(path)
    if stream:
        stream.flush()
    with open(os.dup(stream.fileno()) if stream else path, "wb") as file:
        file.write(buffer.getvalue())


@contextlib.contextmanager
def _write_file(path: Path) -> Iterator[IO[bytes]]:
    if path.is_dir():
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    with contextlib.suppress(FileExistsError):  # a file is in the way, which `open` says more clearly
        path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
        move_into_place(partial, path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def move_into_place(partial: Path, path: Path) -> None:
    """Rename a finished file. It takes the permissions of any file that it replaces."""
    with open(partial, "ab") as file:
        os.fsync(file.fileno())
    with contextlib.suppress(OSError):
        shutil.copymode(path, partial)
    for pause in _REPLACE_PAUSES:
        try:
            os.replace(partial, path)
            return
        except PermissionError:
            time.sleep(pause)
        except OSError:
            break
    try:
        os.replace(partial, path)
    except OSError as error:
        names = (path.with_stem(f"{path.stem}.kept-{number}") for number in itertools.count(1))
        kept = next(name for name in names if not os.path.lexists(name))
        os.rename(partial, kept)
        cause = f"{error.strerror}; is it open in another program?"
        raise KeptElsewhere(f"cannot replace {path} ({cause}), so the new data is in {kept}") from None


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def write_json(path: PathLike, data: Any, indent: int | None = 1) -> None:
    write_text(path, json.dumps(data, indent=indent, allow_nan=False) + "\n")


def check_writable(path: PathLike) -> None:
    """Refuse an output path now, rather than after the work that was to go there."""
    try:
        if is_stream(path):
            if _standard_stream(path) is None and not os.access(path, os.W_OK):
                raise ValueError(f"cannot write {path}: it is read-only")
            return
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ValueError(f"cannot write {path}: {folder} is not a writable folder")
