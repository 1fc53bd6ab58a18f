"""Where the work is done: in this process, in worker processes, or on a Dask cluster."""

import collections
import contextlib
import importlib.metadata
import itertools
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, wait
from typing import Any

from threadpoolctl import threadpool_limits

from railgym.arena.execution.cluster import connect, is_lost, scheduler_error
from railgym.utils.cleanup import cleanup_on_signals
from railgym.utils.validation import check_int, check_str

MAX_WORKERS = 1024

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
            self._client = self._stack.enter_context(connect(self.cluster))
            self._executor = self._client.get_executor(pure=False)
        elif self.count > 1:
            from railgym.arena.execution.pool import process_pool

            self._executor = self._stack.enter_context(process_pool(self.count))
        else:
            self._stack.enter_context(threadpool_limits(1, user_api="blas"))  # so sums round as in a worker
        return self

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
            if self.cluster is not None and is_lost(self._client, error):
                raise scheduler_error(self.cluster, "was lost") from error
            raise

    def _result(self, future: Future[Any]) -> Any:
        """A job that is submitted just as the scheduler is lost never ends, so the connection is watched too."""
        while self._client is not None and not wait([future], timeout=1).done:
            if self._client.status != "running":
                raise CancelledError
        return future.result()


def pack(value: object) -> bytes:
    import cloudpickle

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
