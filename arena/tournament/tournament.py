"""Plays a tournament, from its plan to its results."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from railgym.agents.planning.optimal import solver
from railgym.agents.runs import storage
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.journal import Journal, identity
from railgym.arena.execution.match import Chunk, needs_a_process, play_chunk
from railgym.arena.execution.subprocess_agent import MAX_PROCESSES, stop_subprocesses
from railgym.arena.execution.tally import Tally, sum_shapes
from railgym.arena.execution.trackers import tracked_names
from railgym.arena.execution.workers import Workers
from railgym.arena.replay.record import Replay
from railgym.arena.tournament.game_log import GameLog
from railgym.arena.tournament.plan import Plan
from railgym.arena.tournament.records import TournamentResults
from railgym.arena.tournament.summary import summarise
from railgym.envs.adapters.batch import Batch
from railgym.envs.core.rng import derive_seed
from railgym.envs.core.state import NONE
from railgym.utils import files

QUICK_CHUNK, SLOW_CHUNK, SMALLEST_CHUNK = 2048, 256, 24  # games


class Tournament:
    """`course` is the `Class` that its submissions come from. Any other code of a user's gets no journal."""

    def __init__(self, plan: Plan, journal: files.PathLike | None = None, course: Any = None) -> None:
        self.plan, self.course, self.lost_its_log = plan, course, False
        self.num_games = plan.schedule.num_games if plan.playing else 0
        digests = {submission.entrant: submission.digest for submission in course.submissions} if course else {}
        identities = {entrant: digests.get(entrant) or identity(entrant) for entrant in plan.players}
        self.may_change = [entrant.name for entrant, known in identities.items() if known is None]
        fingerprint = _fingerprint(plan, identities)
        self.journal = None if journal is None or self.may_change else Journal(journal, fingerprint)
        self.log = None
        if plan.game_log is not None:
            self.log = GameLog(plan.game_log, plan.game, [entrant.name for entrant in plan.players], fingerprint)

    def solve(self) -> None:
        """Call this before workers start, so that any solve that regret needs happens here, with its progress bar."""
        if self.plan.regret:
            solver(self.plan.game).q_values(self.plan.game, Batch(self.plan.game, 1, seed=0).states, False)

    def play(self, workers: Workers, resume: bool, progress: Callable[[int], None]) -> TournamentResults:
        """`progress` is told of each number of new games. The journal stays until `remove_journal` is called."""
        plan, players, tally = self.plan, self.plan.game.num_players, Tally()
        if self.journal and resume and plan.playing:
            tally = self.journal.read(
                sum_shapes(plan.schedule.tables, tracked_names(plan.game, plan.regret, plan.luck))
            )
        if self.log and not (tally.deals and self.log.resume(tally.deals)):
            tally = Tally()  # the games that the log lacks are played again
            self.log.start()
        progress(tally.deals * players)
        try:
            for part in workers.map(play_chunk, _chunks(plan, tally.deals) if plan.playing else []):
                for record in part.records:
                    _save_replay(plan, *record)
                if self.log and part.games:
                    self.log.add(tally.deals, *part.games)
                tally.add(part, len(plan.schedule.tables))
                if self.journal:
                    self.journal.write(tally, now=tally.deals == plan.schedule.num_deals)
                progress(part.deals * players)
        except BaseException:
            if self.log and not self.journal:  # nothing could carry on from it
                self.log.remove_partial()
            raise
        finally:
            stop_subprocesses()
        if self.log:
            self.log.finish()
            self.lost_its_log = self.log.has_failed
        results = summarise(plan, tally)
        if self.course:
            self.course.annotate(results, plan.entrants)
        return results

    def remove_journal(self) -> None:
        if self.journal:
            self.journal.remove()


def _fingerprint(plan: Plan, identities: Mapping[Entrant, str | None]) -> str:
    entrants = [(e.name, identities[e], e.factory and e.factory.source, e.defect) for e in plan.players]
    schedule = (plan.schedule.tables.tolist(), plan.schedule.deals, plan.schedule.sampled)
    settings: tuple[object, ...] = (plan.game.name, plan.game.options, plan.seed, plan.regret, plan.move_seconds)
    if plan.luck:
        settings += ("luck", plan.planner and storage.checksum(plan.planner.weights()))
    return f"{derive_seed(repr((entrants, schedule, settings))):016x}"


def _chunks(plan: Plan, first_deal: int) -> Iterator[Chunk]:
    """The deals, cut in a way that does not depend on the number of workers."""
    schedule, players = plan.schedule, plan.players
    quick = all(entrant.is_built_in and not entrant.agent.slow for entrant in players)
    games = QUICK_CHUNK if quick else min(max(schedule.num_games // 32, SMALLEST_CHUNK), SLOW_CHUNK)
    size = games // plan.game.num_players
    if sum(needs_a_process(entrant, plan.game, plan.move_seconds) for entrant in players) > MAX_PROCESSES:
        size = min(size, (MAX_PROCESSES // plan.game.num_players - 1) * schedule.deals)
    for start in range(first_deal, schedule.num_deals, size):
        deals = range(start, min(start + size, schedule.num_deals))
        tables = schedule.tables[start // schedule.deals : deals[-1] // schedule.deals + 1]
        present = {number: players[number] for number in np.unique(tables).tolist()}
        settings = (plan.regret, plan.luck, plan.move_seconds, plan.recorded_deals, plan.game_log is not None)
        yield Chunk(plan.game, plan.seed, deals, schedule.deals, tables, present, *settings)


def _save_replay(plan: Plan, number: int, seated: list[int], actions: list[int]) -> None:
    path, names = plan.name_replay(number, seated)
    replay = Replay(plan.game, names, plan.seed, slot=number // plan.game.num_players)
    for action in actions:
        replay.play(None if action == NONE else action)
    try:
        replay.save(path)
    except OSError as error:  # the same text each time, so that Python shows it once
        warnings.warn(f"a replay cannot be saved in {plan.replays}: {error.strerror or error}", stacklevel=1)
