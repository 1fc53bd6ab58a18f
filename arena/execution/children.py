"""What every process that the arena starts has in common."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import NoReturn

ONE_THREAD = {
    "OMP_NUM_THREADS": "1",  # also torch
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "BLIS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",  # Accelerate, on macOS
    "NUMBA_NUM_THREADS": "1",
    "NUMEXPR_NUM_THREADS": "1",
}


def kill_group(leader: int) -> None:
    """Kill the process group of `leader`, if it leads one. Windows has no such groups."""
    if os.name == "posix":
        with contextlib.suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def leave() -> NoReturn:
    """End this process, and all that it has started in its group."""
    kill_group(os.getpid())
    os._exit(1)


def exit_with_parent(parent: int, read_pipe: Callable[[], object]) -> None:
    """Leave Ctrl-C to the parent process, and end this one when that is gone, even by kill -9.

    Args:
        parent: The parent's process id.
        read_pipe: Reads from a pipe that the parent holds open, until it closes. Every system closes the pipes of a
            process that ends.
    """

    def watch_pipe() -> None:
        with contextlib.suppress(EOFError, OSError):
            read_pipe()
        leave()

    def watch_id() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        leave()

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch_pipe, daemon=True).start()
    if os.name == "posix":  # there, a fork of the parent could keep the pipe open
        threading.Thread(target=watch_id, daemon=True).start()
