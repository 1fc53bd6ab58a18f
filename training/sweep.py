"""Training over several algorithms, settings, tasks and seeds, on local workers or on a cluster."""

import functools
import itertools
import json
import math
import operator
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from railgym.agents.runs import read_run_config
from railgym.arena.execution.workers import Workers
from railgym.training.config import RunConfig, make_config
from railgym.training.run import check_arguments, load_agents, run_training
from railgym.training.run_folder import LOCK, RunFolder

MAX_POINTS = 1000


def grid_points(grid: dict[str, list[Any]]) -> dict[str, dict[str, Any]]:
    """Each combination of the settings' values, by the name of its folder."""
    if math.prod(map(len, grid.values())) > MAX_POINTS:
        raise ValueError(f"--grid has more than the limit of {MAX_POINTS:,} combinations")
    points: dict[str, dict[str, Any]] = {}
    for values in itertools.product(*grid.values()):
        words = [f"{name}={json.dumps(value, default=str)}" for name, value in zip(grid, values)]
        folder = re.sub(r"[^\w=.,+\[\]-]", "_", re.sub(r'[" ]', "", ",".join(words)))[:200]
        if folder.lower() in map(str.lower, points):  # some file systems ignore case
            raise ValueError(f"two combinations of --grid would share the folder {folder}; give more different values")
        points[folder] = dict(zip(grid, values))
    return points


def place_run(folder: Path, asked: dict[str, Any], resume: bool) -> tuple[Path, RunConfig]:
    """A run's place under `folder`, and its config. `asked` has the arguments of `make_config`.

    In a resumed sweep, a run joins the stored runs that have its rules, and takes from them what is not asked for.
    """
    config = make_config(**asked)
    name, options = f"seed-{config.seed}", config.to_dict()["options"]
    begun = sorted(folder.glob(f"{asked['task'] or '*'}/seed-*")) if resume else []
    for run in sorted(begun, key=lambda run: run.name != name):  # the run itself, before those of other seeds
        if (stored := read_run_config(run)) and stored["options"] == options:
            return run.with_name(name), make_config(stored=stored | {"seed": config.seed}, **asked)
    return folder / config.task / name, config


def sweep(
    configs: Mapping[Path, RunConfig], workers: Workers, resume: bool, command: list[str], device: str
) -> Iterator[Path]:
    """Train each config into its folder, and yield the folders as they are finished."""
    jobs = {}
    for folder, config in configs.items():
        check_arguments(config, {})
        run = RunFolder(folder)
        run.check_available(config.to_dict(), resume)
        if run.is_finished():
            yield folder
        elif workers.cluster is not None and run.has_begun():
            raise ValueError(f"{folder} was begun on this machine; finish it without --cluster")
        else:
            details = {"loaded_agents": load_agents(config), "command": command, "device": device}
            jobs[folder] = functools.partial(_train, config, None if workers.cluster else folder, **details)
    with workers:
        for folder, contents in zip(jobs, workers.map(operator.call, jobs.values())):
            if contents:
                RunFolder(folder).receive(configs[folder].to_dict(), contents)
            yield folder


def _train(config: RunConfig, out: Path | None, **details: Any) -> dict[str, bytes]:
    """A cluster's workers may not see our disk. So they get no `out`, and return the run's files."""
    if out is not None:
        run_training(config, out, resume=True, **details)
        return {}
    with tempfile.TemporaryDirectory() as folder:
        run_training(config, Path(folder), **details)
        made = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != LOCK]
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in made}
