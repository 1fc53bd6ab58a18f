"""The table of runs: how it is read and filled in, and how its algorithms are compared.

A run's *normalised score* is its score against a table of `pretrained-v1`, divided by a fair share. So 1 means as good
as that network on any task, and 0 means that the run never wins. On the ladder, runs are ranked by exploitability.
"""

import itertools
import json
import math
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from railgym.agents.runs import MANIFEST, SETTINGS, needs_trust, outermost
from railgym.agents.source import AgentSource, Kind, find_source, parse_agent
from railgym.agents.tasks import ALL, LADDER, Task, every_task, exact_task, find_task, is_rung, task_names, tasks
from railgym.arena.benchmarking import records
from railgym.arena.benchmarking.records import BY_EXPLOITABILITY, BY_SCORE, BenchmarkResults, Figure, Grid, Run
from railgym.arena.classroom.submissions import enter
from railgym.arena.execution.entrant import Entrant
from railgym.arena.stats import aggregates
from railgym.arena.stats.intervals import SHARE
from railgym.arena.tournament.report import MAX_BYTES, RESULTS_VERSION, AgentResult
from railgym.arena.tournament.tournament import Tournament
from railgym.envs.core.game import Array
from railgym.utils import brief, check_choice, check_list, error_context, files, listing
from railgym.utils.migrations import migrate_benchmark

PUBLISHED_FOLDER = Path(__file__).with_name("published")


def published_sets() -> dict[str, list[Path]]:
    """The files of each set of our runs, the newest last. `v3-all.json` belongs to "published-v3"."""
    sets = defaultdict(list)
    for file in sorted(PUBLISHED_FOLDER.glob("v*.json"), key=lambda file: (int(file.name[1:].split("-")[0]), file)):
        sets[f"published-{file.name.split('-')[0]}"].append(file)
    return sets


@dataclass
class Inputs:
    name: str
    is_comparison: bool = True  # folders or files of runs were given, not one agent
    entrants: list[Entrant] = field(default_factory=list)  # those that are to play
    tasks: list[Task] = field(default_factory=list)
    stored: dict[str, Grid] = field(default_factory=dict)  # by file or published set; these are not played again
    earlier: list[records.BenchmarkResults] = field(default_factory=list)  # the benchmarks that they come from
    baselines: dict[str, dict[str, float]] = field(default_factory=dict)  # those that are known
    notes: list[str] = field(default_factory=list)


def read_inputs(given: Any, named_tasks: Any, trust_zip: bool) -> Inputs:
    names = check_list("the benchmark's folders", given, 1, 1000) if isinstance(given, list | tuple) else [given]
    named = [_published(name) or parse_agent(name, trust_zip) for name in names]
    inputs, agents = Inputs(", ".join(source.name for source in named)), {}
    for source in named:
        if source.kind is Kind.OTHER_FILE and source.origin.suffix.lower() == ".json":
            for file in published_sets().get(source.name, [source.origin]):
                _add_stored(inputs, source.name, file)
        elif source.path and source.path.is_dir() and (source.kind is Kind.COLLECTION or len(named) > 1):
            for run in _runs_in(source.path):
                shown = run if len(named) > 1 else run.relative_to(source.path)
                agents[run.resolve()] = parse_agent((shown.as_posix(), run), trust_zip)  # folders may overlap
        elif len(named) == 1:
            inputs.is_comparison = False
        else:
            raise ValueError(f"only runs and stored benchmarks can be compared, and {brief(source.name)} is neither")
    firsts: dict[str, Entrant] = {}  # runs with the same settings, seed and weights are one run
    for number, entrant in enumerate(enter([*agents.values()] if inputs.is_comparison else named)):
        key = json.dumps([entrant.checksum or number, str(entrant.trained_for), entrant.config], sort_keys=True)
        if firsts.setdefault(key, entrant) is not entrant:
            inputs.notes.append(f"{entrant.name} is the same run as {firsts[key].name}, so the two count once.")
    inputs.entrants = list(firsts.values())
    inputs.tasks = _choose_tasks(named_tasks, inputs)
    return inputs


