"""A tournament among a class's submissions, which may also be marked."""

from collections.abc import Callable

from railgym.arena.classroom.marking import Marking
from railgym.arena.classroom.submissions import Class, all_skipped
from railgym.arena.execution.feedback import first_fault
from railgym.arena.execution.workers import Workers
from railgym.arena.tournament.plan import Plan
from railgym.arena.tournament.records import Mark, TournamentResults
from railgym.arena.tournament.tournament import Tournament
from railgym.utils import files


class Competition(Tournament):
    def __init__(self, plan: Plan, journal: files.PathLike | None, found: Class, marking: Marking | None) -> None:
        super().__init__(plan, journal, {work.entrant: work.digest for work in found.submissions if work.entrant})
        self.found, self.marking = found, marking
        self.num_games += marking.num_games if marking else 0

    def play(self, workers: Workers, resume: bool, progress: Callable[[int], None]) -> TournamentResults:
        marked = self.marking.play(workers, resume, progress).students if self.marking else []
        results = super().play(workers, resume, progress)
        results.skipped = all_skipped(self.found)
        for number, own in enumerate(self.found.submissions):
            if own.entrant is None:
                continue
            agent = results.agents[self.plan.entrants.index(own.entrant)]
            agent.file, agent.doubts = own.played, (marked[number].doubts if marked else own.doubts) or None
            if marked and (mark := marked[number]).score is not None:
                agent.against_greedy = Mark(mark.games, mark.score, mark.low or 0.0, mark.high or 0.0, mark.forfeits)
                agent.feedback = first_fault(agent.feedback or {}, mark.feedback) or None
        return results
