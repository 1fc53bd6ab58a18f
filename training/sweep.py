"""Training over several algorithms, tasks and seeds, on local workers or on a cluster."""

import functools
import operator
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from railgym.agents.runs import SETTINGS
from railgym.arena.execution.workers import Workers
from railgym.training.config import RunConfig
from railgym.training.devices import check_device
from railgym.training.run import check_arguments, load_agents, run_training
from railgym.training.run_folder import LOCK, LOGS, RunFolder
from railgym.utils import files


def sweep(
    configs: Mapping[Path, RunConfig], workers: Workers, resume: bool, command: list[str], device: str
) -> Iterator[Path]:
    """Train each config into its folder, and yield the folders as they are finished."""
    if workers.cluster is None:
        check_device(device)
    jobs = {}
    for folder, config in configs.items():
        check_arguments(config, {})
        run = RunFolder(folder)
        run.check_available(config.to_dict(), resume)
        if run.is_finished():
            run_training(config, run.path, resume=True)  # it only repairs lost files
            yield run.path
        elif workers.cluster is not None and run.has_begun():
            raise ValueError(f"{run.path} was begun on this machine; finish it without --cluster")
        else:
            details = {"loaded_agents": load_agents(config), "command": command, "device": device}
            out = None if workers.cluster else run.path
            jobs[run.path] = functools.partial(_train, config, out, **details)
    with workers:
        for path, contents in zip(jobs, workers.map(operator.call, jobs.values())):
            if contents:
                _unpack(contents, path)
            yield path


def _train(config: RunConfig, out: Path | None, **details: Any) -> dict[str, bytes]:
    """A cluster's workers may not see our disk. So they get no `out`, and return the run's files."""
    if out is not None:
        run_training(config, out, resume=True, **details)
        return {}
    with tempfile.TemporaryDirectory() as folder:
        run_training(config, Path(folder), **details)
        made = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != LOCK]
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in made}


def _unpack(contents: dict[str, bytes], path: Path) -> None:
    """The run folder appears whole, or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    for name, data in contents.items():
        with files.atomic_write(partial / name) as file:
            file.write(data)
    path.mkdir(exist_ok=True)
    for name in (SETTINGS, LOCK):  # of a run that never began
        (path / name).unlink(missing_ok=True)
    shutil.rmtree(path / LOGS, ignore_errors=True)
    path.rmdir()
    partial.replace(path)
