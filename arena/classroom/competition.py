"""A tournament among a class's submissions."""

from collections.abc import Callable

from railgym.arena.classroom.submissions import Class, all_skipped
from railgym.arena.execution.workers import Workers
from railgym.arena.tournament.plan import Plan
from railgym.arena.tournament.records import TournamentResults
from railgym.arena.tournament.tournament import Tournament
from railgym.utils import files


class Competition(Tournament):
    def __init__(self, plan: Plan, journal: files.PathLike | None, found: Class) -> None:
        super().__init__(plan, journal)
        self.found = found

    def play(self, workers: Workers, resume: bool, progress: Callable[[int], None]) -> TournamentResults:
        results = super().play(workers, resume, progress)
        results.skipped = all_skipped(self.found)
        for submission in self.found.submissions:
            if submission.entrant is not None:
                agent = results.agents[self.plan.entrants.index(submission.entrant)]
                agent.file, agent.doubts = submission.played, submission.doubts or None
        return results
