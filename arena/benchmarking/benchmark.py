"""The benchmark: an agent, or a folder of runs, over the task suite against fixed, versioned opponents."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from railgym.agents.base import NotSolved
from railgym.agents.planning.optimal import Optimal, is_costly_to_solve
from railgym.agents.runs.storage import library_versions
from railgym.agents.source import find_source
from railgym.agents.tasks import Task
from railgym.arena.benchmarking.caveats import comparison_notes, cross_play_notes
from railgym.arena.benchmarking.comparison import compare, describe_run, head_start, name_algorithms, without_copies
from railgym.arena.benchmarking.cross_play import CROSS_GAMES, CrossPlayPlan
from railgym.arena.benchmarking.exploits import GAMES_A_MEASURE, WHOLE_GAME, measure_runs
from railgym.arena.benchmarking.grid import are_all_exact, shared_tasks
from railgym.arena.benchmarking.groups import Group, group_runs
from railgym.arena.benchmarking.inputs import Inputs, choose_tasks
from railgym.arena.benchmarking.lines import make_lines
from railgym.arena.benchmarking.records import BY_EXPLOITABILITY, BenchmarkResults, Grid, Line, Run, reference_on
from railgym.arena.execution.entrant import Entrant, unused_with
from railgym.arena.execution.workers import Workers
from railgym.arena.tournament.plan import Plan
from railgym.arena.tournament.summary import ENOUGH_GAMES, ESTIMATE_NOTE, NARROW_NOTE
from railgym.arena.tournament.tournament import Tournament
from railgym.envs.core.rng import check_seed
from railgym.utils import files
from railgym.utils.validation import check_bool, check_int

OPPONENTS = ("greedy-v0", "pretrained-v0")
DEFAULT_GAMES = 6000
_STORED = "on stored scores, which are not played again"


class Benchmark:
    """`entrants` are the agents of `inputs`, and `opponents` has the entrants that each opponent's name stands for."""

    def __init__(
        self,
        inputs: Inputs,
        entrants: list[Entrant],
        opponents: dict[str, list[Entrant]],
        games: int | None = None,
        task_names: Sequence[str] | None = None,
        seed: int | None = 0,
        move_seconds: float | None = None,
        journal: files.PathLike | None = None,
        regret: bool = False,
        luck: bool = False,
        exploitability: bool = False,
        endgame: int | None = None,
        cross_play: bool = False,
    ) -> None:
        self.inputs, self.opponents = inputs, opponents
        self.entrants, self._copies = without_copies(entrants)
        self.games, self.move_seconds, self.journal = DEFAULT_GAMES if games is None else games, move_seconds, journal
        self.seed, self.luck, self.regret = check_seed(seed), check_bool("luck", luck), check_bool("regret", regret)
        self.exploitability = check_bool("exploitability", exploitability)
        self.endgame = None if endgame is None else check_int("endgame", endgame, 1, WHOLE_GAME)
        self.tasks = choose_tasks(task_names, inputs, self.entrants)
        self._unfit: set[str] = set()  # the opponents that cannot play the ladder
        self.matches: dict[tuple[str, str, str], list[Tournament]] = {}  # by task, rival and group
        self._unsolved: list[str] = []  # the tasks whose solve takes minutes, and was not asked for
        groups = {name: self._plan_task(task) for name, task in self.tasks.items()}
        self.algorithms: Grid = {}  # their runs get their scores in `play`
        self._against_reference: list[tuple[Run, Tournament]] = []
        self._trained: dict[str, dict[str, list[Entrant]]] = {}  # by algorithm and task
        if inputs.is_comparison:
            self._plan_comparison(groups)
        if not self.matches and (entrants or not self.algorithms):
            if self._unsolved:
                raise ValueError(_needs_regret(self._unsolved))
            raise ValueError(f"{inputs.name} fits none of the tasks {', '.join(self.tasks)}")
        for_lines = [match for matches in self.matches.values() for match in matches]
        self._all_matches = list(dict.fromkeys(for_lines + [match for _, match in self._against_reference]))
        self.cross_play = None
        if check_bool("cross_play", cross_play):
            cross_games = CROSS_GAMES if games is None else games
            self.cross_play = CrossPlayPlan(self._trained, list(self.tasks.values()), cross_games, self._cross_match)
            self._all_matches += itertools.chain(*self.cross_play.matches.values())
        measured = [task for task in self.tasks.values() if task.is_rung or exploitability]
        self._to_measure = [(task, run) for task in measured for group in groups[task.name] for run in group.runs]
        self.games_played = sum(match.num_games for match in self._all_matches)
        self.num_games = self.games_played + GAMES_A_MEASURE * len(self._to_measure)

    def _plan_task(self, task: Task) -> list[Group]:
        is_alone = len(self.entrants) == 1 and not self.inputs.stored
        fitting = [entrant for entrant in self.entrants if _belongs(entrant, task, is_alone)]
        may_solve = self.regret or not is_costly_to_solve(task.rules())
        rivals = [*self.opponents, "optimal"] if may_solve and _is_solved(task) else list(self.opponents)
        if fitting and task.is_rung:
            self._unfit |= {name for name, own in self.opponents.items() if not _belongs(own[0], task, alone=True)}
            rivals = [rival for rival in rivals if rival not in self._unfit] or [reference_on(task.name)]
        if fitting and not may_solve:
            self._unsolved.append(task.name)
            fitting = [entrant for entrant in fitting if not isinstance(entrant.agent, Optimal)]
            if fitting and any(isinstance(table[0].agent, Optimal) for table in self.opponents.values()):
                raise ValueError(_needs_regret([task.name]))
        groups = [Group((), None, fitting)] if is_alone and fitting else group_runs(fitting)
        for rival, group in itertools.product(dict.fromkeys(rivals), groups):
            self.matches[task.name, rival, group.label] = [self._match(task, run, rival) for run in group.runs]
        return groups

    def _match(self, task: Task, entrant: Entrant, rival: str) -> Tournament:
        entrants = [entrant, *(self.opponents.get(rival) or [Entrant.of(find_source(rival))])]
        settings: dict[str, Any] = {"seed": self.seed, "move_seconds": self.move_seconds, "luck": self.luck}
        if task.is_rung:  # the planner, which measures luck, does not fit its tiles
            settings["luck"] = self.luck and rival == "optimal"
        return Tournament(Plan(task.rules(), entrants, self.games, regret=rival == "optimal", **settings), self.journal)

    def _cross_match(self, task: Task, pair: list[Entrant], games: int) -> Tournament:
        return Tournament(Plan(task.rules(), pair, games, seed=self.seed, move_seconds=self.move_seconds), self.journal)

    def _plan_comparison(self, groups_by_task: dict[str, list[Group]]) -> None:
        names = name_algorithms(groups_by_task)
        for task in self.tasks.values():
            for group in groups_by_task[task.name]:
                planned = self.matches.get((task.name, reference_on(task.name), group.label))
                for number, entrant in enumerate(group.runs):
                    if _belongs(entrant, task, alone=False):
                        run = describe_run(entrant, task)
                        match = planned[number] if planned else self._match(task, entrant, reference_on(task.name))
                        name = names[task.name, group.label]
                        self.algorithms.setdefault(name, []).append(run)
                        self._trained.setdefault(name, {}).setdefault(task.name, []).append(entrant)
                        self._against_reference.append((run, match))
        self.algorithms = dict(sorted(self.algorithms.items()))
        for source, stored in self.inputs.stored.items():
            for name, runs in stored.items():
                if chosen := [run for run in runs if run.task in self.tasks]:
                    self.algorithms[f"{name} ({source})" if name in self.algorithms else name] = chosen

    def unused(self) -> dict[str, str]:
        unused = dict.fromkeys(("total_games", "replays", "replay_games", "game_log", "marks_games"), "on a benchmark")
        if all(task.is_rung for task, _ in self._to_measure):
            unused["endgame"] = "unless exploitability is measured on the standard tiles"
        if not any(match.plan.luck for match in self._all_matches):
            unused["luck"] = "on the tiles of the ladder, except against optimal"
        unused |= unused_with([entrant for match in self._all_matches for entrant in match.plan.entrants])
        if not any(match.has_begun() for match in self._all_matches):
            unused["resume"] = "without a journal of this very command, so all its games are played"
        if not any(match.plan.regret for match in self._all_matches):
            unused["regret"] = "where no task is solved"
        if not self._all_matches:
            for_games = ("games", "seed", "luck", "regret", "opponents", "move_seconds", "resume", "journal")
            unused |= dict.fromkeys((*for_games, "exploitability", "workers", "cluster"), _STORED)
        return unused

    def announcement(self) -> str:
        solves = f", and solving {len(self._to_measure):,} best responses" if self._to_measure else ""
        return f"Playing {self.games_played:,} games{solves}."

    def solve(self) -> None:
        """Call this before workers start, so that any solve happens here, with its progress bar."""
        for matches in self.matches.values():
            matches[0].solve()

    def play(self, workers: Workers, resume: bool, progress: Callable[[int], None]) -> BenchmarkResults:
        exploits = measure_runs(self._to_measure, self.endgame, self.seed, workers, progress)
        figures = {match: match.play(workers, resume, progress).agents[0] for match in self._all_matches}
        lines: list[Line] = []
        last_rivals = {task: rival for task, rival, _ in self.matches}  # their lines are followed by exploitability
        for (task, rival, label), matches in self.matches.items():
            group, runs = (label or ".") if self._has_several_groups() else None, [figures[match] for match in matches]
            own = [exploits[task, run.name] for run in runs if (task, run.name) in exploits]
            lines += make_lines(task, group, rival, runs, own if rival == last_rivals[task] else [])
        notes = self._notes() if self.matches else []
        notes += [f"{own.name} forfeited: {own.fault}" for own in figures.values() if own.fault]
        for run, match in self._against_reference:
            run.score = (figures[match].luck_adjusted or figures[match]).score
            run.normalised_score = match.plan.game.num_players * run.score
            run.games, run.dice_seed, run.luck_adjusted = self.games, self.seed, match.plan.luck
            run.exploitability = exploits.get((run.task, run.name))
        compared = shared_tasks(self.algorithms)
        algorithms = compare(self.algorithms, compared)
        if algorithms:
            notes += comparison_notes(self.algorithms, algorithms)
        cross_play = self.cross_play.summarise(figures, algorithms) if self.cross_play else None
        if cross_play:
            notes += cross_play_notes(cross_play, algorithms)
        for name in self.inputs.stored:
            notes.append(f"The scores of {name} are stored ones, and its seconds are those of the machine that ran it.")
        return BenchmarkResults(
            agent=self.inputs.name,
            seed=self.seed,
            games=self.games_played,
            opponents=list(self.opponents),
            lines=lines,
            versions=dict(library_versions()),
            compared_tasks=compared if self.algorithms else None,
            algorithms=algorithms or None,
            ranked_by=BY_EXPLOITABILITY if are_all_exact(self.algorithms, compared) else None,
            cross_play=cross_play,
            notes=list(dict.fromkeys(notes)),
        )

    def _has_several_groups(self) -> bool:
        return len({label for _, _, label in self.matches}) > 1

    def _notes(self) -> list[str]:
        notes = ["With one run, an interval is over its games; with several, it is over the runs too.", *self._copies]
        notes += [f"{run.name} had a head start: {head_start(run)}." for run in self.entrants if head_start(run)]
        if self.games < ENOUGH_GAMES and (self.luck or any(match.plan.regret for match in self._all_matches)):
            notes.append(NARROW_NOTE)
        placed = {match.plan.entrants[0].name for match in self._all_matches}
        left_out = [entrant.name for entrant in self.entrants if entrant.name not in placed]
        notes += [f"{name} was left out: it fits none of these tasks." for name in left_out]
        if self._has_several_groups():
            notes.append("A group holds the runs of one folder whose settings differ by the seed alone.")
        played = {name for name, _, _ in self.matches}
        if missed := [name for name in self.tasks if name not in played]:
            notes.append(f"Not played, for want of an agent that fits: {', '.join(missed)}.")
        notes += [f"{name} cannot play the ladder's tiles, and was left out there." for name in sorted(self._unfit)]
        if self._unsolved:
            notes.append(f"Played without optimal: {_needs_regret(self._unsolved)}.")
        if self.regret and not any(rival == "optimal" for _, rival, _ in self.matches):
            notes.append("No true regret was measured: none of the tasks that were played is solved.")
        if self.luck:
            notes += ["Luck is by the exact values against optimal, and else by those of planner-v0.", ESTIMATE_NOTE]
        for (task, _, _), matches in self.matches.items():
            remarks = [(match.plan.entrants[0].name, match.plan.admissions[0].remark) for match in matches]
            notes += [f"{task}: {name} {remark}." for name, remark in remarks if remark]
        return notes

    def remove_journal(self) -> None:
        for match in self._all_matches:
            match.remove_journal()


def _belongs(entrant: Entrant, task: Task, alone: bool) -> bool:
    """One agent plays every task that it can. Of several runs, each plays the task that it was trained for."""
    rules = task.rules()
    try:
        entrant.check_rules(rules)
    except ValueError:
        return False
    trained_for = entrant.trained_for
    return (
        alone or trained_for is None or (trained_for.name, trained_for.play_options) == (rules.name, rules.play_options)
    )


def _needs_regret(task_names: list[str]) -> str:
    return f"solving {', '.join(task_names)} takes minutes, so optimal plays there only with --regret (regret=True)"


def _is_solved(task: Task) -> bool:
    try:
        Optimal().check_rules(task.rules())
    except NotSolved:
        return False
    return True
