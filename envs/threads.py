"""Runs a kernel over slices of a batch on several threads.

The kernels release the GIL, so plain Python threads do. Unlike Numba's thread pools, they survive a fork.
"""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

MAX_THREADS = 256


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="railgym")


def run_in_slices(kernel: Callable[..., Any], arguments: tuple[Any, ...], size: int, threads: int) -> list[Any]:
    """Call `kernel(*arguments, start, stop)` on `threads` slices that cover `range(size)`."""
    if threads == 1:
        return [kernel(*arguments, 0, size)]
    cuts = [size * index // threads for index in range(threads + 1)]
    pool = _pool(os.getpid())
    others = [pool.submit(kernel, *arguments, start, stop) for start, stop in zip(cuts[1:], cuts[2:])]
    return [kernel(*arguments, 0, cuts[1]), *(other.result() for other in others)]
