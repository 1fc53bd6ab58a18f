"""The benchmark: an agent, or a folder of runs, over the task suite against fixed, versioned opponents."""

import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from railgym.agents.base import NotSolved
from railgym.agents.networks import storage
from railgym.agents.planning.optimal import Optimal, is_costly_to_solve
from railgym.agents.registry import is_collection
from railgym.agents.runs import SETTINGS
from railgym.agents.runs.rebuilding import needs_trust
from railgym.agents.tasks import Task, find_task, tasks
from railgym.arena.entrants import Entrant, load_entrants
from railgym.arena.execution.workers import Workers
from railgym.arena.groups import Group, group_runs
from railgym.arena.reports.content import ADJUSTED_SCORE, ESTIMATE_NOTE
from railgym.arena.reports.results import RESULTS_VERSION, Results
from railgym.arena.stats.aggregates import across_seeds
from railgym.arena.stats.intervals import SHARE
from railgym.arena.stats.luck import LUCK_ADJUSTED
from railgym.arena.stats.regret import ESTIMATED_REGRET
from railgym.arena.tournament import Tournament
from railgym.envs.core.rng import check_seed
from railgym.utils import files
from railgym.utils.validation import check_bool, check_list, check_str

OPPONENTS = ("greedy-v0", "pretrained-v0")
DEFAULT_GAMES = 6000
_KEPT = ("name", "agent", "games", "score", "low", "high", "truncated", "forfeits", "fault", "curve", LUCK_ADJUSTED)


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
        games = DEFAULT_GAMES if games is None else games
        shared: dict[str, Any] = {"seed": check_seed(seed), "move_seconds": move_seconds, "journal": journal}
        self.luck = shared["luck"] = check_bool("luck", luck)
        regret = check_bool("regret", regret)
        names = list(tasks()) if task_names is None else check_list("tasks", task_names, 1, 99)
        chosen = list({task.name: task for task in map(find_task, names)}.values())
        self.opponents = [check_str("each opponent", name) for name in check_list("opponents", opponents, 1, 99)]
        self.seed = shared["seed"]
        self.name, entrants = _entrants(agent, trust_zip)
        self.matches: dict[tuple[str, str, str], list[Tournament]] = {}  # by task, rival and group
        placed: set[str] = set()
        unsolved: list[str] = []  # the tasks whose solve takes minutes, and was not asked for
        for task in chosen:
            may_solve = regret or not is_costly_to_solve(task.rules())
            rivals = [*self.opponents, "optimal"] if may_solve and _is_solved(task) else self.opponents
            fitting = [entrant for entrant in entrants if _belongs(entrant, task, alone=len(entrants) == 1)]
            if fitting and not may_solve:
                unsolved.append(task.name)
                fitting = [entrant for entrant in fitting if not isinstance(entrant.agent, Optimal)]
                if fitting and any(isinstance(rival.agent, Optimal) for rival in load_entrants(rivals)):
                    raise ValueError(_needs_regret([task.name]))
            placed |= {entrant.name for entrant in fitting}
            groups = group_runs(fitting) if len(entrants) > 1 else [Group((), None, fitting)]
            members = [(group.label, entrant) for group in groups for entrant in group.runs]
            for rival, (label, entrant) in itertools.product(dict.fromkeys(rivals), members):
                settings: Any = shared | task.rules().options | {"regret": rival == "optimal"}
                match = Tournament(task.game, [entrant, rival], games, **settings)
                self.matches.setdefault((task.name, rival, label), []).append(match)
        if not self.matches:
            if unsolved:
                raise ValueError(_needs_regret(unsolved))
            raise ValueError(f"{self.name} fits none of the tasks {', '.join(task.name for task in chosen)}")
        self.notes = [f"{e.name} was left out: it fits none of these tasks." for e in entrants if e.name not in placed]
        self.several_groups = len({label for _, _, label in self.matches}) > 1
        if self.several_groups:
            self.notes.append("A group holds the runs of one folder whose settings differ by the seed alone.")
        played = {name for name, _, _ in self.matches}
        missed = [task.name for task in chosen if task.name not in played]
        if missed:
            self.notes.append(f"Not played, for want of an agent that fits: {', '.join(missed)}.")
        if unsolved:
            self.notes.append(f"Played without optimal: {_needs_regret(unsolved)}.")
        if regret and not any(rival == "optimal" for _, rival, _ in self.matches):
            self.notes.append("No true regret was measured: none of the tasks that were played is solved.")
        if self.luck:
            self.notes += [
                "Luck is by the exact values against optimal, and else by those of planner-v0.",
                ESTIMATE_NOTE,
            ]
        self.num_games = sum(match.num_games for group in self.matches.values() for match in group)

    def solve(self) -> None:
        """Call this before workers start, so that any solve happens here, with its progress bar."""
        for matches in self.matches.values():
            matches[0].solve()

    def play(self, workers: Workers, resume: bool = True, progress: Callable[[int], None] | None = None) -> Results:
        lines, remarks, faults, done = [], [], [], 0

        def report(games: int) -> None:
            if progress:
                progress(done + games)

        for (task, rival, label), matches in self.matches.items():
            runs = []
            for match in matches:
                runs.append(match.play(workers, resume, report)["agents"][0])
                done += match.num_games
                if match.remarks[0]:
                    remarks.append(f"{task}: {match.entrants[0].name} {match.remarks[0]}.")
            faults += [f"{run['name']} forfeited: {run['fault']}" for run in runs if run["fault"]]
            subject = {"task": task, "group": label or "."} if self.several_groups else {"task": task}
            lines += _lines(subject, rival, 1 / matches[0].game.num_players, runs)
        how = "With one run, an interval is over its games; with several, it is over the runs."
        data = files.format_header("benchmark", RESULTS_VERSION) | {
            "agent": self.name,
            "seed": self.seed,
            "games": self.num_games,
        }
        data |= {"opponents": self.opponents, "lines": lines, "versions": dict(storage.library_versions())}
        return Results(data | {"notes": [how, *self.notes, *dict.fromkeys(remarks + faults)]})

    def remove_journal(self) -> None:
        for matches in self.matches.values():
            for match in matches:
                match.remove_journal()


