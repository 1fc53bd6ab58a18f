"""`arena.mark` and `arena.check`: a class's marks, and one student's verdict from the same code."""

import contextlib
import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from railgym.agents.pretrained import shipped_checksums
from railgym.agents.runs import checksum, library_versions
from railgym.agents.source import AgentSource, Kind, parse_agent, parse_agents
from railgym.arena.classroom import report
from railgym.arena.classroom.submissions import Class, OneStudent, Submission, read_class
from railgym.arena.execution.entrant import Entrant, Feedback, RunningAgent, with_likely_fix
from railgym.arena.execution.host import SubprocessAgent, end_hosts, subprocesses
from railgym.arena.execution.match import Chunk, play_chunk, start_agent
from railgym.arena.execution.tally import identity
from railgym.arena.execution.workers import Workers
from railgym.arena.reports.report import mention
from railgym.arena.results import Results, run
from railgym.arena.stats.deals import Schedule
from railgym.arena.tournament.report import Mark
from railgym.arena.tournament.summary import Standing
from railgym.envs.core.game import Game, load_game
from railgym.utils import brief, check_float, check_int, check_seed, files, without_folder
from railgym.utils.cleanup import cleanup_on_signals

STUDENT, OPPONENT = 0, 1  # their numbers at the table


@dataclass(frozen=True)
class Exam:
    """All that a mark depends on, besides the work. Everyone gets the same deals and the same seeds."""

    game: Game
    rival: Entrant
    games: int
    seed: int
    move_seconds: float
    memory_gb: float

    @property
    def deals(self) -> int:
        return math.ceil(self.games / self.game.num_players)

    def key(self, digest: str, trust_zip: bool) -> str:
        rival = (self.rival.version, self.rival.factory and self.rival.factory.source)
        settings = (self.game.name, self.game.options, self.deals, self.seed, self.move_seconds, self.memory_gb)
        return checksum(repr((digest, trust_zip, rival, settings, library_versions())).encode())[:32]


def sit(job: tuple[Exam, Entrant]) -> report.Outcome:
    exam, entrant = job
    games = exam.deals * exam.game.num_players
    if entrant.defect is not None:
        return report.Outcome(Mark(0.0, 0.0, 0.0, games, games), {"fault": entrant.defect}, [])
    if entrant.submitted:
        entrant = replace(entrant.copy(), memory_gb=exam.memory_gb)
    running: list[RunningAgent] = []

    def start(player: Entrant, game: Game, seed: int, seconds: float, seats: int) -> RunningAgent:
        starter = SubprocessAgent if player.submitted else start_agent
        running.append(starter(player, game, seed, seconds if player.submitted else None, seats))
        return running[-1]

    schedule = Schedule(np.array([[STUDENT, *[OPPONENT] * (exam.game.num_players - 1)]]), exam.deals, sampled=False)
    entrants, settings = {STUDENT: entrant, OPPONENT: exam.rival}, (False, False, exam.move_seconds, 0, False)
    chunk = Chunk(exam.game, exam.seed, range(exam.deals), exam.deals, schedule.tables, entrants, *settings)
    try:
        figures = Standing(exam.game, schedule, play_chunk(chunk, start), STUDENT).figures()
        if fault := running[OPPONENT].fault:
            raise ValueError(f"{exam.rival.name}, which the students play against, failed: {fault}")
        mark = Mark(figures.score, figures.low, figures.high, games, figures.forfeits)
        return report.Outcome(mark, _feedback(entrant, running[STUDENT]), _doubts(entrant, running[STUDENT]))
    finally:
        end_hosts()
        entrant.remove_copy()


def _feedback(entrant: Entrant, agent: RunningAgent) -> Feedback:
    feedback = agent.add_loading_prints(agent.feedback)
    if "fault" in feedback and entrant.path:
        feedback["fault"] = without_folder(feedback["fault"], entrant.path.parent)
    return with_likely_fix(feedback)


def _doubts(entrant: Entrant, agent: RunningAgent) -> list[str]:
    ours = list(agent.built_in)
    if entrant.kind is Kind.ARRAYS and not agent.fault:
        ours += filter(None, [shipped_checksums().get(checksum(entrant.agent.weights()))])
    doubts = [f"it loads railgym's own {' and '.join(ours)}"] if ours else []
    remarks = (agent.remark or "").split(". It ")
    return doubts + [f"it {remark}" for remark in remarks if remark and "rules unknown" not in remark]


