"""Locks between processes."""

import contextlib
import errno
import os
import secrets
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

STALE_SECONDS = 120.0  # a soft lock that has not been touched for this long is free
_POLL_SECONDS = 0.05
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)


@contextlib.contextmanager
def file_lock(path: Path, seconds: float | None) -> Iterator[None]:
    """Hold the lock file `path`. Raises TimeoutError if another process still holds it after `seconds`."""
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    if _has_locks(path.parent):
        with filelock.FileLock(path, timeout=-1 if seconds is None else seconds):
            yield
    else:
        with _soft_lock(path, seconds):
            yield


def _has_locks(folder: Path) -> bool:
    """Some network file systems have none, and filelock may then wait for ever."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            fcntl.flock(probe.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in _NO_FLOCK
    return True


@contextlib.contextmanager
def _soft_lock(path: Path, seconds: float | None) -> Iterator[None]:
    """The lock is held while the file exists. Its owner is written in it, and touches it to show that it lives."""
    owner = f"{socket.gethostname()} {os.getpid()} {secrets.token_hex(8)}"
    started = time.monotonic()
    while not _claim(path, owner):
        if seconds is not None and time.monotonic() - started >= seconds:
            raise TimeoutError(f"another process holds the lock {path}")
        time.sleep(_POLL_SECONDS)
    released = threading.Event()
    threading.Thread(target=_keep_fresh, args=(path, released), daemon=True).start()
    try:
        yield
    finally:
        released.set()
        _remove(path, owner)


def _claim(path: Path, owner: str) -> bool:
    with contextlib.suppress(FileNotFoundError):
        holder = path.read_text("utf-8", "replace")
        if time.time() - path.stat().st_mtime > STALE_SECONDS or _has_ended(holder):
            _remove(path, holder)
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(owner)
    except FileExistsError:
        return False
    return True


def _has_ended(owner: str) -> bool:
    """Whether the owner was a process of this machine that no longer runs."""
    try:
        host, process_id, _ = owner.split()
        if host == socket.gethostname():
            os.kill(int(process_id), 0)  # signal 0 only asks whether it exists
    except (ValueError, OverflowError, PermissionError):
        return False
    except ProcessLookupError:
        return True
    return False


def _remove(path: Path, owner: str) -> None:
    """Remove the lock, unless it has passed to another owner."""
    with contextlib.suppress(FileNotFoundError):
        if path.read_text("utf-8", "replace") == owner:
            path.unlink()


def _keep_fresh(path: Path, released: threading.Event) -> None:
    while not released.wait(STALE_SECONDS / 10):
        with contextlib.suppress(OSError):
            os.utime(path)
