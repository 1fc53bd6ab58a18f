"""Locks between processes."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def file_lock(path: Path, seconds: float | None) -> Iterator[None]:
    """Hold the lock file `path`. Raises TimeoutError if another process still holds it after `seconds`."""
    import filelock

    with filelock.FileLock(path, timeout=-1 if seconds is None else seconds):
        yield
