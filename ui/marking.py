"""What the teacher's marking and the student's check need besides `arena`."""

import argparse
import contextlib
from typing import Any

from railgym.agents.source import parse_agents
from railgym.ui import cli


def add_flags(parser: cli.Parser) -> None:
    add = parser.add_argument
    add("--games", "--marks-games", type=int, metavar="N", help="how many for each student (default: 400)")
    add("--move-seconds", type=float, metavar="S", help="the CPU time for a move (default: 5)")
    add("--memory-gb", type=float, metavar="GB", help="for each student (default: 1.5)")
    add("--against", metavar="AGENT", help="the agent that each student plays (default: greedy-v0)")
    add("--points", type=float, metavar="N", help="turn the scores into points, of which this is the most")
    meaning = "the part of the points that an agent or a score gets (default: random=0, and 1 for --against)"
    add("--scale", nargs="+", action=_AddAnchors, metavar="ANCHOR=PART", help=meaning)
    add("--zero-unplayed", action="store_true", help="give 0 to work that finished no game (default: no mark)")
    parser.add_rule_flags()


class _AddAnchors(argparse.Action):
    def __call__(self, parser: Any, flags: argparse.Namespace, texts: Any, option_string: str | None = None) -> None:
        for text in texts:
            anchor, _, part = text.rpartition("=")
            with contextlib.suppress(ValueError):
                anchor = float(anchor)
            try:
                vars(flags).setdefault("scale", {})[anchor] = float(part if anchor != "" else "")
            except ValueError:
                parser.error(f"--scale takes anchors such as greedy=0.6 or 0.8=1, not {text!r}")


def check_gradebook(export: str, columns: dict[str, Any], settings: dict[str, Any]) -> None:
    """Refuse, before the games, an export that could not be filled in."""
    from railgym.arena.classroom.gradebook import Gradebook
    from railgym.arena.classroom.submissions import read_class

    if "points" not in settings:
        raise ValueError("--gradebook needs --points, the most that a student can get")
    uploads = [submission.upload for submission in read_class(parse_agents(settings["submissions"])).submissions]
    Gradebook(export, uploads, **columns)
