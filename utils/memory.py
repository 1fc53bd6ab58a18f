"""How much memory and disk this process may use, so that work that needs more is refused before it starts."""

import contextlib
import os
import shutil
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


def check_disk(work: str, needed: float, folder: Path, advice: str) -> None:
    """Refuse work that is to write `needed` bytes into a folder, which need not exist yet."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise ValueError(f"{work} would need to write in {folder}, which is not a writable folder; {advice}")
    free = shutil.disk_usage(existing).free
    if needed > free:
        sizes = f"about {needed / GIGABYTE:,.1f} GB of disk in {folder}, but {free / GIGABYTE:,.1f} GB are free"
        raise ValueError(f"{work} would need {sizes}; {advice}")


def limit_memory(gigabytes: float) -> None:
    """From now on this process gets a MemoryError past that size. Only Linux holds it to that."""
    with contextlib.suppress(ImportError, ValueError):  # Windows; a lower limit that it already has
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (int(gigabytes * GIGABYTE),) * 2)
