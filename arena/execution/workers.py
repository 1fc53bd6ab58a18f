"""Where the work is done: in this process, in worker processes that end with it, or on a Dask cluster."""

import collections
import contextlib
import importlib.metadata
import itertools
import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, wait
from typing import Any, NoReturn

import cloudpickle
import loky.process_executor
from threadpoolctl import threadpool_limits

from railgym.utils import check_int, check_str
from railgym.utils.cleanup import cleanup_on_signals

_LIBRARIES = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")  # torch heeds the first
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in _LIBRARIES}
ONE_THREAD["VECLIB_MAXIMUM_THREADS"] = "1"  # Accelerate, on macOS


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


MAX_WORKERS = 1024
TIMEOUT = 10  # seconds, for reaching a scheduler

_one_job_at_a_time = threading.RLock()  # jobs seed global generators, which a Dask worker's threads would share


class Workers:
    """Use as a context manager. `map` gives results in the order of the jobs, however many workers there are."""

    def __init__(self, workers: int = 1, cluster: str | None = None) -> None:
        self.count = check_int("workers", workers, 1, MAX_WORKERS)
        self.cluster = None if cluster is None else check_str("cluster", cluster)
        if self.cluster is not None and self.count > 1:
            raise ValueError("give workers or cluster, not both")
        self._executor: Executor | None = None
        self._client: Any = None
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> "Workers":
        if self.cluster is not None:
            self._executor = self._connect(self.cluster)
        elif self.count > 1:
            self._executor = self._start_processes()
        else:
            self._stack.enter_context(threadpool_limits(1, user_api="blas"))  # so sums round as in a worker
        return self

    def _start_processes(self) -> Executor:
        lifeline, _ = map(self._stack.enter_context, multiprocessing.Pipe(duplex=False))
        # A random.py in the current folder must not hide the library from a worker or a resource tracker as it starts.
        before = os.environ.get("PYTHONSAFEPATH", "")  # Python takes an empty value as none
        os.environ["PYTHONSAFEPATH"] = "1"
        self._stack.callback(os.environ.update, PYTHONSAFEPATH=before)
        start = {"initializer": _start_worker, "initargs": (os.getpid(), lifeline, before)}
        pool = loky.ProcessPoolExecutor(self.count, env=ONE_THREAD, **start)
        self._stack.callback(pool.shutdown, kill_workers=True)
        return pool

    def _connect(self, address: str) -> Executor:
        try:
            from distributed import Client
        except ImportError:
            raise ValueError("a cluster needs Dask: install railgym with the extra [cluster]") from None
        if not address.strip():
            raise ValueError("cluster must be the scheduler's address, such as tcp://HOST:8786")
        try:
            self._client = Client(address, timeout=TIMEOUT, set_as_default=False)
        except OSError as error:
            raise self._scheduler_error("cannot be reached") from error
        for logger in map(logging.getLogger, ("distributed.client", "distributed.batched", "tornado.application")):
            self._stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)  # they would tell of a lost scheduler in tracebacks
        self._stack.enter_context(contextlib.suppress(OSError, CancelledError))  # closing fails if it has gone
        self._stack.callback(self._client.close, timeout=TIMEOUT)
        return self._client.get_executor(pure=False)

    def _scheduler_error(self, what_happened: str) -> OSError:
        advice = "once it runs, repeat the command with --resume (from Python, repeat the call with the same journal)"
        return OSError(f"the Dask scheduler at {self.cluster} {what_happened}; {advice}")

    def __exit__(self, *error: Any) -> None:
        self._stack.close()

    @property
    def is_this_process(self) -> bool:
        return self._executor is None

    def map(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
        if self._executor is None:
            yield from map(function, jobs)
            return
        try:
            threads = self.count if self._client is None else max(sum(self._client.nthreads().values()), 4)
            submitted = (self._executor.submit(_run, _version(), function, pack(job)) for job in jobs)
            running = collections.deque(itertools.islice(submitted, 4 * threads))
            while running:
                yield self._result(running.popleft())
                running.extend(itertools.islice(submitted, 1))
        except Exception as error:
            if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
                raise OSError("a worker process died; if an entrant ended it, pass --move-seconds") from error
            is_cut_off = isinstance(error, CancelledError) or type(error).__name__ == "CommClosedError"
            if self._client is not None and (is_cut_off or self._client.status != "running"):
                raise self._scheduler_error("was lost") from error
            raise

    def _result(self, future: Future[Any]) -> Any:
        """A job that is submitted just as the scheduler is lost never ends, so the connection is watched too."""
        while self._client is not None and not wait([future], timeout=1).done:
            if self._client.status != "running":
                raise CancelledError
        return future.result()


def _start_worker(parent: int, lifeline: Any, safe_path: str) -> None:
    exit_with_parent(parent, lifeline.recv_bytes)
    os.environ["PYTHONSAFEPATH"] = safe_path  # for the programs that an entrant starts
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize  # a worker that keeps a solved table has no leak


def pack(value: object) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise ValueError(f"an agent cannot be sent to another process ({error}); name it as file.py:factory") from None


def _version() -> str:
    return importlib.metadata.version("railgym")


def _run(version: str, function: Callable[[Any], Any], job: bytes) -> Any:
    if version != _version():
        raise ValueError(f"a worker has railgym {_version()}, but this is {version}; install the same on all")
    with cleanup_on_signals(), _one_job_at_a_time, threadpool_limits(1):
        return function(pickle.loads(job))
