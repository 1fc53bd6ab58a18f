"""A run folder: what a run was asked to do, how far it has come, and the lock that keeps a second writer out."""

import contextlib
import itertools
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from railgym.agents.networks.mlp import Network
from railgym.agents.runs import (
    CHECKPOINT,
    MODEL,
    PROGRESS,
    RUN_VERSION,
    SETTINGS,
    read_progress,
    read_run_config,
    storage,
)
from railgym.agents.runs.rebuilding import LEARNER_FILE
from railgym.utils import files
from railgym.utils.locks import file_lock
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
        return read_progress(self.path) or {"steps": 0, "finished": False}

    def has_begun(self) -> bool:
        """Whether the folder holds any fruit of training. Until it does, another run may take its place."""
        return any((self.path / name).exists() for name in (CHECKPOINT, PROGRESS, MODEL, storage.MANIFEST, SNAPSHOTS))

    def is_finished(self) -> bool:
        return bool(self.progress()["finished"])

    def is_complete(self, has_model: bool) -> bool:
        """Whether the run is finished, and no file that its checkpoint could write again is lost or damaged."""
        can_rewrite = (self.path / CHECKPOINT).exists()
        if not self.is_finished():
            return False
        if can_rewrite and not any((self.path / name).exists() for name in (storage.MANIFEST, MODEL, LEARNER_FILE)):
            return False
        if can_rewrite and has_model and not zipfile.is_zipfile(self.path / MODEL):
            return False
        if (self.path / SNAPSHOTS).exists() or any(self.path.glob("policy-*.f32")):  # else it never stored arrays
            try:
                storage.read(self.path)
            except ValueError:
                if not can_rewrite:
                    raise
                return False
        return True

    def check_available(self, config: dict[str, Any], resume: bool) -> None:
        """Refuse a folder in which this run would replace anything."""
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{self.path} already exists and is not a folder")
        files.check_writable(self.path / SETTINGS)
        stored = read_run_config(self.path)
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
        try:
            with contextlib.ExitStack() as stack:
                try:
                    stack.enter_context(file_lock(self.path / LOCK, 0))
                except TimeoutError:
                    raise ValueError(f"another process is training in {self.path}") from None
                self.check_available(config, resume)
                if not self.has_begun():
                    stack.callback(self._withdraw_if_not_begun)
                    files.write_json(self.path / SETTINGS, files.format_header("run", RUN_VERSION) | config)
                for leftover in self.path.rglob(".*.partial"):
                    leftover.unlink()
                yield
        finally:
            if is_new:
                with contextlib.suppress(OSError):  # it is not empty
                    self.path.rmdir()

    def _withdraw_if_not_begun(self) -> None:
        if not self.has_begun():
            for path in [self.path / SETTINGS, *self.path.glob(f"{LOGS}/events.out.tfevents.*"), self.path / LOCK]:
                with contextlib.suppress(OSError):
                    path.unlink()
            with contextlib.suppress(OSError):
                (self.path / LOGS).rmdir()

    def write_progress(self, progress: dict[str, Any]) -> None:
        files.write_json(self.path / PROGRESS, files.format_header("progress", RUN_VERSION) | progress)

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
