"""The benchmark: an agent, or a folder of runs, over the task suite against fixed, versioned opponents."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from railgym.agents.base import NotSolved
from railgym.agents.planning.optimal import Optimal, is_costly_to_solve
from railgym.agents.runs import storage
from railgym.agents.tasks import Task, find_task, tasks
from railgym.arena.comparison import Run, RunsByAlgorithm, compare, describe_run, name_algorithms
from railgym.arena.entrant import Entrant
from railgym.arena.execution.workers import Workers
from railgym.arena.groups import Group, group_runs
from railgym.arena.loading import load_entrants
from railgym.arena.reports.content import ESTIMATE_NOTE
from railgym.arena.reports.lines import make_lines
from railgym.arena.reports.results import RESULTS_VERSION, Results
from railgym.arena.scoring import REFERENCE
from railgym.arena.sources import load_sources
from railgym.arena.stats.luck import LUCK_ADJUSTED
from railgym.arena.tournament import Tournament
from railgym.envs.core.rng import check_seed
from railgym.utils import files
from railgym.utils.validation import check_bool, check_list, check_str

OPPONENTS = ("greedy-v0", "pretrained-v0")
DEFAULT_GAMES = 6000


class Benchmark:
    def __init__(
        self,
        agent: Any,
        games: int | None = None,
        task_names: Sequence[str] | None = None,
        opponents: Sequence[str] = OPPONENTS,
        seed: int | None = 0,
        trust_zip: bool = False,
        move_seconds: float | None = None,
        journal: files.PathLike | None = None,
        regret: bool = False,
        luck: bool = False,
    ) -> None:
        self.games = DEFAULT_GAMES if games is None else games
        self.seed, self.luck, self.regret = check_seed(seed), check_bool("luck", luck), check_bool("regret", regret)
        self._settings = {"seed": self.seed, "move_seconds": move_seconds, "journal": journal, "luck": self.luck}
        names = list(tasks()) if task_names is None else check_list("tasks", task_names, 1, 99)
        self.tasks = {task.name: task for task in map(find_task, names)}
        self.opponents = [check_str("each opponent", name) for name in check_list("opponents", opponents, 1, 99)]
        self.sources = load_sources(agent, trust_zip)
        self.matches: dict[tuple[str, str, str], list[Tournament]] = {}  # by task, rival and group
        self._unsolved: list[str] = []  # the tasks whose solve takes minutes, and was not asked for
        groups = {name: self._plan_task(task) for name, task in self.tasks.items()}
        self.algorithms: RunsByAlgorithm = {}  # their runs get their scores in `play`
        self._against_reference: list[tuple[Run, Tournament]] = []
        if self.sources.is_comparison:
            self._plan_comparison(groups)
        if not self.matches and (self.sources.entrants or not self.algorithms):
            if self._unsolved:
                raise ValueError(_needs_regret(self._unsolved))
            raise ValueError(f"{self.sources.name} fits none of the tasks {', '.join(self.tasks)}")
        for_lines = [match for matches in self.matches.values() for match in matches]
        self._all_matches = list(dict.fromkeys(for_lines + [match for _, match in self._against_reference]))
        self.num_games = sum(match.num_games for match in self._all_matches)

    def _plan_task(self, task: Task) -> list[Group]:
        entrants, is_alone = self.sources.entrants, self.sources.is_one_agent
        fitting = [entrant for entrant in entrants if _belongs(entrant, task, is_alone)]
        may_solve = self.regret or not is_costly_to_solve(task.rules())
        rivals = [*self.opponents, "optimal"] if may_solve and _is_solved(task) else self.opponents
        if fitting and not may_solve:
            self._unsolved.append(task.name)
            fitting = [entrant for entrant in fitting if not isinstance(entrant.agent, Optimal)]
            if fitting and any(isinstance(rival.agent, Optimal) for rival in load_entrants(rivals)):
                raise ValueError(_needs_regret([task.name]))
        groups = [Group((), None, fitting)] if is_alone and fitting else group_runs(fitting)
        for rival, group in itertools.product(dict.fromkeys(rivals), groups):
            self.matches[task.name, rival, group.label] = [self._match(task, run, rival) for run in group.runs]
        return groups

    def _match(self, task: Task, entrant: Entrant, rival: str) -> Tournament:
        settings: Any = self._settings | task.rules().options | {"regret": rival == "optimal"}
        return Tournament(task.game, [entrant, rival], self.games, **settings)

    def _plan_comparison(self, groups_by_task: dict[str, list[Group]]) -> None:
        names = name_algorithms(groups_by_task)
        for task in self.tasks.values():
            for group in groups_by_task[task.name]:
                planned = self.matches.get((task.name, REFERENCE, group.label))
                for number, entrant in enumerate(group.runs):
                    if _belongs(entrant, task, alone=False):
                        run = describe_run(entrant, task)
                        match = planned[number] if planned else self._match(task, entrant, REFERENCE)
                        self.algorithms.setdefault(names[task.name, group.label], []).append(run)
                        self._against_reference.append((run, match))
        self.algorithms = dict(sorted(self.algorithms.items()))
        for source, stored in self.sources.stored.items():
            for name, runs in stored.items():
                if chosen := [run for run in runs if run["task"] in self.tasks]:
                    self.algorithms[f"{name} ({source})" if name in self.algorithms else name] = chosen

    def solve(self) -> None:
        """Call this before workers start, so that any solve happens here, with its progress bar."""
        for matches in self.matches.values():
            matches[0].solve()

    def play(self, workers: Workers, resume: bool = True, progress: Callable[[int], None] | None = None) -> Results:
        figures, done = {}, 0

        def report(games: int) -> None:
            if progress:
                progress(done + games)

        for match in self._all_matches:
            figures[match] = match.play(workers, resume, report)["agents"][0]
            done += match.num_games
        data = files.format_header("benchmark", RESULTS_VERSION)
        data |= {"agent": self.sources.name, "seed": self.seed, "games": self.num_games, "opponents": self.opponents}
        data |= {"lines": self._lines(figures), "versions": dict(storage.library_versions())}
        notes = self._notes() if self.matches else []
        notes += [f"{own['name']} forfeited: {own['fault']}" for own in figures.values() if own["fault"]]
        for run, match in self._against_reference:
            run["score"] = figures[match].get(LUCK_ADJUSTED, figures[match])["score"]
            run["normalised_score"] = match.game.num_players * run["score"]
        if self.algorithms:
            comparison, own_notes = compare(self.algorithms)
            data |= comparison
            notes += own_notes + [f"The scores of {name} are stored ones." for name in self.sources.stored]
        return Results(data | {"notes": list(dict.fromkeys(notes))})

    def _has_several_groups(self) -> bool:
        return len({label for _, _, label in self.matches}) > 1

    def _lines(self, figures: dict[Tournament, dict[str, Any]]) -> list[dict[str, Any]]:
        lines = []
        for (task, rival, label), matches in self.matches.items():
            subject = {"task": task, "group": label or "."} if self._has_several_groups() else {"task": task}
            lines += make_lines(subject, rival, 1 / matches[0].game.num_players, [figures[own] for own in matches])
        return lines

    def _notes(self) -> list[str]:
        notes = ["With one run, an interval is over its games; with several, it is over the runs."]
        placed = {match.entrants[0].name for match in self._all_matches}
        left_out = [entrant.name for entrant in self.sources.entrants if entrant.name not in placed]
        notes += [f"{name} was left out: it fits none of these tasks." for name in left_out]
        if self._has_several_groups():
            notes.append("A group holds the runs of one folder whose settings differ by the seed alone.")
        played = {name for name, _, _ in self.matches}
        if missed := [name for name in self.tasks if name not in played]:
            notes.append(f"Not played, for want of an agent that fits: {', '.join(missed)}.")
        if self._unsolved:
            notes.append(f"Played without optimal: {_needs_regret(self._unsolved)}.")
        if self.regret and not any(rival == "optimal" for _, rival, _ in self.matches):
            notes.append("No true regret was measured: none of the tasks that were played is solved.")
        if self.luck:
            notes += ["Luck is by the exact values against optimal, and else by those of planner-v0.", ESTIMATE_NOTE]
        for (task, _, _), matches in self.matches.items():
            remarks = [(match.entrants[0].name, match.admissions[0].remark) for match in matches]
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


def benchmark(
    agent: Any,
    games: int | None = None,
    *,
    tasks: Sequence[str] | None = None,
    opponents: Sequence[str] = OPPONENTS,
    regret: bool = False,
    luck: bool = False,
    seed: int | None = 0,
    move_seconds: float | None = None,
    trust_zip: bool = False,
    journal: files.PathLike | None = None,
    workers: int = 1,
    cluster: str | None = None,
) -> Results:
    """Score an agent on the task suite against fixed opponents, or compare the algorithms in folders of runs.

    Args:
        agent: An agent or its name, a folder of runs, or a list of such folders. Runs are compared by algorithm. The
            list may also hold the JSON files of earlier benchmarks, and "published" for the runs of docs/results.md.
        games: How many games to play on each task against each opponent. The default is 6,000.
        tasks: The names of the tasks to play. The default is all of them.
        opponents: The opponents' names. `optimal` is added where a task is solved within seconds.
        regret: Add `optimal`, with true regret, also where solving the task takes minutes.
        luck: Add lines with the luck-adjusted score and with estimated regret.
        seed: Fixes the dice and the agents' ties. None picks a new seed, which the results record.
        move_seconds: A time limit for each move of users' agents, which then run in a second process.
        trust_zip: Allows SB3 zips, which can run any code when they are opened.
        journal: A folder for saving progress. The same call then carries on where it was interrupted.
        workers: How many processes play the games. The results do not depend on it.
        cluster: The address of a Dask scheduler, to use instead of `workers`.
    """
    pool = Workers(workers, cluster)
    planned = Benchmark(agent, games, tasks, opponents, seed, trust_zip, move_seconds, journal, regret, luck)
    planned.solve()
    with pool:
        results = planned.play(pool)
    planned.remove_journal()
    return results
