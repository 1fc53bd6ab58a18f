"""Reading and writing users' files: size limits, the encodings people save in, and atomic writes."""

import codecs
import contextlib
import json
import os
import secrets
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from railgym.utils.validation import brief, check_int

PathLike = str | os.PathLike[str]
MEGABYTE = 1 << 20
# What word processors and web pages put in, unseen, for spaces and quotes. It is undone if a file does not parse.
_TYPOGRAPHY = str.maketrans("\u00a0\u202f\u201c\u201d\u201e\u2018\u2019", '  """\'\'', "\u200b\ufeff")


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
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in data[:2]:
        encodings = ["utf-16-be" if data[0] == 0 else "utf-16-le"]
    else:
        encodings = ["utf-8", "cp1252"]
    for encoding in encodings:
        with contextlib.suppress(UnicodeDecodeError):
            return data.decode(encoding).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    raise ValueError("not a text file in UTF-8 or UTF-16")


def _parse(path: PathLike, limit: int, language: str, parser: Callable[[str], Any]) -> Any:
    text = decode(read_bytes(path, limit))
    try:
        with contextlib.suppress(ValueError):
            return parser(text)
        return parser(text.translate(_TYPOGRAPHY))
    except RecursionError:
        raise ValueError(f"not valid {language}: nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"not valid {language}: {str(error)[:200]}") from None


def read_json(path: PathLike, limit: int) -> Any:
    return _parse(path, limit, "JSON", json.loads)


def read_toml(path: PathLike, limit: int, lower: bool = False) -> dict[str, Any]:
    def parse(text: str) -> dict[str, Any]:
        if any(line.count(".") > 500 for line in text.split("\n")):
            raise RecursionError  # tomllib's memory grows with the square of a dotted key's length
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
    """Open a file that appears under `path` whole, or not at all."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def write_json(path: PathLike, data: Any, indent: int | None = 1) -> None:
    write_text(path, json.dumps(data, indent=indent, allow_nan=False) + "\n")


def check_writable(path: PathLike) -> None:
    """Refuse an output path now, rather than after the work that was to go there."""
    path = Path(path)
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ValueError(f"cannot write {path}: {folder} is not a writable folder")
