"""What a benchmark is given: an agent, folders of runs, or the stored results of earlier benchmarks."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from railgym.agents.runs import MANIFEST, SETTINGS, outermost
from railgym.agents.runs.rebuilding import needs_trust
from railgym.agents.source import AgentSource, Kind, parse_agent
from railgym.agents.tasks import ALL, LADDER, Task, exact_task, find_task, task_names, tasks
from railgym.arena.benchmarking.comparison import config_of
from railgym.arena.benchmarking.records import BenchmarkResults, CrossPlay, Grid, grid_of
from railgym.arena.execution.entrant import Entrant
from railgym.arena.tournament.records import MAX_BYTES, RESULTS_VERSION
from railgym.utils import files
from railgym.utils.migrations import migrate_benchmark
from railgym.utils.records import from_plain
from railgym.utils.validation import brief, check_list, error_context

PUBLISHED_FOLDER = Path(__file__).with_name("published")
PUBLISHED = {"published": ["v1.json"], "published-v2": [f"v2-{LADDER}.json", f"v2-{ALL}.json"]}  # our runs, by name
MAX_INPUTS = 1000


@dataclass
class Inputs:
    name: str
    named: list[AgentSource]  # as the user gave them
    agents: list[AgentSource] = field(default_factory=list)  # those that are to play
    stored: dict[str, Grid] = field(default_factory=dict)  # by file; these are not played again
    cross_plays: list[CrossPlay] = field(default_factory=list)  # among stored runs
    is_comparison: bool = True  # folders or files of runs were given, not one agent


def read_inputs(given: Any, trust_zip: bool) -> Inputs:
    names = check_list("the benchmark's folders", given, 1, MAX_INPUTS) if _is_several(given) else [given]
    named = [_parse(name, trust_zip) for name in names]
    inputs = Inputs(", ".join(source.name for source in named), named)
    runs: dict[Path, AgentSource] = {}
    for source in named:
        if source.kind is Kind.OTHER_FILE and source.origin.suffix.lower() == ".json":
            is_ours = source.origin.parent == PUBLISHED_FOLDER and source.name in PUBLISHED
            for path in [PUBLISHED_FOLDER / file for file in PUBLISHED[source.name]] if is_ours else [source.origin]:
                with error_context(source.name):
                    _add_stored(inputs, source.name, path)
        elif source.path and source.path.is_dir() and (source.kind is Kind.COLLECTION or len(named) > 1):
            for run in _runs_in(source.path):
                shown = run if len(named) > 1 else run.relative_to(source.path)
                # A run in two of the folders counts once.
                runs.setdefault(run.resolve(), parse_agent((shown.as_posix(), run), trust_zip))
        elif len(named) == 1:
            return Inputs(source.name, named, named, is_comparison=False)
        else:
            comparable = "only folders of runs and stored benchmarks can be compared"
            raise ValueError(f"{comparable}, and {brief(source.name)} is neither")
    inputs.agents = list(runs.values())
    return inputs


def choose_tasks(named: Any, inputs: Inputs, entrants: Sequence[Entrant]) -> dict[str, Task]:
    """Runs that all have the rules of rungs get those. Others get the eleven tasks, and the rungs that they name."""
    if named is not None:
        listed = [named] if isinstance(named, str) and named in (ALL, LADDER) else check_list("tasks", named, 1, 99)
        return {task.name: task for task in map(find_task, task_names(listed))}
    # published-v2 has both suites, so it follows the others. By itself it shows the ladder.
    grids = [grid for name, grid in inputs.stored.items() if name != "published-v2"]
    rungs, stored = tasks(LADDER), {run.task for grid in grids for runs in grid.values() for run in runs}
    if not entrants and not grids:
        return rungs
    fitting = [exact_task(entrant.trained_for, LADDER) if entrant.trained_for else None for entrant in entrants]
    if all(fitting) and stored <= rungs.keys():
        used = stored | {rung.name for rung in fitting if rung}
        return {name: rung for name, rung in rungs.items() if name in used}
    used = stored | {str(config_of(entrant).get("task")) for entrant in entrants}
    return tasks() | {name: rung for name, rung in rungs.items() if name in used}


def _is_several(given: Any) -> bool:
    """A tuple of two can also be a name and an agent."""
    if isinstance(given, tuple) and len(given) == 2:
        return all(isinstance(name, str | Path) and (os.path.exists(name) or name in PUBLISHED) for name in given)
    return isinstance(given, list | tuple)


def _parse(name: Any, trust_zip: bool) -> AgentSource:
    if isinstance(name, str) and name in PUBLISHED and not os.path.exists(name):
        return AgentSource(name, Kind.OTHER_FILE, PUBLISHED_FOLDER / PUBLISHED[name][0])
    return parse_agent(name, trust_zip)


def _add_stored(inputs: Inputs, name: str, path: Path) -> None:
    data = files.read_json(path, MAX_BYTES)
    files.check_format(data, "benchmark", RESULTS_VERSION)
    from_plain(data, BenchmarkResults)  # a damaged file is refused before it is migrated
    results = from_plain(migrate_benchmark(data), BenchmarkResults)
    grid = grid_of(results)
    for algorithm, runs in grid.items():
        inputs.stored.setdefault(name, {}).setdefault(algorithm, []).extend(runs)
    inputs.cross_plays += filter(None, [results.cross_play])


def _runs_in(folder: Path) -> list[Path]:
    found = {manifest.parent for manifest in folder.rglob(MANIFEST)}
    found |= {file.parent for file in folder.rglob(SETTINGS) if needs_trust(file.parent)}
    runs = [run for run in outermost(found) if not run.name.startswith(".")]
    if not runs:
        raise ValueError(f"{folder} holds no run folders")
    return runs
