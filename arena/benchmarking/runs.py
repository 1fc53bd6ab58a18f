"""The runs that a benchmark is given, and the algorithms that they belong to."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from railgym.agents.runs import MANIFEST, SETTINGS, outermost
from railgym.agents.runs.rebuilding import needs_trust
from railgym.agents.source import AgentSource, Kind, parse_agent
from railgym.agents.tasks import ALL, LADDER, Task, exact_task, find_task, task_names, tasks
from railgym.arena.benchmarking import records
from railgym.arena.benchmarking.records import Figure, Grid, Line, Match, Point, Run
from railgym.arena.execution.entrant import Entrant
from railgym.arena.stats.aggregates import across_seeds
from railgym.arena.stats.intervals import SHARE
from railgym.arena.tournament.report import MAX_BYTES, RESULTS_VERSION, AgentResult
from railgym.arena.tournament.tournament import Tournament
from railgym.utils import files
from railgym.utils.migrations import migrate_benchmark
from railgym.utils.validation import brief, check_list, error_context

PUBLISHED_FOLDER = Path(__file__).with_name("published")
# The files of each set of our runs. The name "published" stands for the last set.
PUBLISHED = {"published-v2": ["v2-ladder-v1.json", "v2-all.json"]}


@dataclass
class Inputs:
    name: str
    agents: list[AgentSource] = field(default_factory=list)  # those that are to play
    stored: dict[str, Grid] = field(default_factory=dict)  # by file; these are not played again
    cross_plays: list[records.CrossPlay] = field(default_factory=list)  # among stored runs
    is_comparison: bool = True  # folders or files of runs were given, not one agent


def read_inputs(given: Any, trust_zip: bool) -> Inputs:
    names = check_list("the benchmark's folders", given, 1, 1000) if isinstance(given, list | tuple) else [given]
    named = [_published(name) or parse_agent(name, trust_zip) for name in names]
    inputs = Inputs(", ".join(source.name for source in named))
    for source in named:
        if source.origin == PUBLISHED_FOLDER:
            for file in PUBLISHED[source.name]:
                _add_stored(inputs, source.name, PUBLISHED_FOLDER / file)
        elif source.kind is Kind.OTHER_FILE and source.origin.suffix.lower() == ".json":
            with error_context(source.name):
                _add_stored(inputs, source.name, source.origin)
        elif source.path and source.path.is_dir() and (source.kind is Kind.COLLECTION or len(named) > 1):
            for run in _runs_in(source.path):
                shown = run if len(named) > 1 else run.relative_to(source.path)
                inputs.agents.append(parse_agent((shown.as_posix(), run), trust_zip))
        elif len(named) == 1:
            return Inputs(source.name, named, is_comparison=False)
        else:
            raise ValueError(f"only runs and stored benchmarks can be compared, and {brief(source.name)} is neither")
    inputs.agents = list({run.origin.resolve(): run for run in inputs.agents}.values())  # folders may overlap
    return inputs


def choose_tasks(named: Any, inputs: Inputs, entrants: Sequence[Entrant]) -> list[Task]:
    """Runs that all have the rules of rungs get those. Others get the eleven tasks, and the rungs that they name."""
    if named is not None:
        listed = [named] if named in (ALL, LADDER) else check_list("tasks", named, 1, 99)
        return list({task.name: task for task in map(find_task, task_names(listed))}.values())
    # A published set has both suites, so it follows the others. By itself it shows the ladder.
    grids = [grid for name, grid in inputs.stored.items() if name not in PUBLISHED]
    rungs, stored = tasks(LADDER), {run.task for grid in grids for runs in grid.values() for run in runs}
    if not entrants and not grids:
        return list(rungs.values())
    fitting = [entrant.trained_for and exact_task(entrant.trained_for, LADDER) for entrant in entrants]
    if all(fitting) and stored <= rungs.keys():
        return [rung for name, rung in rungs.items() if name in stored or rung in fitting]
    used = [*stored, *((entrant.config or {}).get("task") for entrant in entrants)]
    return [*tasks().values(), *(rung for name, rung in rungs.items() if name in used)]


def _published(name: Any) -> AgentSource | None:
    if not isinstance(name, str) or name not in ("published", *PUBLISHED) or os.path.exists(name):
        return None
    return AgentSource(name if name in PUBLISHED else list(PUBLISHED)[-1], Kind.OTHER_FILE, PUBLISHED_FOLDER)


def _add_stored(inputs: Inputs, name: str, path: Path) -> None:
    data = files.read_json(path, MAX_BYTES)
    files.check_format(data, "benchmark", RESULTS_VERSION)
    files.from_plain(data, records.BenchmarkResults)  # a damaged file is refused before it is migrated
    results = files.from_plain(migrate_benchmark(data), records.BenchmarkResults)
    for algorithm, runs in records.grid_of(results).items():
        known = inputs.stored.setdefault(name, {}).setdefault(algorithm, [])
        known += [run for run in runs if run not in known]  # a file that is named twice counts once
    inputs.cross_plays += filter(None, [results.cross_play])


def _runs_in(folder: Path) -> list[Path]:
    found = {manifest.parent for manifest in folder.rglob(MANIFEST)}
    found |= {file.parent for file in folder.rglob(SETTINGS) if needs_trust(file.parent)}
    runs = [run for run in outermost(found) if not run.name.startswith(".")]
    if not runs:
        raise ValueError(f"{folder} holds no run folders")
    return runs


Bounds = tuple[float, float]
_NOT_NEGATIVE = (0.0, math.inf)


@dataclass(eq=False)
class Row:
    entrant: Entrant
    task: Task
    algorithm: str = ""
    matches: dict[str, Tournament] = field(default_factory=dict)  # by opponent
    reference: Tournament | None = None  # in a comparison, the match that gives its normalised score
    cross_matches: dict[str, Tournament] = field(default_factory=dict)  # by the other algorithm
    exploitability: records.RunExploitability | None = None


def without_copies(entrants: Sequence[Entrant]) -> tuple[list[Entrant], list[str]]:
    """Runs with the same settings, seed and weights are one run. Returns the first of each, and notes."""
    firsts: dict[str, Entrant] = {}
    notes = []
    for number, entrant in enumerate(entrants):
        key = json.dumps([entrant.checksum or number, str(entrant.trained_for), entrant.config], sort_keys=True)
        if firsts.setdefault(key, entrant) is not entrant:
            notes.append(f"{entrant.name} is the same run as {firsts[key].name}, so the two count once.")
    return list(firsts.values()), notes


def name_algorithms(rows: Sequence[Row]) -> None:
    """Give each row the name of its stored algorithm, with the settings in which its runs on one task differ."""
    by_algorithm = defaultdict(list)
    for row in rows:
        by_algorithm[_algorithm(row.entrant)].append(row)
    for algorithm, runs in by_algorithm.items():
        settings = {row: _settings(row.entrant) for row in runs}
        labels = defaultdict(list)
        for key in dict.fromkeys(key for row in runs for key in settings[row]):
            for row, value in _differences({row: settings[row].get(key, "") for row in runs}).items():
                labels[row].append(f"{key.rpartition('.')[2]}={value}")
        for row in runs:
            row.algorithm = f"{algorithm} ({','.join(labels[row])})" if labels[row] else algorithm


def _algorithm(entrant: Entrant) -> str:
    """With anything that the run had beyond self-play from nothing."""
    config = entrant.config
    if config is None:
        return str(getattr(entrant.agent, "record", {}).get("algorithm", "unknown"))
    name = str(config["algorithm"])
    if config.get("start_from"):
        name += f" (warm start from {config['start_from']})"
    if opponents := config["settings"].get("opponents"):
        name += f" (trained against {' and '.join(map(str, opponents))})"
    return name


def _settings(entrant: Entrant) -> dict[str, str]:
    """All that a run was asked to do but its seed. If that is unknown, it is like no other run."""
    config = entrant.config
    if config is None:
        return {"run": entrant.name}
    flat = {key: config.get(key) for key in ("algorithm_source", "steps", "minutes")}
    flat |= {f"{table}.{key}": value for table in ("options", "settings") for key, value in config[table].items()}
    texts = {key: json.dumps(value, separators=(",", ":")) for key, value in flat.items() if value is not None}
    return {key: text.removesuffix(".0").strip('"') for key, text in texts.items()}


def _differences(values: dict[Row, str]) -> dict[Row, str]:
    """The runs' values of one setting, if it tells runs on one task apart.

    Beside the values that were tried on every task, each task may have one more that was tuned for it. Those runs are
    one algorithm.
    """
    by_task = defaultdict(set)
    for row, value in values.items():
        by_task[row.task.name].add(value)
    if all(len(tried) == 1 for tried in by_task.values()):
        return {}
    particular = set(values.values()) - set.intersection(*by_task.values())
    is_tuned = len(particular) > 1 and all(len(tried & particular) <= 1 for tried in by_task.values())
    return {row: "tuned" if is_tuned and value in particular else value for row, value in values.items() if value}


def make_grid(rows: Sequence[Row], scores: Mapping[Tournament, AgentResult], games: int) -> Grid:
    """So many `games` were asked for each match."""
    grid = defaultdict(list)
    for row in rows:
        if row.reference:
            grid[row.algorithm].append(_describe_run(row, row.reference, scores[row.reference], games))
    return grid


def _describe_run(row: Row, match: Tournament, result: AgentResult, games: int) -> Run:
    config, progress, players = row.entrant.config or {}, row.entrant.progress, match.plan.game.num_players
    settings, score = config.get("settings", {}), (result.luck_adjusted or result).score
    kept = "the last" if settings.get("keep_last") or not settings.get("evaluations") else "the best"
    key = "greedy" if row.task.is_rung else records.REFERENCE_KEY
    curve = [
        Point(at["steps"], at["seconds"], at.get("simulator_calls"), players * at[key], at.get("exploitability"))
        for at in progress.get("curve", [])
        if key in at
    ]
    return Run(
        name=row.entrant.name,
        task=row.task.name,
        seed=config.get("seed"),
        step_budget=config.get("steps"),
        minute_budget=config.get("minutes"),
        evaluations=settings.get("evaluations"),
        finished=progress.get("finished"),
        steps=progress.get("steps") or None,
        seconds=progress.get("seconds") or None,
        simulator_calls=progress.get("simulator_calls") or None,
        curve=curve,
        score=score,
        normalised_score=players * score,
        games=games,
        dice_seed=match.plan.seed,
        luck_adjusted=match.plan.luck,
        kept=kept if settings else None,
        counts_itself=progress.get("counts_itself") is not False,
        exploitability=row.exploitability,
        settings=config.get("settings"),
    )


def make_lines(rows: Sequence[Row], scores: Mapping[Tournament, AgentResult]) -> Iterator[Line]:
    """A line for each task, algorithm, opponent and measure."""
    is_named = len({row.algorithm for row in rows}) > 1
    found = defaultdict(list)
    for row in rows:
        for measure, bounds, result, value in _measures(row, scores):
            shared = {name: getattr(result, name) for name in Match.__struct_fields__ if name != "value"}
            fair_share = None if bounds == _NOT_NEGATIVE else 1 / len(result.seats)
            found[row.task.name, row.algorithm, measure, bounds, fair_share].append(Match(**shared, value=value))
    for (task, algorithm, measure, bounds, fair_share), runs in found.items():
        yield Line(
            task=task,
            group=algorithm if is_named else None,
            measure=measure,
            fair_share=fair_share,
            mean=_over_runs([run.value for run in runs], "mean", bounds),
            iqm=_over_runs([run.value for run in runs], "iqm", bounds),
            truncated=sum(run.truncated for run in runs),
            forfeits=sum(run.forfeits for run in runs),
            runs=runs,
        )


def _measures(row: Row, scores: Mapping[Tournament, AgentResult]) -> Iterator[tuple[str, Bounds, AgentResult, Figure]]:
    """Each measure that a run has: its name, its bounds, the match that it belongs to, and its figure."""
    for rival, match in row.matches.items():
        result = scores[match]
        if result.regret and result.regret.score:
            yield "score against optimal, by regret", SHARE, result, _figure(result.regret.score)
        else:
            yield f"score against {rival}", SHARE, result, Figure(result.score, result.low, result.high)
        if adjusted := result.luck_adjusted:
            figure = Figure(adjusted.score, adjusted.low, adjusted.high)
            yield f"luck-adjusted score against {rival}", (-math.inf, math.inf), result, figure
        if result.regret:
            yield "regret", _NOT_NEGATIVE, result, _figure(result.regret)
        if result.estimated_regret:
            yield f"estimated regret against {rival}", _NOT_NEGATIVE, result, _figure(result.estimated_regret)
    if exploit := row.exploitability:
        kind = "" if exploit.exact else f", lower bound from the last {exploit.endgame} tiles"
        yield f"exploitability{kind}", _NOT_NEGATIVE, result, _figure(exploit)


def _figure(record: Any) -> Figure:
    return Figure(record.mean, record.low, record.high)


def _over_runs(runs: list[Any], centre: str, bounds: Bounds) -> Figure:
    """The luck of the dice widens the interval over seeds. All runs meet the same, so it does not average out."""
    if len(runs) == 1:
        return runs[0]
    seeds: Any = across_seeds([run.mean for run in runs], bounds)[centre]
    below = math.hypot(seeds["mean"] - seeds["low"], fmean(run.mean - run.low for run in runs))
    above = math.hypot(seeds["high"] - seeds["mean"], fmean(run.high - run.mean for run in runs))
    return Figure(seeds["mean"], max(seeds["mean"] - below, bounds[0]), min(seeds["mean"] + above, bounds[1]))
