"""Training over several algorithms, tasks and seeds, on local workers or on a cluster."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from railgym.agents.runs import SETTINGS
from railgym.arena.execution.workers import Workers
from railgym.training.config import RunConfig
from railgym.training.devices import check_device
from railgym.training.run import LoadedAgents, check_arguments, load_agents, run_training
from railgym.training.run_folder import LOCK, LOGS, RunFolder
from railgym.utils import files


@dataclass(frozen=True)
class _Job:
    config: RunConfig
    loaded_agents: LoadedAgents
    out: Path | None  # None on a cluster, whose workers may not see our disk
    command: list[str] | None
    device: str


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
            jobs[run.path] = _Job(config, load_agents(config), None if workers.cluster else run.path, command, device)
    with workers:
        for path, contents in zip(jobs, workers.map(_train, jobs.values())):
            if contents:
                _unpack(contents, path)
            yield path


def _train(job: _Job) -> dict[str, bytes]:
    if job.out is not None:
        run_training(
            job.config, job.out, resume=True, device=job.device, loaded_agents=job.loaded_agents, command=job.command
        )
        return {}
    with tempfile.TemporaryDirectory() as folder:
        _train(replace(job, out=Path(folder)))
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
