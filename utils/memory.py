"""How much memory this process may use, so that work that needs more is refused before it starts."""

import contextlib
import os
from pathlib import Path

GIGABYTE = 1 << 30
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def memory_limit() -> float:
    """In bytes: the least of the machine's memory, the container's limit and `ulimit -v`; infinite if none is known."""
    limits = [float("inf")]
    with contextlib.suppress(AttributeError, ValueError, ImportError):  # Windows has neither of these
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # no container, or "max"
            limits.append(int(path.read_text()))
    return min(limit for limit in limits if limit > 0)


def check_memory(work: str, needed: float, advice: str) -> None:
    limit = memory_limit()
    if needed > limit:
        sizes = f"about {needed / GIGABYTE:,.1f} GB of memory, but there are {limit / GIGABYTE:,.1f} GB"
        raise ValueError(f"{work} would need {sizes}; {advice}")
