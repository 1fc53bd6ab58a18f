"""The benchmark: an agent, or a folder of runs, over the task suite against fixed, versioned opponents."""

from collections.abc import Callable

from railgym.agents.runs.storage import library_versions
from railgym.arena.benchmarking.caveats import comparison_notes, cross_play_notes
from railgym.arena.benchmarking.comparison import compare, head_start
from railgym.arena.benchmarking.exploits import GAMES_A_MEASURE, measure_runs
from railgym.arena.benchmarking.grid import are_all_exact, shared_tasks
from railgym.arena.benchmarking.lines import make_lines
from railgym.arena.benchmarking.plan import BenchmarkPlan, needs_regret
from railgym.arena.benchmarking.records import BY_EXPLOITABILITY, BenchmarkResults, Line
from railgym.arena.execution.workers import Workers
from railgym.arena.tournament.summary import ENOUGH_GAMES, ESTIMATE_NOTE, NARROW_NOTE

OPPONENTS = ("greedy-v0", "pretrained-v1")
_STORED = "on stored scores, which are not played again"


class Benchmark:
    def __init__(self, plan: BenchmarkPlan) -> None:
        self.plan, self.games_played = plan, sum(match.num_games for match in plan.all_matches)
        self.num_games = self.games_played + GAMES_A_MEASURE * len(plan.to_measure)
        self.may_change = list(dict.fromkeys(name for match in plan.all_matches for name in match.may_change))

    def announcement(self) -> str:
        solves = f", and solving {len(self.plan.to_measure):,} best responses" if self.plan.to_measure else ""
        return f"Playing {self.games_played:,} games{solves}."

    def solve(self) -> None:
        """Call this before workers start, so that any solve happens here, with its progress bar."""
        for matches in self.plan.matches.values():
            matches[0].solve()

    def play(self, workers: Workers, resume: bool, progress: Callable[[int], None]) -> BenchmarkResults:
        plan = self.plan
        exploits = measure_runs(plan.to_measure, plan.endgame, plan.seed, workers, progress)
        figures = {match: match.play(workers, resume, progress).agents[0] for match in plan.all_matches}
        lines: list[Line] = []
        last_rivals = {task: rival for task, rival, _ in plan.matches}  # their lines are followed by exploitability
        for (task, rival, label), matches in plan.matches.items():
            group, runs = (label or ".") if self._has_several_groups() else None, [figures[match] for match in matches]
            keys = [(task, match.plan.entrants[0].name) for match in matches]
            own = [exploits[key] for key in keys if key in exploits]
            lines += make_lines(task, group, rival, runs, own if rival == last_rivals[task] else [])
        notes = self._notes() if plan.matches else []
        notes += [f"{own.name} forfeited: {own.fault}" for own in figures.values() if own.fault]
        for run, match in plan.against_reference:
            run.score = (figures[match].luck_adjusted or figures[match]).score
            run.normalised_score = match.plan.game.num_players * run.score
            run.games, run.dice_seed, run.luck_adjusted = plan.games, plan.seed, match.plan.luck
            run.exploitability = exploits.get((run.task, run.name))
        compared = shared_tasks(plan.algorithms)
        algorithms = compare(plan.algorithms, compared)
        if algorithms:
            notes += comparison_notes(plan.algorithms, algorithms)
        cross_play = plan.cross_play.summarise(figures, algorithms) if plan.cross_play else plan.stored_cross_play
        if cross_play:
            notes += cross_play_notes(cross_play, algorithms)
        for name in plan.inputs.stored:
            notes.append(f"The scores of {name} are stored ones, and its seconds are those of the machine that ran it.")
        return BenchmarkResults(
            agent=plan.inputs.name,
            seed=plan.seed,
            games=self.games_played,
            opponents=list(plan.opponents),
            lines=lines,
            versions=dict(library_versions()),
            compared_tasks=compared if plan.algorithms else None,
            algorithms=algorithms or None,
            ranked_by=BY_EXPLOITABILITY if are_all_exact(plan.algorithms, compared) else None,
            cross_play=cross_play,
            notes=list(dict.fromkeys(notes)),
        )

    def _has_several_groups(self) -> bool:
        return len({label for _, _, label in self.plan.matches}) > 1

    def _notes(self) -> list[str]:
        plan = self.plan
        notes = [
            "With one run, an interval is over its games; with several, it is over the runs too.",
            *plan.notes_on_copies,
        ]
        notes += [f"{run.name} had a head start: {head_start(run)}." for run in plan.entrants if head_start(run)]
        if plan.games < ENOUGH_GAMES and (plan.luck or any(match.plan.regret for match in plan.all_matches)):
            notes.append(NARROW_NOTE)
        placed = {match.plan.entrants[0].name for match in plan.all_matches}
        left_out = [entrant.name for entrant in plan.entrants if entrant.name not in placed]
        notes += [f"{name} was left out: it fits none of these tasks." for name in left_out]
        if self._has_several_groups():
            notes.append("A group holds the runs of one folder whose settings differ by the seed alone.")
        played = {name for name, _, _ in plan.matches}
        if missed := [name for name in plan.tasks if name not in played]:
            notes.append(f"Not played, for want of an agent that fits: {', '.join(missed)}.")
        notes += [f"{name} cannot play the ladder's tiles, and was left out there." for name in sorted(plan.unfit)]
        if plan.unsolved:
            notes.append(f"Played without optimal: {needs_regret(plan.unsolved)}.")
        if plan.regret and not any(rival == "optimal" for _, rival, _ in plan.matches):
            notes.append("No true regret was measured: none of the tasks that were played is solved.")
        if plan.luck:
            notes += ["Luck is by the exact values against optimal, and else by those of planner-v0.", ESTIMATE_NOTE]
        for (task, _, _), matches in plan.matches.items():
            remarks = [(match.plan.entrants[0].name, match.plan.admissions[0].remark) for match in matches]
            notes += [f"{task}: {name} {remark}." for name, remark in remarks if remark]
        return notes

    def remove_journal(self) -> None:
        for match in self.plan.all_matches:
            match.remove_journal()
