"""Marks the work that railgym does once and then caches, such as compiling, so that a clock can leave it out."""

import contextlib
import threading
from collections.abc import Callable, Iterator

listeners: list[Callable[[bool], None]] = []  # each is called with True as such work starts, and False as it ends
_local = threading.local()


@contextlib.contextmanager
def one_off_work() -> Iterator[None]:
    """Listeners hear only of the outermost of nested uses."""
    if getattr(_local, "is_working", False):
        yield
        return
    _announce(True)
    try:
        yield
    finally:
        _announce(False)


def _announce(is_working: bool) -> None:
    _local.is_working = is_working
    for listener in listeners:
        listener(is_working)
