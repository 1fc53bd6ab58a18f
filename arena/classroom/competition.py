"""A tournament among a class's submissions, and the games that give each of them a mark."""

from collections.abc import Callable

from railgym.agents.source import find_source
from railgym.arena.execution.admission import Admission
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.feedback import first_fault
from railgym.arena.execution.workers import Workers
from railgym.arena.tournament.plan import Plan
from railgym.arena.tournament.records import Mark, Skipped, TournamentResults
from railgym.arena.tournament.tournament import Tournament
from railgym.utils import files

MARKS_GAMES = 400
MARKS_RIVAL = "greedy-v0"


class Competition(Tournament):
    """With `marks_games`, each submission also plays that many games against greedy.

    These games are apart from the others, so that no mark depends on whom a student happens to meet.
    """

    def __init__(
        self, plan: Plan, journal: files.PathLike | None, skipped: list[Skipped], marks_games: int | None
    ) -> None:
        super().__init__(plan, journal)
        self.skipped, self.marking = skipped, None
        self.students = [number for number, entrant in enumerate(plan.entrants) if entrant.submitted]
        if marks_games:
            against_greedy = Plan(
                plan.game,
                [Entrant.of(find_source(MARKS_RIVAL)), *(plan.entrants[number] for number in self.students)],
                marks_games,
                field=True,
                seed=plan.seed,
                move_seconds=plan.move_seconds,
                admissions=[Admission(True, None, {}), *(plan.admissions[number] for number in self.students)],
            )
            self.marking = Tournament(against_greedy, journal)
            self.num_games += self.marking.num_games

    def unused(self) -> dict[str, str]:
        unused = super().unused()
        if self.marking:
            del unused["marks_games"]
        return unused

    def play(self, workers: Workers, resume: bool, progress: Callable[[int], None]) -> TournamentResults:
        results = super().play(workers, resume, progress)
        results.skipped = self.skipped
        if self.marking:
            for number, own in zip(self.students, self.marking.play(workers, resume, progress).agents[1:]):
                agent = results.agents[number]
                agent.against_greedy = Mark(own.games, own.score, own.low, own.high, own.forfeits)
                agent.feedback = first_fault(agent.feedback or {}, own.feedback or {}) or None
        return results

    def remove_journal(self) -> None:
        super().remove_journal()
        if self.marking:
            self.marking.remove_journal()
