"""The trainer's count of steps and simulator calls. The environments add to it, so a learner need not."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Count:
    steps: int = 0
    simulator_calls: int = 0


_CURRENT: ContextVar[Count | None] = ContextVar("count", default=None)


@contextlib.contextmanager
def counting_into(count: Count) -> Iterator[None]:
    token = _CURRENT.set(count)
    try:
        yield
    finally:
        _CURRENT.reset(token)


def add_to(env_count: Count, steps: int, simulator_calls: int) -> None:
    """Add to an environment's own count, and to that of the run whose learner is at work."""
    for count in (env_count, _CURRENT.get()):
        if count is not None:
            count.steps += steps
            count.simulator_calls += simulator_calls
