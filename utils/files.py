"""Reading and writing users' files: limits of size, text, typed records with a version, and atomic writes."""

import contextlib
import json
import os
import re
import secrets
import shutil
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Annotated, Any, TypeVar

import msgspec
import webencodings
from boltons.fileutils import atomic_save

from railgym.utils import check_int

PathLike = str | os.PathLike[str]
MEGABYTE = 1 << 20

_DEEP_KEY = re.compile(r"(?:\.[^.,=\n]++){500}")  # tomllib's memory grows with the square of a dotted key's length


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


def decode(data: bytes, errors: str = "surrogateescape") -> str:
    """UTF-8, or UTF-16 with its byte-order mark. Any other byte, as from Windows-1252, is kept as it was."""
    text: str = webencodings.decode(data, "utf-8", errors)[0]
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _parse(path: PathLike, limit: int, language: str, parser: Callable[[str], Any]) -> Any:
    data = read_bytes(path, limit)
    try:
        return parser(decode(data))
    except RecursionError:
        raise ValueError(f"not valid {language}: nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"not valid {language}: {str(error)[:200]}") from None


def read_json(path: PathLike, limit: int) -> Any:
    return _parse(path, limit, "JSON", json.loads)


def read_toml(path: PathLike, limit: int, tidy: Callable[[str], str] = str) -> dict[str, Any]:
    """`tidy` may change the text before it is parsed."""

    def parse(text: str) -> dict[str, Any]:
        if _DEEP_KEY.search(text):
            raise RecursionError
        return tomllib.loads(tidy(text))

    return _parse(path, limit, "TOML", parse)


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
    """Open a file that appears under `path` whole, or not at all. A link is followed, and permissions are kept."""
    target = _regular_file(path)
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic_save(str(target), part_file=partial.name) as file:
            yield file
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()  # a full disk leaves it behind
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


def _regular_file(path: PathLike) -> Path:
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"cannot write {path}: it is {'a folder' if os.path.isdir(path) else 'no regular file'}")
    return Path(os.path.realpath(path))


def move_into_place(partial: Path, path: Path) -> None:
    """Rename a finished file. It takes the permissions of any file that it replaces."""
    with contextlib.suppress(OSError):
        shutil.copymode(path, partial)
    os.replace(partial, path)


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def write_json(path: PathLike, data: Any, indent: int | None = 1) -> None:
    write_text(path, json.dumps(data, indent=indent, allow_nan=False) + "\n")


def check_writable(path: PathLike) -> None:
    """Refuse an output path now, rather than after the work that was to go there."""
    target = _regular_file(path)
    try:
        folder = next(parent for parent in target.parents if parent.exists())
        tempfile.TemporaryFile(dir=folder).close()
        with contextlib.suppress(FileNotFoundError):
            target.stat()  # it fails for a name that is too long, and for a link to itself
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None


Count = Annotated[int, msgspec.Meta(ge=0)]
Real = Annotated[float, msgspec.Meta(ge=-1e18, le=1e18)]  # so it is no NaN and no infinity
Whole = Annotated[int, msgspec.Meta(ge=-(10**18), le=10**18)]

Kind = TypeVar("Kind")


class Struct(msgspec.Struct, omit_defaults=True):
    """A field with a default is optional: a file has it only where it differs from that default."""


def from_plain(data: Any, kind: type[Kind]) -> Kind:
    """Raises a ValueError that names the first value that does not fit."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)[:500]) from None


def to_plain(value: Any) -> Any:
    """As JSON can hold it. NumPy's numbers become Python's."""
    return msgspec.to_builtins(value, enc_hook=lambda number: number.item())