def _read_outcome(path: Path) -> report.Outcome | None:
    with contextlib.suppress(ValueError):  # missing or damaged, so its games are played
        return files.from_plain(files.read_json(path, files.MEGABYTE), report.Outcome)
    return None


def _write_outcome(path: Path, outcome: report.Outcome) -> None:
    try:
        files.write_json(path, files.to_plain(outcome))
    except OSError as error:
        warnings.warn(f"progress cannot be saved in {path.parent}: {error.strerror or error}", stacklevel=1)


GAMES, MAX_GAMES = 400, 100_000
RIVAL = "greedy-v0"
MOVE_SECONDS = 5.0
MEMORY_GB = 1.5


def _score_of(name: str, exam: Exam, against: AgentSource) -> float:
    """On the students' own deals. At a table of itself, an agent has the fair share."""
    anchor = against if name == against.name else parse_agent(name, against.trust_zip)
    if anchor.origin == against.origin:
        return 1 / exam.game.num_players
    return sit((exam, _fixed_agent(anchor, exam.game))).mark.score


@dataclass
class Marking:
    """`arena.mark` explains the fields."""

    exam: Exam
    found: Class
    points: float | None
    scale: list[report.Anchor]
    journal: Path | None
    zero_unplayed: bool
    due: datetime | None

    def __post_init__(self) -> None:
        self.entered = [work for work in self.found.submissions if work.entrant]
        self.games_each = self.exam.deals * self.exam.game.num_players
        self.num_games = len(self.entered) * self.games_each

    @subprocesses()
    def play(self, workers: Workers, resume: bool, progress: Callable[[int], None]) -> report.MarkingResults:
        """Without `resume`, one with a fault plays again, since the teacher may have installed what it lacked."""
        exam, rival, known, keys = self.exam, identity(self.exam.rival), {}, {}
        jobs: dict[str, tuple[Exam, Entrant]] = {}
        for work in self.entered:
            assert work.entrant is not None
            key = keys[id(work)] = exam.key(f"{work.entrant.defect or work.digest} {rival}", work.entrant.trust_zip)
            stored = _read_outcome(self.journal / f"mark-{key}.json") if self.journal else None
            if stored and (resume or "fault" not in stored.feedback):
                known[key] = stored
            else:
                jobs.setdefault(key, (exam, work.entrant))
        progress((len(self.entered) - len(jobs)) * self.games_each)
        for key, outcome in zip(jobs, workers.map(sit, jobs.values())):
            known[key] = outcome
            if self.journal:
                _write_outcome(self.journal / f"mark-{key}.json", outcome)
            progress(self.games_each)
        twins = _twins(self.entered)
        students = [self._student(work, known.get(keys.get(id(work), "")), twins) for work in self.found.submissions]
        return report.MarkingResults.of(
            exam.game,
            against=exam.rival.version if exam.rival.kind is Kind.BUILT_IN else exam.rival.name,
            games=self.games_each,
            seed=exam.seed,
            move_seconds=exam.move_seconds,
            memory_gb=exam.memory_gb,
            points=self.points,
            scale=self.scale,
            students=students,
            skipped=self.found.skipped,
            notes=self._notes(),
            zero_unplayed=self.zero_unplayed,
        )

    def _student(self, work: Submission, outcome: report.Outcome | None, twins: Mapping[int, str]) -> report.Student:
        """`MarkingResults` takes the score and the points from work that finished no game."""
        upload, outcome = work.upload, outcome or report.Outcome(Mark(0.0, 0.0, 0.0, 0, 0), {}, [])
        doubts = [*work.doubts, *outcome.doubts, *filter(None, [twins.get(id(work))])]
        return report.Student(
            name=upload.student,
            id=upload.id,
            other_ids=upload.other_ids,
            platform=upload.platform,
            late=upload.late,
            attempt=upload.attempt or None,
            files=work.files,
            file=work.played,
            **structs.asdict(outcome.mark),
            points=report.points_for(outcome.mark.score, self.scale, self.points) if self.points else None,
            cause=f"skipped: {work.reason}" if work.reason else cause_of(outcome.feedback),
            doubts=doubts,
            feedback=outcome.feedback,
            reply_to=upload.reply_to,
        )

    def _notes(self) -> list[str]:
        notes = [report.describe_scale(self.scale, self.points)] if self.points else []
        notes.append(f"A move had {self.exam.move_seconds:g} s of CPU time, and a process {self.exam.memory_gb:g} GB.")
        if self.due:
            notes.append(f"The deadline was taken as {self.due:%Y-%m-%d %H:%M} in the zone {self.due:%Z (%z)}.")
        uploads = [work.upload for work in self.found.submissions if work.upload.platform == "Canvas"]
        if names := "; ".join(upload.student for upload in uploads if upload.path.suffix.lower() == ".zip"):
            notes.append(f"Canvas names the feedback like the student's zip. These must rename it to .txt: {names}.")
        return notes