def _entrants(agent: Any, trust_zip: bool) -> tuple[str, list[Entrant]]:
    if is_collection(agent):
        folders = [manifest.parent for manifest in Path(agent).rglob(storage.MANIFEST)]
        folders = sorted(folders + [file.parent for file in Path(agent).rglob(SETTINGS) if needs_trust(file.parent)])
        runs = [run for run in folders if not set(run.parents) & set(folders) and not run.name.startswith(".")]
        if not runs:
            raise ValueError(f"{agent} holds no run folders")
        return str(agent), load_entrants([(run.relative_to(agent).as_posix(), run) for run in runs], trust_zip)
    entrants = load_entrants([agent], trust_zip)
    return entrants[0].name, entrants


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


def _figure(figures: dict[str, Any], centre: str = "mean") -> dict[str, float]:
    return {"mean": figures[centre], "low": figures["low"], "high": figures["high"]}


def _lines(subject: dict[str, str], rival: str, fair_share: float, runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    measures = {f"score against {rival}": [_figure(run, "score") for run in runs]}
    if rival == "optimal" and all(run["regret"]["score"] for run in runs):
        measures = {"score against optimal, by regret": [run["regret"]["score"] for run in runs]}
    adjusted, estimated = f"{ADJUSTED_SCORE} against {rival}", f"estimated regret against {rival}"
    if LUCK_ADJUSTED in runs[0]:
        measures[adjusted] = [_figure(run[LUCK_ADJUSTED], "score") for run in runs]
    if rival == "optimal":
        measures["regret"] = [_figure(run["regret"]) for run in runs]
    if ESTIMATED_REGRET in runs[0]:
        measures[estimated] = [_figure(run[ESTIMATED_REGRET]) for run in runs]
    lines = []
    for measure, figures in measures.items():
        is_regret = measure in ("regret", estimated)
        line = {**subject, "measure": measure, "fair_share": None if is_regret else fair_share}
        bounds = None if measure == adjusted else (0.0, math.inf) if is_regret else SHARE
        overall = (
            across_seeds([figure["mean"] for figure in figures], bounds)
            if len(runs) > 1
            else dict.fromkeys(("mean", "iqm"), figures[0])
        )
        counts = {key: sum(run[key] for run in runs) for key in ("truncated", "forfeits")}
        kept = [
            {key: run[key] for key in _KEPT if key in run} | {"value": figure} for run, figure in zip(runs, figures)
        ]
        lines.append(line | overall | counts | {"runs": kept})
    return lines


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
    """Score an agent on the task suite, against fixed opponents.

    Args:
        agent: An agent or its name, or a folder of runs. Only runs that differ by their seed alone share a line.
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
