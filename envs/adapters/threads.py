"""Runs a kernel over slices of a batch on several threads.

The kernels release the GIL, so plain Python threads do. Unlike Numba's thread pools, they survive a fork.
"""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

MAX_THREADS = 256
SHORTEST_SLICE = 1024


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="railgym")


def run_in_slices(kernel: Callable[..., Any], arguments: tuple[Any, ...], size: int, threads: int) -> list[Any]:
    """Call `kernel(*arguments, start, stop)` on slices that cover `range(size)`.

    The threads help themselves to slices, so one that wakes late or shares its core holds nobody up.
    """
    if threads == 1:
        return [kernel(*arguments, 0, size)]
    length = max(size // (8 * threads), SHORTEST_SLICE)
    starts = list(range(0, size, length))

    def work() -> list[Any]:
        results: list[Any] = []
        while True:
            try:
                start = starts.pop()
            except IndexError:
                return results
            results.append(kernel(*arguments, start, min(start + length, size)))

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, len(starts)) - 1)]
    try:
        results = work()
    finally:
        wait(helpers)
    return results + [result for helper in helpers for result in helper.result()]
