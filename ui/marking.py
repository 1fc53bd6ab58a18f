"""The flags that the teacher's marking and the student's check have in common."""

import argparse
import contextlib
from typing import Any

from railgym.arena.classroom.marking import MEMORY_GB, RIVAL


def add_marking_flags(group: Any) -> None:
    add = group.add_argument
    add("--against", default=RIVAL, metavar="AGENT", help=f"the agent that each student plays (default: {RIVAL})")
    add("--points", type=float, metavar="N", help="turn the scores into points, of which this is the most")
    meaning = "the part of the points that an agent or a score gets (default: random=0, and 1 for --against)"
    add("--scale", nargs="+", action="extend", metavar="ANCHOR=PART", help=meaning)
    add("--memory-gb", type=float, default=MEMORY_GB, metavar="GB", help=f"for each student (default: {MEMORY_GB})")


def marking_settings(flags: argparse.Namespace) -> dict[str, Any]:
    settings = {name: getattr(flags, name) for name in ("seed", "move_seconds", "memory_gb", "points")}
    return settings | {"scale": flags.scale and dict(map(_read_anchor, flags.scale))}


def _read_anchor(text: str) -> tuple[str | float, float]:
    name, _, part = text.rpartition("=")
    anchor: str | float = name
    with contextlib.suppress(ValueError):
        anchor = float(name)
    with contextlib.suppress(ValueError):
        if name:
            return anchor, float(part)
    raise ValueError(f"--scale takes anchors such as greedy=0.6 or 0.8=1, not {text!r}")
