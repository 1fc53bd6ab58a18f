"""A run folder: what a run was asked to do, how far it has come, and the lock that keeps a second writer out."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from railgym.agents import storage
from railgym.agents.network import Network
from railgym.envs import checks, files

VERSION = 1
SETTINGS, PROGRESS, CHECKPOINT, MODEL, LOCK = (storage.SETTINGS, "progress.json", "checkpoint.pt", "model.zip", ".lock")
KEPT_SNAPSHOTS = 8


class RunFolder:
    def __init__(self, path: files.PathLike) -> None:
        self.path = Path(path)

    def request(self) -> dict[str, Any] | None:
        """The stored settings of the run; None if none has started."""
        if not (self.path / SETTINGS).exists():
            return None
        with files.blaming(self.path / SETTINGS):
            data = files.read_json(self.path / SETTINGS, files.MEGABYTE)
            files.check_stamp(data, "run", VERSION)
            return checks.table("the run", data, ("game", "options", "settings", "seed"), optional=list(data))

    def progress(self) -> dict[str, Any] | None:
        if not (self.path / PROGRESS).exists():
            return None
        with files.blaming(self.path / PROGRESS):
            data = files.read_json(self.path / PROGRESS, 16 * files.MEGABYTE)
            files.check_stamp(data, "progress", VERSION)
            checks.table("the progress", data, ("steps", "seconds", "finished", "curve"), optional=list(data))
            for point in checks.sequence("curve", data["curve"], 0, 100_000):
                given = checks.table(
                    "a point of the curve",
                    point,
                    ("steps", "seconds", "score"),
                    point if isinstance(point, dict) else (),
                )
                for name, value in given.items():
                    checks.number(f"{name} in the curve", value, -1e18, 1e18)
            return data

    def check_free(self, resume: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{self.path} already exists and is not a folder")
        files.check_writable(self.path / SETTINGS)
        if (self.path / SETTINGS).exists():
            if not resume:
                raise ValueError(f"{self.path} already holds a run; choose another --out, or pass --resume")
        elif any(path.name != LOCK and path.suffix != ".partial" for path in self.path.glob("*")):
            raise ValueError(f"{self.path} already exists and is not empty; choose another --out")

    def check_unchanged(self, request: dict[str, Any]) -> None:
        if differences := list(_differences(self.request() or {}, request)):
            raise ValueError(f"cannot resume {self.path} with changed settings: {'; '.join(differences)}")

    @contextlib.contextmanager
    def claimed(self, request: dict[str, Any], resume: bool) -> Iterator[None]:
        """Lock the folder, and store the request or check it against the stored one."""
        self.check_free(resume)
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / LOCK)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise ValueError(f"another process is training in {self.path}") from None
        try:
            self.check_free(resume)
            self.check_unchanged(request)
            if self.request() is None:
                files.write_json(self.path / SETTINGS, files.stamp("run", VERSION) | request)
            for leftover in self.path.rglob(".*.partial"):
                leftover.unlink()
            yield
        finally:
            lock.release()

    def write_progress(self, progress: dict[str, Any]) -> None:
        files.write_json(self.path / PROGRESS, files.stamp("progress", VERSION) | progress)

    def write_snapshot(self, agent: Network, steps: int) -> None:
        """Keep the newest few scored checkpoints as agents of their own."""
        storage.write(agent, self.path / "checkpoints" / f"step-{steps:012d}")
        for old in sorted(self.path.glob("checkpoints/step-*"))[:-KEPT_SNAPSHOTS]:
            shutil.rmtree(old)


def _differences(stored: dict[str, Any], request: dict[str, Any]) -> Iterator[str]:
    for name, value in request.items():
        before = stored.get(name, value)  # a setting that is newer than the run cannot have changed
        if isinstance(value, dict) and isinstance(before, dict):
            yield from _differences(before, value)
        elif before != value:
            yield f"{name} was {checks.brief(before)}, not {checks.brief(value)}"
