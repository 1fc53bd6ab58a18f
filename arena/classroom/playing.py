"""Plays one submission against a table of the teacher's agent, and remembers the outcome."""

import contextlib
import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from railgym.agents.pretrained import shipped_checksums
from railgym.agents.runs import storage
from railgym.agents.source import Kind
from railgym.arena.classroom.records import Outcome
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.feedback import Feedback, with_likely_fix
from railgym.arena.execution.local_agent import RunningAgent
from railgym.arena.execution.match import Chunk, play_chunk, start_agent
from railgym.arena.execution.subprocess_agent import SubprocessAgent, end_hosts
from railgym.arena.stats.deals import Schedule
from railgym.arena.tournament.records import Mark
from railgym.arena.tournament.standings import Standing
from railgym.envs.core.game import Game
from railgym.utils import files
from railgym.utils.records import from_plain, to_plain
from railgym.utils.text import without_folder

STUDENT, RIVAL = 0, 1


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
        return storage.checksum(repr((digest, trust_zip, rival, settings, storage.library_versions())).encode())[:32]


def sit(job: tuple[Exam, Entrant]) -> Outcome:
    exam, entrant = job
    games = exam.deals * exam.game.num_players
    if entrant.defect is not None:
        return Outcome(Mark(games, 0.0, 0.0, 0.0, games), {"fault": entrant.defect}, [])
    if entrant.submitted:
        entrant = replace(entrant, memory_gb=exam.memory_gb)
    running: list[RunningAgent] = []

    def start(player: Entrant, game: Game, seed: int, seconds: float, seats: int) -> RunningAgent:
        running.append(
            SubprocessAgent(player, game, seed, seconds, seats)
            if player.submitted
            else start_agent(player, game, seed, None, seats)
        )
        return running[-1]

    schedule = Schedule(np.array([[STUDENT, *[RIVAL] * (exam.game.num_players - 1)]]), exam.deals, sampled=False)
    entrants, settings = {STUDENT: entrant, RIVAL: exam.rival}, (False, False, exam.move_seconds, 0, False)
    try:
        tally = play_chunk(
            Chunk(exam.game, exam.seed, range(exam.deals), exam.deals, schedule.tables, entrants, *settings), start
        )
    finally:
        end_hosts()
    if fault := running[RIVAL].fault:
        raise ValueError(f"{exam.rival.name}, which the students play against, failed: {fault}")
    figures = Standing(exam.game, schedule, tally, STUDENT).figures()
    mark = Mark(games, figures.score, figures.low, figures.high, figures.forfeits)
    return Outcome(mark, _feedback(entrant, running[STUDENT]), _doubts(entrant, running[STUDENT]))


def _feedback(entrant: Entrant, agent: RunningAgent) -> Feedback:
    feedback = agent.add_loading_prints(agent.feedback)
    if "fault" in feedback and entrant.path:
        feedback["fault"] = without_folder(feedback["fault"], entrant.path.parent)
    return with_likely_fix(feedback)


def _doubts(entrant: Entrant, agent: RunningAgent) -> list[str]:
    ours = list(agent.built_in)
    if entrant.kind is Kind.ARRAYS and not agent.fault:
        ours += filter(None, [shipped_checksums().get(storage.checksum(entrant.agent.weights()))])
    doubts = [f"it loads railgym's own {' and '.join(ours)}"] if ours else []
    return doubts + ([f"it {agent.remark}"] if agent.remark else [])


class Outcomes:
    """A file for each outcome, named by its key. So a late submission is marked without playing the others again."""

    def __init__(self, folder: files.PathLike) -> None:
        self._folder = Path(folder)

    def _path(self, key: str) -> Path:
        return self._folder / f"mark-{key}.json"

    def read(self, key: str) -> Outcome | None:
        with contextlib.suppress(ValueError):  # missing or damaged, so its games are played
            return from_plain(files.read_json(self._path(key), files.MEGABYTE), Outcome)
        return None

    def write(self, key: str, outcome: Outcome) -> None:
        try:
            files.write_json(self._path(key), to_plain(outcome))
        except OSError as error:
            warnings.warn(f"progress cannot be saved in {self._folder}: {error.strerror or error}", stacklevel=1)
