"""What a benchmark is to play and to measure. All is checked here, before any game is played."""

import itertools
from collections.abc import Sequence
from typing import Any

from railgym.agents.base import NotSolved
from railgym.agents.planning.optimal import Optimal, is_costly_to_solve
from railgym.agents.source import find_source
from railgym.agents.tasks import Task
from railgym.arena.benchmarking.comparison import describe_run, name_algorithms, without_copies
from railgym.arena.benchmarking.cross_play import CROSS_GAMES, CrossPlayPlan
from railgym.arena.benchmarking.exploits import WHOLE_GAME
from railgym.arena.benchmarking.grid import shared_tasks
from railgym.arena.benchmarking.groups import Group, group_runs
from railgym.arena.benchmarking.inputs import Inputs, choose_tasks
from railgym.arena.benchmarking.records import CrossPlay, Grid, Run, reference_on
from railgym.arena.execution.entrant import Entrant
from railgym.arena.tournament.plan import Plan
from railgym.arena.tournament.tournament import Tournament
from railgym.envs.core.rng import check_seed
from railgym.utils import files
from railgym.utils.validation import check_bool, check_int

DEFAULT_GAMES = 6000


class BenchmarkPlan:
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
        self.entrants, self.notes_on_copies = without_copies(entrants)
        self.games, self.move_seconds, self.journal = DEFAULT_GAMES if games is None else games, move_seconds, journal
        self.seed, self.luck, self.regret = check_seed(seed), check_bool("luck", luck), check_bool("regret", regret)
        self.endgame = None if endgame is None else check_int("endgame", endgame, 1, WHOLE_GAME)
        self.tasks = choose_tasks(task_names, inputs, self.entrants)
        self.unfit: set[str] = set()  # the opponents that cannot play the ladder
        self.matches: dict[tuple[str, str, str], list[Tournament]] = {}  # by task, rival and group
        self.unsolved: list[str] = []  # the tasks whose solve takes minutes, and was not asked for
        groups = {name: self._plan_task(task) for name, task in self.tasks.items()}
        self.algorithms: Grid = {}  # their runs get their scores when they have played
        self.against_reference: list[tuple[Run, Tournament]] = []
        self._trained: dict[str, dict[str, list[Entrant]]] = {}  # by algorithm and task
        if inputs.is_comparison:
            self._plan_comparison(groups)
        if not self.matches and (entrants or not self.algorithms):
            if self.unsolved:
                raise ValueError(needs_regret(self.unsolved))
            raise ValueError(f"{inputs.name} fits none of the tasks {', '.join(self.tasks)}")
        for_lines = [match for matches in self.matches.values() for match in matches]
        self.all_matches = list(dict.fromkeys(for_lines + [match for _, match in self.against_reference]))
        self.cross_play, self.stored_cross_play = None, self._find_stored_cross_play()
        if check_bool("cross_play", cross_play) and (len(self._trained) > 1 or not self.stored_cross_play):
            cross_games = CROSS_GAMES if games is None else games
            self.cross_play = CrossPlayPlan(self._trained, list(self.tasks.values()), cross_games, self._cross_match)
            self.all_matches += itertools.chain(*self.cross_play.matches.values())
        exploitability = check_bool("exploitability", exploitability)
        measured = [task for task in self.tasks.values() if exploitability or task.is_rung]
        self.to_measure = [(task, run) for task in measured for group in groups[task.name] for run in group.runs]

    def _find_stored_cross_play(self) -> CrossPlay | None:
        """One on just the tasks that are compared, whose names still stand for the same runs."""
        names = [*self._trained, *itertools.chain(*self.inputs.stored.values())]
        for stored in self.inputs.cross_plays:
            is_clear = all(names.count(own.name) == 1 for own in stored.algorithms)
            if is_clear and set(stored.tasks) == set(shared_tasks(self.algorithms)):
                return stored
        return None

    def _plan_task(self, task: Task) -> list[Group]:
        is_alone = len(self.entrants) == 1 and not self.inputs.stored
        fitting = [entrant for entrant in self.entrants if _belongs(entrant, task, is_alone)]
        may_solve = self.regret or not is_costly_to_solve(task.rules())
        rivals = [*self.opponents, "optimal"] if may_solve and _is_solved(task) else list(self.opponents)
        if fitting and task.is_rung:
            self.unfit |= {name for name, own in self.opponents.items() if not _belongs(own[0], task, alone=True)}
            rivals = [rival for rival in rivals if rival not in self.unfit] or [reference_on(task.name)]
        if fitting and not may_solve:
            self.unsolved.append(task.name)
            fitting = [entrant for entrant in fitting if not isinstance(entrant.agent, Optimal)]
            if fitting and any(isinstance(table[0].agent, Optimal) for table in self.opponents.values()):
                raise ValueError(needs_regret([task.name]))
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
                        self.against_reference.append((run, match))
        self.algorithms = dict(sorted(self.algorithms.items()))
        for source, stored in self.inputs.stored.items():
            for name, runs in stored.items():
                if chosen := [run for run in runs if run.task in self.tasks]:
                    self.algorithms[f"{name} ({source})" if name in self.algorithms else name] = chosen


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


def needs_regret(task_names: list[str]) -> str:
    return f"solving {', '.join(task_names)} takes minutes, so optimal plays there only with --regret (regret=True)"


def _is_solved(task: Task) -> bool:
    try:
        Optimal().check_rules(task.rules())
    except NotSolved:
        return False
    return True
