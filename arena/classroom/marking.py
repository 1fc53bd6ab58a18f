"""Marks a class. A mark depends on that student's work and on the teacher's settings, and on nothing else."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from railgym.agents.runs.storage import library_versions
from railgym.agents.source import AgentSource, Kind, parse_agent
from railgym.arena.classroom.playing import Exam, Outcomes, sit
from railgym.arena.classroom.records import MarkingResults, Outcome, Student
from railgym.arena.classroom.scale import describe_scale, make_scale, points_for
from railgym.arena.classroom.submissions import Class, Submission
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.feedback import Feedback
from railgym.arena.execution.journal import identity
from railgym.arena.execution.subprocess_agent import stop_subprocesses
from railgym.arena.execution.workers import Workers
from railgym.envs.core.game import Game
from railgym.envs.core.rng import check_seed
from railgym.utils import files
from railgym.utils.validation import check_float, check_int

GAMES, MAX_GAMES = 400, 100_000
RIVAL = "greedy-v0"
MOVE_SECONDS = 5.0
MEMORY_GB = 1.5
_NAMED_TWINS = 3


class Marking:
    def __init__(
        self,
        game: Game,
        found: Class,
        against: AgentSource,
        games: int = GAMES,
        points: float | None = None,
        scale: Mapping[str | float, float] | None = None,
        seed: int | None = 0,
        move_seconds: float | None = None,
        memory_gb: float = MEMORY_GB,
        journal: files.PathLike | None = None,
    ) -> None:
        if game.options["on_illegal"] == "raise":  # one student's fault must not end the marking
            game = game.with_options(on_illegal="forfeit")
        seconds = check_float("move_seconds", MOVE_SECONDS if move_seconds is None else move_seconds, 0.001, 86_400)
        games, memory_gb = check_int("games", games, 1, MAX_GAMES), check_float("memory_gb", memory_gb, 0.5, 10_000)
        self.exam = Exam(game, _fixed_agent(against, game), games, check_seed(seed), seconds, memory_gb)
        self.found, self.outcomes = found, Outcomes(journal) if journal and identity(self.exam.rival) else None
        self.points = None if points is None else check_float("points", points, 0.01, 1e6)
        parts: Mapping[Any, float] = {"random": 0.0, against.name: 1.0} if scale is None else scale
        self.scale = [] if points is None else make_scale(parts, lambda name: self._score_of(name, against))
        self.entered = [work for work in found.submissions if work.entrant]
        self.games_each = self.exam.deals * game.num_players
        self.num_games = len(self.entered) * self.games_each

    def _score_of(self, name: str, against: AgentSource) -> float:
        """On the students' own deals. At a table of itself, an agent has the fair share."""
        anchor = against if name == against.name else parse_agent(name, against.trust_zip)
        if anchor.origin == against.origin:
            return 1 / self.exam.game.num_players
        return sit((self.exam, _fixed_agent(anchor, self.exam.game))).mark.score

    def solve(self) -> None:
        """Nothing has to be solved before the workers start."""

    def remove_journal(self) -> None:
        """Its outcomes stay, for when a late submission comes."""

    def play(self, workers: Workers, resume: bool, progress: Callable[[int], None]) -> MarkingResults:
        """Without `resume`, one with a fault plays again, since the teacher may have installed what it lacked."""
        exam, rival, known, keys = self.exam, identity(self.exam.rival), {}, {}
        jobs: dict[str, tuple[Exam, Entrant]] = {}
        for work in self.entered:
            assert work.entrant is not None
            key = keys[id(work)] = exam.key(f"{work.entrant.defect or work.digest} {rival}", work.entrant.trust_zip)
            stored = self.outcomes.read(key) if self.outcomes else None
            if stored and (resume or "fault" not in stored.feedback):
                known[key] = stored
            else:
                jobs.setdefault(key, (exam, work.entrant))
        reused = sum(key in known for key in keys.values())
        progress((len(self.entered) - len(jobs)) * self.games_each)
        try:
            for key, outcome in zip(jobs, workers.map(sit, jobs.values())):
                known[key] = outcome
                if self.outcomes:
                    self.outcomes.write(key, outcome)
                progress(self.games_each)
        finally:
            stop_subprocesses()
        twins = _twins(self.entered)
        students = [self._student(work, known.get(keys.get(id(work), "")), twins) for work in self.found.submissions]
        return MarkingResults(
            game=exam.game.name,
            game_version=0,
            options=exam.game.options,
            rules=str(exam.game),
            against=exam.rival.version if exam.rival.kind is Kind.BUILT_IN else exam.rival.name,
            games=self.games_each,
            seed=exam.seed,
            move_seconds=exam.move_seconds,
            memory_gb=exam.memory_gb,
            points=self.points,
            scale=self.scale,
            students=students,
            skipped=self.found.skipped,
            versions=dict(library_versions()),
            notes=self._notes(reused),
        )

    def _student(self, work: Submission, outcome: Outcome | None, twins: Mapping[int, str]) -> Student:
        upload, (mark, feedback) = work.upload, (outcome.mark, outcome.feedback) if outcome else (None, Feedback())
        doubts = [*work.doubts, *(outcome.doubts if outcome else []), *filter(None, [twins.get(id(work))])]
        return Student(
            name=upload.student,
            id=upload.id,
            platform=upload.platform,
            late=upload.late,
            attempt=upload.attempt or None,
            files=work.files,
            file=work.played,
            games=mark.games if mark else 0,
            score=mark.score if mark else None,
            low=mark.low if mark else None,
            high=mark.high if mark else None,
            forfeits=mark.forfeits if mark else 0,
            points=points_for(mark.score, self.scale, self.points) if mark and self.points else None,
            cause=f"skipped: {work.reason}" if work.reason else cause_of(feedback),
            doubts=doubts,
            feedback=feedback,
            reply_to=upload.reply_to,
        )

    def _notes(self, reused: int) -> list[str]:
        notes = [describe_scale(self.scale, self.points)] if self.points else []
        notes.append(f"A move could take {self.exam.move_seconds:g} s, and a process {self.exam.memory_gb:g} GB.")
        if reused:
            notes.append(f"{reused:,} of the submissions had been marked with these settings, and did not play again.")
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
            more = f" and {len(others) - _NAMED_TWINS} more" if len(others) > _NAMED_TWINS else ""
            doubts[id(work)] = f"it is identical to the work of {', '.join(others[:_NAMED_TWINS])}{more}"
    return doubts


def cause_of(feedback: Feedback) -> str | None:
    where = f" ({feedback['file']}, line {feedback.get('line')})" if feedback.get("file") else ""
    return f"{feedback['fault']}{where}" if feedback.get("fault") else None
