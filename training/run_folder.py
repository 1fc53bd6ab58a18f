"""A run folder: what a run was asked to do, how far it has come, and the lock that keeps a second writer out."""

import contextlib
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from railgym.agents import runs
from railgym.agents.networks import Network
from railgym.agents.runs import CHECKPOINT, MODEL, PROGRESS, SETTINGS, storage
from railgym.utils import files
from railgym.utils.validation import brief

LOCK = ".lock"
LOGS = "logs"
SNAPSHOTS = "checkpoints"
KEPT_SNAPSHOTS = 8


def new_run_folder(stem: str) -> Path:
    return next(path for number in itertools.count(1) if not (path := Path("runs", f"{stem}-{number}")).exists())


class RunFolder:
    def __init__(self, path: files.PathLike) -> None:
        self.path = Path(path)

    def progress(self) -> dict[str, Any]:
        return runs.read_progress(self.path) or {"steps": 0, "finished": False}

    def has_begun(self) -> bool:
        """Whether the folder holds any fruit of training. Until it does, another run may take its place."""
        return any((self.path / name).exists() for name in (CHECKPOINT, PROGRESS, MODEL, storage.MANIFEST, SNAPSHOTS))

    def is_finished(self) -> bool:
        return bool(self.progress()["finished"])

    def check_available(self, config: dict[str, Any], resume: bool) -> None:
        """Refuse a folder in which this run would replace anything."""
        files.check_writable(self.path / SETTINGS)
        stored = runs.read_run_config(self.path)
        if stored is None or not self.has_begun():
            ours = (LOCK,) if stored is None else (LOCK, SETTINGS, LOGS)
            others = [p for p in self.path.glob("*") if not p.name.startswith(ours) and p.suffix != ".partial"]
            if others and not (stored and resume):
                raise ValueError(f"{self.path} already exists and is not empty; choose another --out")
        elif not resume:
            raise ValueError(f"{self.path} already holds a run; choose another --out, or pass --resume")
        elif differences := list(_differences(stored, config)):
            raise ValueError(f"cannot resume {self.path} with changed settings: {'; '.join(differences)}")
        elif not (self.path / CHECKPOINT).exists() and not self.is_finished():
            raise self.cannot_resume("is missing")

    def cannot_resume(self, reason: str) -> ValueError:
        advice = f"to train its agent further, pass --start-from {self.path} and a new --out"
        return ValueError(f"{self.path / CHECKPOINT} {reason}, so resuming would lose the trained agent; {advice}")

    @contextlib.contextmanager
    def locked(self, config: dict[str, Any], resume: bool) -> Iterator[None]:
        """Keep other writers out, and store the config. A run that fails before it begins leaves nothing."""
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(filelock.FileLock(self.path / LOCK, timeout=0))
            except TimeoutError:
                raise ValueError(f"another process is training in {self.path}") from None
            self.check_available(config, resume)
            if not self.has_begun():
                stack.callback(self._withdraw_if_not_begun, is_new)
                files.write_json(self.path / SETTINGS, files.format_header("run", runs.RUN_VERSION) | config)
            for leftover in self.path.rglob(".*.partial"):
                leftover.unlink()
            yield

    def _withdraw_if_not_begun(self, is_new: bool) -> None:
        if not self.has_begun():
            shutil.rmtree(self.path / LOGS, ignore_errors=True)
            with contextlib.suppress(OSError):
                (self.path / SETTINGS).unlink(missing_ok=True)
                if is_new:
                    (self.path / LOCK).unlink()
                    self.path.rmdir()

    def write_progress(self, progress: dict[str, Any]) -> None:
        files.write_json(self.path / PROGRESS, files.format_header("progress", runs.RUN_VERSION) | progress)

    def receive(self, config: dict[str, Any], contents: dict[str, bytes]) -> None:
        """Write the files of a run that was trained elsewhere. In this order, a kill leaves a run that resumes."""
        with self.locked(config, resume=False):
            for name in sorted(contents, key=lambda name: (name != CHECKPOINT, name == PROGRESS)):
                with files.atomic_write(self.path / name) as file:
                    file.write(contents[name])

    def write_snapshot(self, agent: Network, steps: int) -> None:
        """Keep the newest few scored checkpoints as agents of their own."""
        storage.write(agent, self.path / SNAPSHOTS / f"step-{steps:012d}")
        for old in sorted(self.path.glob(f"{SNAPSHOTS}/step-*"))[:-KEPT_SNAPSHOTS]:
            shutil.rmtree(old)


def _differences(stored: dict[str, Any], config: dict[str, Any]) -> Iterator[str]:
    for name, value in config.items():
        before = stored.get(name, value)  # a setting that is newer than the run cannot have changed
        if name == "algorithm_source":  # the same class may be named in another way, or its file may have moved
            continue
        if isinstance(value, dict) and isinstance(before, dict):
            yield from _differences(before, value)
        elif before != value:
            yield f"{name} was {brief(before)}, not {brief(value)}"