def _choose_tasks(named: Any, inputs: Inputs) -> list[Task]:
    """Runs that all have the rules of rungs get those. Others get the eleven tasks, and the rungs that they name."""
    if named is not None:
        listed = [named] if named in (ALL, LADDER) else check_list("tasks", named, 1, 99)
        return list({task.name: task for task in map(find_task, task_names(listed))}.values())
    # A published set has both suites, so it follows the others. By itself it shows the ladder.
    grids = [grid for name, grid in inputs.stored.items() if name not in published_sets()]
    rungs, stored = tasks(LADDER), {run.task for grid in grids for runs in grid.values() for run in runs}
    fitting = [entrant.trained_for and exact_task(entrant.trained_for, LADDER) for entrant in inputs.entrants]
    if all(fitting) and stored <= rungs.keys():
        return [rung for name, rung in rungs.items() if name in stored or rung in fitting] or list(rungs.values())
    used = [*stored, *((entrant.config or {}).get("task") for entrant in inputs.entrants)]
    return [*tasks().values(), *(rung for name, rung in rungs.items() if name in used)]


def _published(name: Any) -> AgentSource | None:
    sets = published_sets()
    if not isinstance(name, str) or name not in ("published", *sets) or os.path.exists(name):
        return None
    name = name if name in sets else list(sets)[-1]
    return AgentSource(name, Kind.OTHER_FILE, sets[name][0])


def _add_stored(inputs: Inputs, name: str, path: Path) -> None:
    with error_context(name):
        data = files.read_json(path, MAX_BYTES)
        files.check_format(data, "benchmark", RESULTS_VERSION)
        files.from_plain(data, records.BenchmarkResults)  # a damaged file is refused before it is migrated
        results = files.from_plain(migrate_benchmark(data), records.BenchmarkResults)
        for algorithm, runs in records.grid_of(results).items():
            known = inputs.stored.setdefault(name, {}).setdefault(algorithm, [])
            known += [run for run in runs if run not in known]  # a file that is named twice counts once
    inputs.earlier.append(results)
    inputs.baselines |= results.baselines
    inputs.notes.append(f"The scores of {name} are stored ones, and its seconds are those of the machine that ran it.")


def _runs_in(folder: Path) -> list[Path]:
    found = {manifest.parent for manifest in folder.rglob(MANIFEST)}
    found |= {file.parent for file in folder.rglob(SETTINGS) if needs_trust(file.parent)}
    runs = [run for run in outermost(found) if not run.name.startswith(".")]
    if not runs:
        raise ValueError(f"{folder} holds no run folders")
    return runs


Bounds = tuple[float, float]
Scores = dict[Tournament, AgentResult | records.Match]  # a `Match` is an exact score, for which no game was played
_NOT_NEGATIVE = (0.0, math.inf)


@dataclass(eq=False)
class Row:
    entrant: Entrant
    task: Task
    algorithm: str = ""
    matches: dict[str, Tournament] = field(default_factory=dict)  # by opponent
    reference: Tournament | None = None  # in a comparison, the match that gives its normalised score
    cross_matches: dict[str, list[Tournament]] = field(default_factory=dict)  # by the other algorithm
    exploitability: records.RunExploitability | None = None

    def all_matches(self) -> list[Tournament]:
        matches = [*self.matches.values(), self.reference, *itertools.chain(*self.cross_matches.values())]
        return list(filter(None, dict.fromkeys(matches)))


def stored_beside(rows: Sequence[Row], inputs: Inputs, with_networks: bool) -> tuple[Grid, list[Row]]:
    """The stored runs, under names that no other algorithm has; and a row for each published network of them."""
    grid, shipped, taken = Grid(), [], {row.algorithm for row in rows}
    chosen, played = [task.name for task in inputs.tasks], {row.task.name: row.task for row in rows}
    for source, stored in inputs.stored.items():
        for algorithm, runs in stored.items():
            name = f"{algorithm} ({source})" if algorithm in taken or algorithm in grid else algorithm
            if on_tasks := [run for run in runs if run.task in chosen]:
                grid[name] = on_tasks
            folder = PUBLISHED_FOLDER / source.removeprefix("published-") / algorithm
            if with_networks and source in published_sets():
                found = [task for task in played.values() if (folder / task.name).exists()]
                shipped += [Row(Entrant.of(find_source(folder / task.name)), task, name) for task in found]
    if shipped:
        inputs.notes.append("In cross-play, each published algorithm plays with the networks of one seed.")
    return grid, shipped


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


