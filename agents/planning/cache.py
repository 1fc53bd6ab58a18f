"""Solved tables on disk. One process computes a table; the others wait for it and map the same file.

A file has a JSON header, padded to 4,096 bytes, and then its arrays, each padded to 8 bytes.
The header holds the format version, the arrays' shapes and a SHA-256 of those, of the data and of what was asked
for. Any mismatch means a rebuild.
"""

import contextlib
import hashlib
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from railgym.utils import files
from railgym.utils.arrays import Array
from railgym.utils.locks import file_lock
from railgym.utils.one_off import one_off_work

VERSION = 1
_HEADER = 4096
_ALIGNMENT = 8

Solution = dict[str, Array]
_opened: dict[tuple[Path, str], tuple[Any, Solution]] = {}


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("RAILGYM_CACHE") or platformdirs.user_cache_dir("railgym")).expanduser()


def cached(name: str, question: object, compute: Callable[[], Solution]) -> Solution:
    """The table for `question`, which must be JSON and name the rules and the solver's version."""
    solution = load(name, question)
    if solution is None:
        path, asked = _locate(name, question)
        with one_off_work():
            solution = _build(path, asked, compute)
        _opened[path, asked] = (_identity(path), solution)
    return solution


def load(name: str, question: object) -> Solution | None:
    """The table, if the cache has it whole. Nothing is computed."""
    solution = already_open(name, question)
    if solution is None:
        path, asked = _locate(name, question)
        _remove_leftovers(path.parent)
        with one_off_work():
            solution = _open(path, asked)
        if solution:
            _opened[path, asked] = (_identity(path), solution)
    return solution


def already_open(name: str, question: object) -> Solution | None:
    """The table, if this process has opened it and its file has not changed since."""
    path, asked = _locate(name, question)
    known = _opened.get((path, asked))
    return known[1] if known and known[0] == _identity(path) else None


def _locate(name: str, question: object) -> tuple[Path, str]:
    asked = json.dumps(question)
    return cache_folder() / f"{name}-{hashlib.sha256(asked.encode()).hexdigest()[:16]}.table", asked


def _remove_leftovers(folder: Path) -> None:
    """Delete what killed writers left behind. A writer that still runs holds its table's lock."""
    for partial in folder.glob("*-*.partial"):
        with contextlib.suppress(OSError), file_lock(partial.with_suffix(".lock"), 0):
            partial.unlink()


def _identity(path: Path) -> Any:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


def _build(path: Path, asked: str, compute: Callable[[], Solution]) -> Solution:
    solution = None
    try:
        with _only_writer(path):
            if opened := _open(path, asked):
                return opened
            path.unlink(missing_ok=True)  # a damaged table must not take the room of the new one
            solution = compute()
            _write(path, asked, solution)
    except OSError as error:
        warnings.warn(f"solved tables cannot be kept in {path.parent} ({error}); set RAILGYM_CACHE", stacklevel=1)
    return _open(path, asked) or solution or compute()


@contextlib.contextmanager
def _only_writer(path: Path) -> Iterator[None]:
    lock = path.with_suffix(".lock")
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(file_lock(lock, 1))
        except TimeoutError:
            print("railgym: waiting for another process that is solving the same game.", file=sys.stderr)
            held.enter_context(file_lock(lock, None))
        yield


def _checksum(asked: str, shapes: Any, parts: list[Array]) -> str:
    digest = hashlib.sha256(json.dumps([asked, shapes]).encode())
    for part in parts:
        digest.update(part.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _write(path: Path, asked: str, solution: Solution) -> None:
    """Write atomically, under the lock. The unfinished file is named after the table, so that it can be found again."""
    shapes = [[name, array.dtype.str, array.shape] for name, array in solution.items()]
    parts = [part for array in solution.values() for part in (array, np.zeros(-array.nbytes % _ALIGNMENT, np.uint8))]
    header = files.format_header("table", VERSION) | {"arrays": shapes, "sha256": _checksum(asked, shapes, parts)}
    partial = path.with_suffix(".partial")
    try:
        with open(partial, "wb") as file:
            file.write(json.dumps(header).encode().ljust(_HEADER))
            for part in parts:
                file.write(part.data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _open(path: Path, asked: str) -> Solution | None:
    try:
        raw = np.asarray(np.memmap(path, np.uint8, mode="c"))
        header, data = json.loads(raw[:_HEADER].tobytes()), raw[_HEADER:]
        files.check_format(header, "table", VERSION)
        if header["version"] != VERSION or header["sha256"] != _checksum(asked, header["arrays"], [data]):
            return None
    except (OSError, ValueError, KeyError, RecursionError):
        return None
    solution = {}
    for name, dtype, shape in header["arrays"]:
        size = np.dtype(dtype).itemsize * int(np.prod(shape))
        solution[name] = data[:size].view(dtype).reshape(shape)
        data = data[size + -size % _ALIGNMENT :]
    return solution
