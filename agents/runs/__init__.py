"""What a training run's folder says about itself. Reading it needs neither torch nor the trainer."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from railgym.utils import files
from railgym.utils.migrations import migrate_run
from railgym.utils.validation import brief, check_list, check_mapping, error_context

RUN_VERSION = 1
MANIFEST = "manifest.json"
SETTINGS = "settings.json"
PROGRESS = "progress.json"
CHECKPOINT = "checkpoint.pt"
MODEL = "model.zip"


def is_run(folder: Path) -> bool:
    """Whether a folder holds an agent, or a run that will have one."""
    return _may_be_ours(folder / MANIFEST) or _may_be_ours(folder / SETTINGS)


def _may_be_ours(path: Path) -> bool:
    """Other programs use these file names too. A file that cannot be read may be a damaged one of ours."""
    if not path.exists():
        return False
    try:
        data = files.read_json(path, files.MEGABYTE)
    except (ValueError, OSError):
        return True
    return isinstance(data, dict) and (str(data.get("format")).startswith("railgym") or "game" in data)


def outermost(folders: Iterable[Path]) -> list[Path]:
    """Those that lie in none of the others, sorted. A run's checkpoints and its planner are agent folders too."""
    found = set(folders)
    return sorted(folder for folder in found if found.isdisjoint(folder.parents))


def read_run_config(folder: Path) -> dict[str, Any] | None:
    """What the run was asked to do, or None if no run has started in this folder."""
    path = folder / SETTINGS
    if not path.exists():
        return None
    with error_context(path):
        data = files.read_json(path, files.MEGABYTE)
        files.check_format(data, "run", RUN_VERSION)
        check_mapping("the run", data, ("game", "options", "settings", "seed"), optional=list(data))
        if not isinstance(data["settings"], dict):
            raise ValueError(f"the run's settings must be a mapping, not {brief(data['settings'])}")
        return migrate_run(data)


def read_progress(folder: Path) -> dict[str, Any] | None:
    """How far the run has come, or None if it has written no checkpoint yet."""
    path = folder / PROGRESS
    if not path.exists():
        return None
    with error_context(path):
        data = files.read_json(path, 16 * files.MEGABYTE)
        files.check_format(data, "progress", RUN_VERSION)
        check_mapping("the progress", data, ("steps", "seconds", "finished", "curve"), optional=list(data))
        for point in check_list("curve", data["curve"], 0, 100_000):
            numbers = files.from_plain(point, dict[str, files.Real])
            check_mapping("a point of the curve", numbers, ("steps", "seconds", "score"), optional=list(numbers))
        return data
