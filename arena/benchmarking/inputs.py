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
from railgym.arena.benchmarking.records import BenchmarkResults, CrossPlay, Grid, grid_of
from railgym.arena.execution.entrant import Entrant
from railgym.arena.tournament.records import MAX_BYTES, RESULTS_VERSION
from railgym.utils import files
from railgym.utils.migrations import migrate_benchmark
from railgym.utils.records import from_plain
from railgym.utils.validation import brief, check_list, error_context

PUBLISHED_FOLDER = Path(__file__).with_name("published")
# The files of each set of our runs. The name "published" stands for the last set.
PUBLISHED = {"published-v2": ["v2-ladder-v1.json", "v2-all.json"]}


@dataclass
class Inputs:
    name: str
    agents: list[AgentSource] = field(default_factory=list)  # those that are to play
    stored: dict[str, Grid] = field(default_factory=dict)  # by file; these are not played again
    cross_plays: list[CrossPlay] = field(default_factory=list)  # among stored runs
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
            comparable = "only folders of runs and stored benchmarks can be compared"
            raise ValueError(f"{comparable}, and {brief(source.name)} is neither")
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
    from_plain(data, BenchmarkResults)  # a damaged file is refused before it is migrated
    results = from_plain(migrate_benchmark(data), BenchmarkResults)
    for algorithm, runs in grid_of(results).items():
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