def make_grid(rows: Sequence[Row], scores: Scores, games: int) -> Grid:
    """So many `games` were asked for each match."""
    grid = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.algorithm):
        if row.reference:
            grid[row.algorithm].append(_describe_run(row, row.reference, scores[row.reference], games))
    return dict(grid)


def _describe_run(row: Row, match: Tournament, result: AgentResult | records.Match, games: int) -> Run:
    config, progress, players = row.entrant.config or {}, row.entrant.progress, match.plan.game.num_players
    settings, score = config.get("settings", {}), (result.luck_adjusted or result).score
    kept = "the last" if settings.get("keep_last") or not settings.get("evaluations") else "the best"
    key = "greedy" if row.task.is_rung else records.REFERENCE_KEY
    curve = [
        records.Point(
            at["steps"], at["seconds"], at.get("simulator_calls"), players * at[key], at.get("exploitability")
        )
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
        games=games if result.games else 0,
        dice_seed=match.plan.seed if result.games else None,
        luck_adjusted=match.plan.luck,
        kept=kept if settings else None,
        counts_itself=progress.get("counts_itself") is not False,
        exploitability=row.exploitability,
        settings=config.get("settings"),
    )


def make_lines(rows: Sequence[Row], scores: Scores) -> Iterator[records.Line]:
    """A line for each task, algorithm, opponent and measure."""
    is_named = len({row.algorithm for row in rows}) > 1
    found = defaultdict(list)
    for row in rows:
        for measure, bounds, result, value in _measures(row, scores):
            shared = {name: getattr(result, name) for name in records.Match.__struct_fields__ if name != "value"}
            fair_share = None if bounds == _NOT_NEGATIVE else 1 / row.task.rules().num_players
            found[row.task.name, row.algorithm, measure, bounds, fair_share].append(
                records.Match(**shared, value=value)
            )
    for (task, algorithm, measure, bounds, fair_share), runs in found.items():
        yield records.Line(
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


def _measures(row: Row, scores: Scores) -> Iterator[tuple[str, Bounds, AgentResult | records.Match, Figure]]:
    """Each measure that a run has: its name, its bounds, the match that it belongs to, and its figure."""
    for rival, match in row.matches.items():
        result = scores[match]
        regret, estimate = getattr(result, "regret", None), getattr(result, "estimated_regret", None)
        if regret and regret.score:
            yield "score against optimal, by regret", SHARE, result, _figure(regret.score)
        else:
            yield f"score against {rival}", SHARE, result, Figure(result.score, result.low, result.high)
        if adjusted := result.luck_adjusted:
            figure = Figure(adjusted.score, adjusted.low, adjusted.high)
            yield f"luck-adjusted score against {rival}", (-math.inf, math.inf), result, figure
        if regret:
            yield "regret", _NOT_NEGATIVE, result, _figure(regret)
        if estimate:
            yield f"estimated regret against {rival}", _NOT_NEGATIVE, result, _figure(estimate)
    if exploit := row.exploitability:
        kind = "" if exploit.exact else f", lower bound from the last {exploit.endgame} tiles"
        yield f"exploitability{kind}", _NOT_NEGATIVE, result, _figure(exploit)


def _figure(record: Any) -> Figure:
    return Figure(record.mean, record.low, record.high)


def _over_runs(runs: list[Any], centre: str, bounds: Bounds) -> Figure:
    """The luck of the dice widens the interval over seeds. All runs meet the same, so it does not average out."""
    if len(runs) == 1:
        return runs[0]
    seeds: Any = aggregates.across_seeds([run.mean for run in runs], bounds)[centre]
    below = math.hypot(seeds["mean"] - seeds["low"], fmean(run.mean - run.low for run in runs))
    above = math.hypot(seeds["high"] - seeds["mean"], fmean(run.high - run.mean for run in runs))
    return Figure(seeds["mean"], max(seeds["mean"] - below, bounds[0]), min(seeds["mean"] + above, bounds[1]))


def on_task(runs: list[Run], task: str) -> list[Run]:
    return sorted((run for run in runs if run.task == task), key=lambda run: (run.seed or 0, run.name))


def figures_on(runs: list[Run], task: str, measure: str = BY_SCORE) -> list[float]:
    """Empty unless every run on the task has that measure."""
    if measure == BY_SCORE:
        return [run.normalised_score for run in on_task(runs, task)]
    figures = [run.exploitability for run in on_task(runs, task)]
    return [figure.mean for figure in figures if figure] if all(figures) else []


def all_tasks(grid: Grid) -> list[str]:
    return sorted({run.task for runs in grid.values() for run in runs})


def shared_tasks(grid: Grid) -> list[str]:
    return [task for task in all_tasks(grid) if all(on_task(runs, task) for runs in grid.values())]


def are_all_exact(grid: Grid) -> bool:
    """Whether exploitability ranks the algorithms."""
    compared = [run for task in shared_tasks(grid) for runs in grid.values() for run in on_task(runs, task)]
    return bool(compared) and all(run.exploitability and run.exploitability.exact for run in compared)


def describe_gaps(grid: Grid) -> str:
    """What is missing for each algorithm to have every task equally often; empty if nothing is."""
    tasks, gaps = all_tasks(grid), []
    for name, runs in grid.items():
        counts = {task: len(on_task(runs, task)) for task in tasks}
        most = max(counts.values())
        if untrained := [task for task in tasks if not counts[task]]:
            gaps.append(f"{name} has no run of {', '.join(untrained)}")
        gaps += [f"{name} has {count} of {most} runs of {task}" for task, count in counts.items() if 0 < count < most]
    return "; ".join(gaps)


def _budget(run: Run) -> str:
    if run.step_budget:
        return f"{run.step_budget:,} steps"
    return f"{run.minute_budget:g} min" if run.minute_budget else "an unknown budget"


def _scoring(run: Run) -> str:
    if run.games == 0:
        return "exact scores"
    games = "an unknown number of games" if run.games is None else f"{run.games:,} games with the seed {run.dice_seed}"
    return f"{games} and the luck subtracted" if run.luck_adjusted else games


def differences(grid: Grid) -> Iterator[str]:
    """A sentence for each way in which the runs were not treated alike."""
    ways: dict[str, Callable[[Run], str]] = {
        "The budgets differ": _budget,
        "The runs were scored differently": _scoring,
        "Different checkpoints play": lambda run: run.kept or "an unknown one",
        "Steps were counted differently": lambda run: "its own count" if run.counts_itself else "that of SelfPlayEnv",
    }
    for heading, describe in ways.items():
        if len({describe(run) for runs in grid.values() for run in runs}) > 1:
            names_by_text: dict[str, list[str]] = {}
            for name, runs in grid.items():
                names_by_text.setdefault(" or ".join(sorted(set(map(describe, runs)))), []).append(name)
            yield f"{heading}: {'; '.join(f'{listing(names)} had {text}' for text, names in names_by_text.items())}."


def _exported(results: object) -> Grid:
    """An export has no place for notes, so those on unlike runs become warnings."""
    grid = records.grid_of(results)
    for note in differences(grid):
        warnings.warn(note, stacklevel=4)
    return grid


def score_matrices(results: object, measure: str | None) -> dict[str, Array]:
    grid = _exported(results)
    if gaps := describe_gaps(grid):
        raise ValueError(f"the grid of runs is uneven: {gaps}; train what is missing, or choose fewer tasks")
    default = BY_EXPLOITABILITY if are_all_exact(grid) else BY_SCORE
    measure = check_choice("measure", default if measure is None else measure, (BY_SCORE, BY_EXPLOITABILITY))
    figures = {name: [figures_on(runs, task, measure) for task in all_tasks(grid)] for name, runs in grid.items()}
    if not all(map(all, figures.values())):
        raise ValueError("exploitability was not measured for every run; pass exploitability=True to the benchmark")
    return {name: np.array(by_task).T for name, by_task in figures.items()}


def as_marl_eval(results: object) -> dict[str, Any]:
    """It needs the same steps for all runs. At each of them, a run has the last score that was measured by then."""
    grid = _exported(results)
    every = list(itertools.chain(*grid.values()))
    if describe_gaps(grid) or len(set(map(len, grid.values()))) > 1:
        raise ValueError(f"marl-eval needs an even grid: {describe_gaps(grid) or 'the numbers of seeds differ'}")
    budget = every[0].step_budget
    if not budget or any(run.step_budget != budget or not run.curve or run.curve[-1].steps < budget for run in every):
        raise ValueError("marl-eval needs whole learning curves of a sweep by --steps, with the same steps in all runs")
    stages = sorted(max(point.steps for point in points) for points in zip(*(run.curve[::-1] for run in every)))
    tasks: dict[str, dict[str, Any]] = {task: {} for task in all_tasks(grid)}
    for (task, algorithms), name in itertools.product(tasks.items(), grid):
        key = name.replace(",", ";")  # marl-eval refuses a comma in a name, and puts all names in lower case
        key += f" #{len(algorithms) + 1}" if key.lower() in map(str.lower, algorithms) else ""
        runs = enumerate(on_task(grid[name], task), 1)
        algorithms[key] = {f"run_{number}": _marl_eval_run(run, stages, budget) for number, run in runs}
    return {"railgym": tasks}


def _marl_eval_run(run: Run, stages: Sequence[float], budget: int) -> dict[str, Any]:
    described: dict[str, Any] = {}
    for number, steps in enumerate(stages, 1):
        scores = [point.normalised_score for point in run.curve if point.steps <= steps]
        described[f"step_{number}"] = {"step_count": min(steps, budget), BY_SCORE: scores[-1:]}
    return described | {"absolute_metrics": {BY_SCORE: [run.normalised_score]}}


def _has_several_seeds(runs: list[Run], tasks: Sequence[str]) -> bool:
    return bool(tasks) and all(len(figures_on(runs, task)) > 1 for task in tasks)


def compare(grid: Grid) -> list[records.Algorithm]:
    """Over the tasks that every algorithm has."""
    tasks = shared_tasks(grid)
    scores = {name: [figures_on(runs, task) for task in tasks] for name, runs in grid.items()}
    exploits = {name: [figures_on(runs, task, BY_EXPLOITABILITY) for task in tasks] for name, runs in grid.items()}
    merits = scores  # higher is better
    if are_all_exact(grid):
        merits = {name: [[-round(figure, 9) for figure in runs] for runs in exploits[name]] for name in grid}
    comparable = [name for name, runs in grid.items() if _has_several_seeds(runs, tasks)]
    algorithms = []
    for name, runs in grid.items():
        iqm, low, high = aggregates.iqm_over_tasks(scores[name]).values() if tasks else (None, None, None)
        others = [other for other in comparable if other != name and name in comparable]
        beats = {other: aggregates.probability_of_improvement(merits[name], merits[other]) for other in others}
        alike = [
            other for other in others if not aggregates.are_told_apart(*(merits[key] for key in sorted([name, other])))
        ]
        exploitability = Figure(*aggregates.mean_over_tasks(exploits[name])) if tasks and all(exploits[name]) else None
        algorithms.append(records.Algorithm(name, iqm, low, high, beats, runs, alike, exploitability))
    return algorithms


def cross_pairs(rows: Sequence[Row]) -> Iterator[tuple[Row, Row]]:
    """On each task that all have, an algorithm's first run meets the first run of each other one, and so on.

    An algorithm with fewer runs starts again from its first, so every run is met.
    """
    runs: dict[str, dict[str, list[Row]]] = defaultdict(dict)
    for row in rows:
        runs[row.task.name].setdefault(row.algorithm, []).append(row)
    shared = [by_name for by_name in runs.values() if len(by_name) == len({row.algorithm for row in rows}) > 1]
    if not shared:
        advice = "stored scores cannot play, but published has networks for the ladder"
        raise ValueError(f"cross-play needs two or more algorithms, and a task on which all have runs; {advice}")
    for by_name in shared:
        for players, rivals in itertools.permutations(by_name.values(), 2):
            for number in range(max(len(players), len(rivals))):
                yield players[number % len(players)], rivals[number % len(rivals)]


def rank_cross_play(rows: Sequence[Row], played: Scores) -> records.CrossPlay | None:
    scores: dict[str, dict[str, list[dict[str, float]]]] = defaultdict(dict)  # by algorithm, task, run and rival
    for row in rows:
        if row.cross_matches:
            shares = {rival: fmean(played[match].score for match in met) for rival, met in row.cross_matches.items()}
            run = {rival: row.task.rules().num_players * share for rival, share in shares.items()}
            scores[row.algorithm].setdefault(row.task.name, []).append(run)
    ranked = []
    for name, by_task in sorted(scores.items()):
        overall = aggregates.mean_over_tasks([[fmean(run.values()) for run in runs] for runs in by_task.values()])
        rivals = sorted(scores.keys() - {name})
        against = {rival: fmean(fmean(run[rival] for run in runs) for runs in by_task.values()) for rival in rivals}
        ranked.append(records.CrossScore(name, Figure(*overall), against))
    return records.CrossPlay(list(by_task), sorted(ranked, key=lambda one: -one.score.mean)) if ranked else None


def reference_of(results: BenchmarkResults) -> str:
    return " or ".join(sorted(set(map(records.reference_on, results.compared_tasks or [])))) or "the reference"


def notes(results: BenchmarkResults) -> Iterator[str]:
    grid, tasks, reference = records.grid_of(results), results.compared_tasks or [], reference_of(results)
    yield f"A normalised score is the score against {reference} divided by a fair share, so 1 is as good as it."
    yield "The interval of an algorithm covers the luck of its training seeds, and not that of the dice."
    if gaps := describe_gaps(grid):
        yield f"The grid is uneven: {gaps}. Only the tasks that all have are compared: {', '.join(tasks) or 'none'}."
    yield from differences(grid)
    if single := [name for name, runs in grid.items() if tasks and not _has_several_seeds(runs, tasks)]:
        yield f"With one run on a task, there is no interval and no chance to beat another for {listing(single)}."
    if any(algorithm.not_told_apart_from for algorithm in results.best_first()):
        yield "A chance with a question mark could be luck: at the 95% level, the two algorithms cannot be told apart."
    for name, runs in grid.items():
        seeds = [(run.task, run.seed) for run in runs if run.seed is not None]
        if len(set(seeds)) < len(seeds):
            yield f"Some runs of {name} share a seed, so they are more alike than its interval assumes."
    yield from _notes_on_runs([run for runs in grid.values() for run in runs])
    if results.cross_play:
        order = [algorithm.name for algorithm in results.cross_play.algorithms]
        if absent := sorted(grid.keys() - order):
            yield f"Cross-play lacks {listing(absent)}, for want of networks."
        ranked = [algorithm.name for algorithm in results.best_first() if algorithm.name in order]
        if order == ranked:
            yield "Cross-play gives the same order as the measure that ranks."
        else:
            yield f"The order in cross-play is {', '.join(order)}. By the measure that ranks it is {', '.join(ranked)}."


def _notes_on_runs(runs: Sequence[Run]) -> Iterator[str]:
    starts: dict[str, tuple[int | None, int]] = {}
    for run in runs:
        if run.finished is False:
            yield f"{run.name} has not finished training."
        if run.counts_itself and run.steps:
            yield "Steps with a star (*) were counted by the learner itself, so they may not mean the same."
        if is_rung(run.task) and run.step_budget != every_task()[run.task].steps:
            yield f"The ladder's budget is {every_task()[run.task].steps:,} steps, but some of these runs had another."
        if figure := run.exploitability:
            if not figure.exact:
                yield "Exploitability with >= is only a lower bound, from an endgame, so it does not decide the order."
            if starts.setdefault(run.task, (figure.endgame, figure.starts)) != (figure.endgame, figure.starts):
                yield f"On {run.task}, the runs' exploitability was measured from different starts."
