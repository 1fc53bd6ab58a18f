"""Solved tables on disk. One process computes a table; the others wait for it, and map the same files.

A table is a folder with an .npy file for each array. Its list of checksums is written last.
"""

import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path

import filelock
import numpy as np

from railgym.envs.core.game import Array
from railgym.envs.core.jit import one_off_work
from railgym.utils import files

Solution = dict[str, Array]

_CHECKSUMS = "checksums.json"
_opened: dict[Path, tuple[object, Solution]] = {}  # each with the stamp that its files had


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("RAILGYM_CACHE") or platformdirs.user_cache_dir("railgym")).expanduser()


def cached(name: str, question: object, compute: Callable[[], Solution]) -> Solution:
    """The table for `question`, which must be JSON and name the rules and the solver's version."""
    solution = already_open(name, question) or load(name, question)
    if solution is None:
        folder = _folder(name, question)
        try:
            with one_off_work(), filelock.FileLock(folder.with_suffix(".lock")):
                solution = _open(folder)
                if solution is None:
                    shutil.rmtree(folder, ignore_errors=True)  # a damaged table must not take the room of the new one
                    solution = compute()
                    _write(folder, solution)
                    solution = _open(folder) or solution  # a mapped table takes no memory of its own
        except OSError as error:
            warnings.warn(f"solved tables cannot be kept in {folder} ({error}); set RAILGYM_CACHE", stacklevel=1)
            solution = solution or compute()
        _opened[folder] = _stamp(folder), solution
    return solution


def load(name: str, question: object) -> Solution | None:
    """The table, if the cache has it whole. Nothing is computed."""
    folder, solution = _folder(name, question), already_open(name, question)
    if solution is None and (solution := _open(folder)):
        _opened[folder] = _stamp(folder), solution
    return solution


def already_open(name: str, question: object) -> Solution | None:
    """The table, if this process has opened it and its files have not changed since."""
    folder = _folder(name, question)
    stamp, solution = _opened.get(folder, (None, None))
    return solution if stamp == _stamp(folder) else None


def _stamp(folder: Path) -> object:
    return {(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in folder.glob("*.npy")}


def _folder(name: str, question: object) -> Path:
    return cache_folder() / f"{name}-{hashlib.sha256(json.dumps(question).encode()).hexdigest()[:16]}"


def _checksum(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write(folder: Path, solution: Solution) -> None:
    folder.mkdir()
    for name, array in solution.items():
        np.save(folder / f"{name}.npy", array)
    files.write_json(folder / _CHECKSUMS, {name: _checksum(folder / f"{name}.npy") for name in solution})


def _open(folder: Path) -> Solution | None:
    try:
        checksums = dict(files.read_json(folder / _CHECKSUMS, files.MEGABYTE))
        with one_off_work():
            if any(_checksum(folder / f"{name}.npy") != checksum for name, checksum in checksums.items()):
                return None
    except (OSError, ValueError, TypeError):
        return None
    return {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c")) for name in checksums}
