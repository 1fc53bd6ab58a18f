"""`arena.mark` and `arena.check`: a class's marks, and one student's verdict from the same code."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from railgym.agents.source import AgentSource, Kind, parse_agent, parse_agents
from railgym.arena.api.jobs import run
from railgym.arena.api.results import Results
from railgym.arena.classroom.marking import GAMES, MEMORY_GB, MOVE_SECONDS, RIVAL, Marking
from railgym.arena.classroom.submissions import read_class
from railgym.arena.execution.workers import Workers
from railgym.envs.registry import load_game
from railgym.utils import files
from railgym.utils.cleanup import cleanup_on_signals
from railgym.utils.validation import brief

_MARKING_SETTINGS = ("games", "points", "scale", "seed", "move_seconds", "memory_gb")


def _read_time(due: str | datetime | None) -> datetime | None:
    try:
        if isinstance(due, str) and ":" not in due:  # it could mean the start of that day, or its end
            raise ValueError
        return None if due is None else (due if isinstance(due, datetime) else datetime.fromisoformat(due)).astimezone()
    except (ValueError, TypeError):
        raise ValueError(f"due must be a date and a time, such as '2027-01-15 23:59', not {brief(due)}") from None


def mark(
    game: str,
    submissions: Any,
    *,
    against: Any = RIVAL,
    games: int = GAMES,
    points: float | None = None,
    scale: Mapping[str | float, float] | None = None,
    due: str | datetime | None = None,
    seed: int | None = 0,
    move_seconds: float = MOVE_SECONDS,
    memory_gb: float = MEMORY_GB,
    trust_zip: bool = False,
    journal: files.PathLike | None = None,
    workers: int = 1,
    **options: Any,
) -> Results:
    """Mark each student's agent by its score against a fixed agent. It runs the students' code, and is no sandbox.

    In a plain folder, each script, folder or zip is one student's. A loose script also gets the files beside it that
    its text names. A folder or a zip that wraps the class is looked through, and so are sections that have a folder or
    a zip for each student. A section of loose scripts looks like one student's folder, so it is only listed; name it
    beside the download. Canvas calls a file `helper-1.py` when it is handed in again, and that number is taken off.

    Only caches and virtual environments are passed over in silence. One student may have 5,000 files and 200 MB, and a
    class's zip 40 times as much. A zip with a link, or with a path that leads out of its folder, is not unpacked. Names
    from Windows are read in its Western European code page.

    The first and the last 1,000 bytes of what a student prints go into the feedback. The time that railgym needs to
    compile its own code, or to solve a game once, is never on a student's clock. A student's own Numba code is, so it
    should be compiled in `make_agent`.

    Args:
        game: "choo_choo" or "wagon_dice".
        submissions: A download from Moodle, Canvas, Blackboard or Gradescope, or a plain folder or zip; or a list.
        against: The agent, or its name, that fills the other seats.
        games: How many games each student plays.
        points: The most points that a student can get. Without it, there are only scores.
        scale: The part of the points, from 0 to 1, that each of some agents or scores gets. The default is
            `{"random": 0, against: 1}`.
        due: The deadline, for downloads that say when the work was handed in. Without a zone, it is local time.
        seed: Fixes the deals and the agents' seeds, which are the same for every student.
        move_seconds: The time limit for each move.
        memory_gb: The limit of each student's process. Only Linux holds a process to it.
        trust_zip: Allows SB3 zips, which are opened only in the student's own process.
        journal: A folder for each student's outcome. The same call then plays only what is new or changed.
        workers: How many students play at once. The marks do not depend on it.
        **options: The game's rule options.
    """
    pool, rules, rival = Workers(workers), load_game(game, **options), parse_agent(against, trust_zip)
    sources = parse_agents(submissions if isinstance(submissions, list) and submissions else [submissions], trust_zip)
    with cleanup_on_signals():
        found = read_class(sources, _read_time(due))
        return run(Marking(rules, found, rival, games, points, scale, seed, move_seconds, memory_gb, journal), pool)


def check(
    game: str, submission: files.PathLike, *, against: Any = RIVAL, trust_zip: bool = False, **settings: Any
) -> Results:
    """Mark one student's work as `mark` would. It plays from a copy, without the files beside it.

    Args:
        game: "choo_choo" or "wagon_dice".
        submission: What the student hands in: a script, a folder or a zip.
        against: As for `mark`.
        trust_zip: As for `mark`.
        **settings: The game's rule options; and `games`, `points`, `scale`, `seed`, `move_seconds` and `memory_gb`.
    """
    if not Path(submission).exists():
        raise ValueError(f"{submission} does not exist")
    limits = {name: settings.pop(name) for name in _MARKING_SETTINGS if name in settings}
    rules, rival = load_game(game, **settings), parse_agent(against, trust_zip)
    source = AgentSource(str(submission), Kind.COLLECTION, Path(submission), trust_zip)
    with cleanup_on_signals():
        return run(Marking(rules, read_class([source], is_one_student=True), rival, **limits), Workers())
