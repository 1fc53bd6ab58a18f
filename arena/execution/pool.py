"""Worker processes on this machine, which end with the work or with their parent."""

import contextlib
import multiprocessing
import os
import signal
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from multiprocessing.connection import Connection

import loky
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


def _start_worker(parent: int, lifeline: Connection) -> None:
    exit_with_parent(parent, lifeline.recv_bytes)


@contextlib.contextmanager
def process_pool(count: int) -> Iterator[Executor]:
    # Loky warns if it cannot look for a worker's children. Ours end by themselves.
    warnings.filterwarnings("ignore", "Failed to kill subprocesses", module="loky")
    lifeline, own_end = multiprocessing.Pipe(duplex=False)
    with lifeline, own_end:
        pool = loky.ProcessPoolExecutor(
            count, context=_Context(), initializer=_start_worker, initargs=(os.getpid(), lifeline), env=ONE_THREAD
        )
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)
