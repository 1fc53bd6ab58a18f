"""The connection to a Dask scheduler, and what to say when it fails."""

import contextlib
import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

TIMEOUT = 10  # seconds


def scheduler_error(address: str, what_happened: str) -> OSError:
    advice = "once it runs, repeat the command with --resume (from Python, repeat the call with the same journal)"
    return OSError(f"the Dask scheduler at {address} {what_happened}; {advice}")


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a cluster needs Dask: install railgym with the extra [cluster]") from None
    if not address.strip():
        raise ValueError("cluster must be the scheduler's address, such as tcp://HOST:8786")
    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed.client", "distributed.batched", "tornado.application")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)  # they would tell of a lost scheduler in tracebacks
        try:
            client = Client(address, timeout=TIMEOUT, set_as_default=False)
        except OSError as error:
            raise scheduler_error(address, "cannot be reached") from error
        stack.callback(_close, client)
        yield client


def _close(client: Any) -> None:
    with contextlib.suppress(OSError, CancelledError):  # the scheduler has gone, so there is nothing to take leave of
        client.close(timeout=TIMEOUT)


def is_lost(client: Any, error: Exception) -> bool:
    """Whether an error came from losing the scheduler, rather than from a job."""
    from distributed.comm import CommClosedError

    return client.status != "running" or isinstance(error, CancelledError | CommClosedError)
