"""Worker processes on this machine, which end with the work or with their parent."""

import contextlib
import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from multiprocessing.connection import Connection

import loky.process_executor
from loky.backend.context import LokyContext
from loky.backend.process import LokyProcess

from railgym.arena.execution.children import ONE_THREAD, exit_with_parent


class _Process(LokyProcess):
    def kill(self) -> None:
        """Loky falls back on this where it finds neither psutil nor pgrep, but its own does not work."""
        if self.is_alive():
            with contextlib.suppress(OSError):
                os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))


class _Context(LokyContext):
    Process = _Process


def _start_worker(parent: int, lifeline: Connection, safe_path: str) -> None:
    exit_with_parent(parent, lifeline.recv_bytes)
    os.environ["PYTHONSAFEPATH"] = safe_path  # for the programs that an entrant starts
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize  # a worker that keeps a solved table has no leak


@contextlib.contextmanager
def _safe_path() -> Iterator[str]:
    """A random.py in the current folder must not hide the library from a worker or a resource tracker as it starts."""
    before = os.environ.get("PYTHONSAFEPATH", "")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield before
    finally:
        os.environ["PYTHONSAFEPATH"] = before  # Python takes an empty value as none


@contextlib.contextmanager
def process_pool(count: int) -> Iterator[Executor]:
    # Loky warns if it cannot look for a worker's children. Ours end by themselves.
    warnings.filterwarnings("ignore", "Failed to kill subprocesses", module="loky")
    lifeline, parent_end = multiprocessing.Pipe(duplex=False)
    with lifeline, parent_end, _safe_path() as before:
        pool = loky.ProcessPoolExecutor(
            count,
            context=_Context(),
            initializer=_start_worker,
            initargs=(os.getpid(), lifeline, before),
            env=ONE_THREAD,
        )
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)
