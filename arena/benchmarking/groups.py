"""Which runs in a folder are seeds of one experiment, and so may share a line of the benchmark."""

import json
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from railgym.agents.tasks import every_task
from railgym.arena.execution.entrant import Entrant

_SEED_FOLDER = re.compile(r"seed[-_]?\d+")
_LISTED_DIFFERENCES = 3  # in a label


@dataclass
class Group:
    folder: tuple[str, ...]  # where its runs lie, less any folder that is named after a seed
    config: dict[str, str] | None  # all that its runs were asked to do but the seed, if that is known
    runs: list[Entrant]
    label: str = ""


def group_runs(runs: Sequence[Entrant]) -> list[Group]:
    """Group the runs of one task, which are named by their paths, and give each group a label of its own.

    Runs share a group if they lie in one folder and their stored settings differ by the seed alone. Where no settings
    are stored, their paths must differ by a folder named `seed-N` alone.
    """
    groups: list[Group] = []
    for run in runs:
        config, path = _config(run), PurePosixPath(run.name)
        parts = path.parts if config is None else path.parent.parts
        folder = tuple(part for part in parts if not _SEED_FOLDER.fullmatch(part))
        same = next((group for group in groups if (group.folder, group.config) == (folder, config)), None)
        if same:
            same.runs.append(run)
        else:
            groups.append(Group(folder, config, [run]))
    labels = [_label(group, groups) for group in groups]
    for group, label in zip(groups, labels):
        group.label = label if labels.count(label) == 1 else group.runs[0].name
    return groups


def _config(run: Entrant) -> dict[str, str] | None:
    try:
        stored = run.config
    except ValueError as error:
        warnings.warn(f"{error}; {run.name} is not pooled with runs whose settings are known", stacklevel=1)
        return None
    if stored is None:
        return None
    return _flatten({key: value for key, value in stored.items() if key not in ("seed", "format", "version")})


def _flatten(table: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return flat


def _label(group: Group, groups: list[Group]) -> str:
    """Its folder, less the task's name, and the settings that tell it from the other groups in that folder."""
    task_names = every_task()
    words = ["/".join(part for part in group.folder if part not in task_names)]
    if own := group.config:
        neighbours = [other.config for other in groups if other.folder == group.folder and other.config]
        keys = sorted({key for config in neighbours for key in config}, key=lambda key: (key.count("."), key))
        differing = [key for key in keys if any(config.get(key) != own.get(key) for config in neighbours)]
        words += [f"{key.rpartition('.')[2]}={own.get(key, 'unset')[:40]}" for key in differing[:_LISTED_DIFFERENCES]]
    return " ".join(words).strip()
