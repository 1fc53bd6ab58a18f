"""The benchmark: an agent, or a folder of runs, over the task suite against fixed, versioned opponents."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from railgym.agents.base import NotSolved
from railgym.agents.networks import storage
from railgym.agents.networks.mlp import Network
from railgym.agents.planning.optimal import Optimal
from railgym.agents.registry import BUILT_IN, exists
from railgym.agents.runs import is_run
from railgym.agents.tasks import Task, find_task, tasks
from railgym.arena.entrants import Entrant, load_entrants
from railgym.arena.execution.workers import Workers
from railgym.arena.reports.results import RESULTS_VERSION, Results
from railgym.arena.stats.aggregates import across_seeds
from railgym.arena.tournament import Tournament
from railgym.envs.core.rng import check_seed
from railgym.utils import files
from railgym.utils.validation import check_list, check_mapping, check_str

OPPONENTS = ("greedy-v0", "pretrained-v0")
DEFAULT_GAMES = 6000
_KEPT = ("name", "agent", "games", "score", "low", "high", "truncated", "forfeits", "fault", "curve")


class Benchmark:
    def __init__(
        self,
        agent: Any,
        games: int | None = None,
        *,
        task_names: Sequence[str] | None = None,
        opponents: Sequence[str] = OPPONENTS,
        seed: int | None = 0,
        trust_zip: bool = False,
        **settings: Any,
    ) -> None:
        check_mapping("the benchmark's settings", settings, (), ("move_seconds", "journal"))
        chosen = (
            list(tasks().values()) if task_names is None else [*map(find_task, check_list("tasks", task_names, 1, 99))]
        )
        self.opponents = [check_str("each opponent", name) for name in check_list("opponents", opponents, 1, 99)]
        self.seed, self.notes = check_seed(seed), []
        self.name, entrants = _entrants(agent, trust_zip)
        self.matches: dict[tuple[str, str], list[Tournament]] = {}
        placed = set()
        for task in chosen:
            for entrant in (entrant for entrant in entrants if _belongs(entrant, task, alone=len(entrants) == 1)):
                placed.add(entrant.name)
                for rival in [*self.opponents, *["optimal"] * _is_solved(task)]:
                    details = {"seed": self.seed, "regret": rival == "optimal", **settings, **task.rules().options}
                    match = Tournament(
                        task.game, [entrant, rival], DEFAULT_GAMES if games is None else games, **details
                    )
                    self.matches.setdefault((task.name, rival), []).append(match)
        if not self.matches:
            raise ValueError(f"{self.name} fits none of the tasks {', '.join(task.name for task in chosen)}")
        self.notes += [f"{e.name} was left out: it fits none of these tasks." for e in entrants if e.name not in placed]
        missed = [task.name for task in chosen if (task.name, self.opponents[0]) not in self.matches]
        self.notes += [f"Not played, for want of an agent that fits: {', '.join(missed)}."] * bool(missed)
        self.num_games = sum(match.num_games for group in self.matches.values() for match in group)

    def play(self, workers: Workers, resume: bool = True, progress: Callable[[int], None] | None = None) -> Results:
        lines, done = [], 0

        def report(games: int) -> None:
            if progress:
                progress(done + games)

        for (task, rival), matches in self.matches.items():
            runs = []
            for match in matches:
                runs.append(match.play(workers, resume, report)["agents"][0])
                done += match.num_games
            lines += _lines(task, rival, 1 / matches[0].game.num_players, runs)
        remarks = {
            f"{task}: {m.entrants[0].name} {m.remarks[0]}.": 0
            for (task, _), g in self.matches.items()
            for m in g
            if m.remarks[0]
        }
        faults = {
            f"{run['name']} forfeited: {run['fault']}": 0 for line in lines for run in line["runs"] if run["fault"]
        }
        how = "With one run, an interval is over its games; with several, it is over the runs."
        data = files.format_header("benchmark", RESULTS_VERSION) | {
            "agent": self.name,
            "seed": self.seed,
            "games": self.num_games,
        }
        data |= {"opponents": self.opponents, "lines": lines, "versions": dict(storage.library_versions())}
        return Results(data | {"notes": [how, *self.notes, *remarks, *faults]})

    def remove_journal(self) -> None:
        for matches in self.matches.values():
            for match in matches:
                match.remove_journal()


def _entrants(agent: Any, trust_zip: bool) -> tuple[str, list[Entrant]]:
    is_path = isinstance(agent, str | Path) and agent not in BUILT_IN and exists(str(agent))
    if is_path and Path(agent).is_dir() and not is_run(Path(agent)):
        folders = sorted(manifest.parent for manifest in Path(agent).rglob(storage.MANIFEST))
        runs = [run for run in folders if not set(run.parents) & set(folders) and "." not in run.name[:1]]
        if not runs:
            raise ValueError(f"{agent} holds no run folders")
        return str(agent), load_entrants([(run.relative_to(agent).as_posix(), run) for run in runs])
    entrants = load_entrants([agent], trust_zip)
    return entrants[0].name, entrants


def _belongs(entrant: Entrant, task: Task, alone: bool) -> bool:
    """One agent plays every task that it can. Of several runs, each plays the task that it was trained for."""
    rules = task.rules()
    try:
        remark = entrant.check_rules(rules)
    except ValueError:
        return False
    return alone or not isinstance(entrant.agent, Network) or remark is None


def _is_solved(task: Task) -> bool:
    try:
        Optimal().check_rules(task.rules())
    except NotSolved:
        return False
    return True


def _lines(task: str, rival: str, fair_share: float, runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    measures = {
        f"score against {rival}": [{"mean": run["score"], "low": run["low"], "high": run["high"]} for run in runs]
    }
    if rival == "optimal":
        if all(run["regret"]["score"] for run in runs):
            measures = {"score against optimal, by regret": [run["regret"]["score"] for run in runs]}
        measures["regret"] = [{key: run["regret"][key] for key in ("mean", "low", "high")} for run in runs]
    lines = []
    for measure, figures in measures.items():
        line = {"task": task, "measure": measure, "fair_share": None if measure == "regret" else fair_share}
        overall = (
            across_seeds([figure["mean"] for figure in figures])
            if len(runs) > 1
            else dict.fromkeys(("mean", "iqm"), figures[0])
        )
        counts = {key: sum(run[key] for run in runs) for key in ("truncated", "forfeits")}
        kept = [{key: run[key] for key in _KEPT} | {"value": figure} for run, figure in zip(runs, figures)]
        lines.append(line | overall | counts | {"runs": kept})
    return lines


def benchmark(
    agent: Any,
    games: int | None = None,
    *,
    tasks: Sequence[str] | None = None,
    workers: int = 1,
    cluster: str | None = None,
    **settings: Any,
) -> Results:
    """Play `games` on each task against each opponent. The `settings` are those of `Benchmark`."""
    pool = Workers(workers, cluster)
    planned = Benchmark(agent, games, task_names=tasks, **settings)
    with pool:
        outcome = planned.play(pool)
    planned.remove_journal()
    return outcome
