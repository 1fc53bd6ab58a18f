"""Locks between processes."""

from contextlib import AbstractContextManager
from pathlib import Path

import filelock


def file_lock(path: Path, seconds: float) -> AbstractContextManager[object]:
    return filelock.FileLock(path, timeout=seconds)
