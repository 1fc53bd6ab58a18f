"""What the benchmarks share: repeats that take turns, cores, and Markdown tables."""

import contextlib
import json
import os
import platform
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

REPEATS = 5
GAMES: dict[str, dict[str, Any]] = {"choo_choo": {"mode": "switcher"}, "wagon_dice": {}}
CHOO_MODES = [{"mode": mode, "face_down": down} for mode in ("die", "wishes", "switcher") for down in (False, True)]
SEED = 2026  # of the games that score an agent
_WATCH = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def in_turns(trials: Mapping[str, Callable[[], float]], repeats: int = REPEATS) -> dict[str, list[float]]:
    """Warm each trial up, then run them in turn, so that a slow spell of the machine hits all alike."""
    for trial in trials.values():
        trial()
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(repeats)]
    return {name: [results[name] for results in rounds] for name in trials}


@contextlib.contextmanager
def cores(count: int) -> Iterator[None]:
    """Keep this thread, and the threads and processes that it starts, on `count` cores where the system can."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def spread(values: Sequence[float], style: str = ",.0f") -> str:
    return f"{statistics.median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    return spread([a / b for a, b in zip(ours, theirs)], ",.2f")


def show(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def run_python(*arguments: object, python: object = sys.executable, **details: Any) -> str:
    command = [str(python), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, **details).stdout


def with_peak_memory(program: str, *arguments: object, **details: Any) -> tuple[Any, float]:
    """The JSON line that a program prints, and the peak megabytes of its largest process.

    A process inherits the peak of the one that starts it, so a small one stands in between.
    """
    printed, peak = run_python("-c", _WATCH, "-c", program, *arguments, **details).splitlines()
    return json.loads(printed), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    model = next((line.partition(":")[2].strip() for line in lines if "model name" in line), platform.processor())
    return f"{model}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"