def _fixed_agent(source: AgentSource, game: Game) -> Entrant:
    entrant = Entrant.of(source)
    entrant.check_rules(game)
    return entrant


def _twins(submissions: Sequence[Submission]) -> dict[int, str]:
    """A doubt for each submission that is like another. The members of a group share one folder, and get none."""
    alike: dict[str, list[Submission]] = defaultdict(list)
    for work in submissions:
        alike[work.likeness].append(work)
    doubts = {}
    for work in filter(lambda work: work.likeness, submissions):
        if others := [other.name for other in alike[work.likeness] if other.upload.path != work.upload.path]:
            doubts[id(work)] = f"it is identical to the work of {mention(others)}"
    return doubts


def cause_of(feedback: Feedback) -> str | None:
    where = f" ({feedback['file']}, line {feedback.get('line')})" if feedback.get("file") else ""
    return f"{feedback['fault']}{where}" if feedback.get("fault") else None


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
    zero_unplayed: bool = False,
    journal: files.PathLike | None = None,
    workers: int = 1,
    **options: Any,
) -> Results:
    """Mark each student's agent by its score against a fixed agent. It runs the students' code, and is no sandbox.

    In a plain folder, each script, folder or zip is one student's. A loose script also gets the files beside it that
    its text names. A folder or a zip that wraps the class is looked through, and so is a platform's download of each
    section. The folder of a plain section looks like one student's, so name each such folder by itself.

    Only caches and virtual environments are passed over in silence. One student may have 5,000 files and 200 MB.
    A zip with a link, or with a path that leads out of its folder, is not unpacked. Names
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
        move_seconds: The CPU time for each move, with that of the agent's threads and children.
        memory_gb: The limit of each student's process. Only Linux holds a process to it.
        trust_zip: Allows SB3 zips, which are opened only in the student's own process.
        zero_unplayed: Gives 0 to work that finished no game. Otherwise it has no score and no points.
        journal: A folder for each student's outcome. The same call then plays only what is new or changed.
        workers: How many students play at once. The marks do not depend on it.
        **options: The game's rule options.
    """
    pool, rules, rival = Workers(workers), load_game(game, **options), parse_agent(against, trust_zip)
    sources = parse_agents(submissions if isinstance(submissions, list) and submissions else [submissions], trust_zip)
    if rules.options["on_illegal"] == "raise":  # one student's fault must not end the marking
        rules = rules.with_options(on_illegal="forfeit")
    seconds = check_float("move_seconds", MOVE_SECONDS if move_seconds is None else move_seconds, 0.001, 86_400)
    games, memory_gb = check_int("games", games, 1, MAX_GAMES), check_float("memory_gb", memory_gb, 0.5, 10_000)
    points = None if points is None else check_float("points", points, 0.01, 1e6)
    parts: Mapping[Any, float] = {"random": 0.0, rival.name: 1.0} if scale is None else scale
    with cleanup_on_signals():
        found = read_class(sources, deadline := _read_time(due))
        exam = Exam(rules, _fixed_agent(rival, rules), games, check_seed(seed), seconds, memory_gb)
        anchors = [] if points is None else report.make_scale(parts, lambda name: _score_of(name, exam, rival))
        folder = Path(journal) if journal and identity(exam.rival) else None
        return run(Marking(exam, found, points, anchors, folder, bool(zero_unplayed), deadline), pool)


def check(
    game: str, submission: files.PathLike, *, against: Any = RIVAL, trust_zip: bool = False, **settings: Any
) -> Results:
    """Mark one student's work as `mark` would. It plays from a copy, without the files beside it.

    Args:
        game: "choo_choo" or "wagon_dice".
        submission: What the student hands in: a script, a folder or a zip.
        against: As for `mark`.
        trust_zip: As for `mark`.
        **settings: The game's rule options; and `games`, `points`, `scale`, `seed`, `move_seconds`, `memory_gb` and
            `zero_unplayed`.
    """
    if not Path(submission).exists():
        raise ValueError(f"{submission} does not exist")
    source = OneStudent(str(submission), Kind.COLLECTION, Path(submission), trust_zip)
    return mark(game, source, against=against, trust_zip=trust_zip, **settings)
