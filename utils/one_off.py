"""Marks the work that railgym does once and then caches, such as compiling, so that a clock can leave it out."""

import contextlib
from collections.abc import Callable, Iterator

listeners: list[Callable[[int], None]] = []  # each is called with 1 as such work starts, and with -1 as it ends


@contextlib.contextmanager
def one_off_work() -> Iterator[None]:
    for listener in listeners:
        listener(1)
    try:
        yield
    finally:
        for listener in listeners:
            listener(-1)
