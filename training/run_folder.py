"""A run folder: what a run was asked to do, how far it has come, and the lock that keeps a second writer out."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from railgym.agents.networks import storage
from railgym.agents.networks.mlp import Network
from railgym.agents.runs import PROGRESS, RUN_VERSION, SETTINGS, read_run_config
from railgym.utils import files
from railgym.utils.validation import brief

CHECKPOINT = "checkpoint.pt"
MODEL = "model.zip"
LOCK = ".lock"
KEPT_SNAPSHOTS = 8


class RunFolder:
    def __init__(self, path: files.PathLike) -> None:
        self.path = Path(path)

    def check_available(self, resume: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{self.path} already exists and is not a folder")
        files.check_writable(self.path / SETTINGS)
        if (self.path / SETTINGS).exists():
            if not resume:
                raise ValueError(f"{self.path} already holds a run; choose another --out, or pass --resume")
        elif any(path.name != LOCK and path.suffix != ".partial" for path in self.path.glob("*")):
            raise ValueError(f"{self.path} already exists and is not empty; choose another --out")

    def check_unchanged(self, config: dict[str, Any]) -> None:
        if differences := list(_differences(read_run_config(self.path) or {}, config)):
            raise ValueError(f"cannot resume {self.path} with changed settings: {'; '.join(differences)}")

    @contextlib.contextmanager
    def locked(self, config: dict[str, Any], resume: bool) -> Iterator[None]:
        """Lock the folder, and store the config or check it against the stored one."""
        self.check_available(resume)
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / LOCK)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise ValueError(f"another process is training in {self.path}") from None
        try:
            self.check_available(resume)
            self.check_unchanged(config)
            if read_run_config(self.path) is None:
                files.write_json(self.path / SETTINGS, files.format_header("run", RUN_VERSION) | config)
            for leftover in self.path.rglob(".*.partial"):
                leftover.unlink()
            yield
        finally:
            lock.release()

    def write_progress(self, progress: dict[str, Any]) -> None:
        files.write_json(self.path / PROGRESS, files.format_header("progress", RUN_VERSION) | progress)

    def write_snapshot(self, agent: Network, steps: int) -> None:
        """Keep the newest few scored checkpoints as agents of their own."""
        storage.write(agent, self.path / "checkpoints" / f"step-{steps:012d}")
        for old in sorted(self.path.glob("checkpoints/step-*"))[:-KEPT_SNAPSHOTS]:
            shutil.rmtree(old)


def _differences(stored: dict[str, Any], config: dict[str, Any]) -> Iterator[str]:
    for name, value in config.items():
        before = stored.get(name, value)  # a setting that is newer than the run cannot have changed
        if isinstance(value, dict) and isinstance(before, dict):
            yield from _differences(before, value)
        elif before != value:
            yield f"{name} was {brief(before)}, not {brief(value)}"
