"""Locks between processes."""

import errno
import sys
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

LEASE_SECONDS = 30.0  # a lease that is seen to go unrenewed for this long is free
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)


def file_lock(path: Path, seconds: float | None) -> AbstractContextManager[object]:
    """The lock file `path`. Entering it raises TimeoutError if another process still holds it after `seconds`."""
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    if _has_locks(path.parent):
        return filelock.FileLock(path, timeout=-1 if seconds is None else seconds)
    # Only a wait that outlasts the lease can tell a live owner from one that was killed on another machine.
    timeout = -1 if seconds is None else seconds + 1.5 * LEASE_SECONDS
    return filelock.SoftFileLease(path, lease_duration=LEASE_SECONDS, timeout=timeout)


def _has_locks(folder: Path) -> bool:
    """Some network file systems have none, and `FileLock` then fails, or never frees a killed owner's lock."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            fcntl.flock(probe.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in _NO_FLOCK
    return True
