"""Reading a user's file of settings."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from railgym.training.algorithms import built_in_learners
from railgym.training.learner import Algorithm
from railgym.utils import files
from railgym.utils.validation import brief, error_context

_KEYS_OF_A_RUN = ("format", "version", "game", "options", "seed", "steps", "minutes", "task", "start_from")
_KEYS_OF_ITS_ALGORITHM = ("algorithm", "algorithm_source")


def read_settings(path: files.PathLike, algorithm: Algorithm, grid: Collection[Algorithm] = ()) -> dict[str, Any]:
    """The settings at the file's top level, under `[settings]`, and under the algorithm's name, as in `[ppo]`.

    A run's settings.json is such a file. The sections of the other algorithms in a sweep's `grid` are passed over,
    since each is read for its own algorithm.
    """
    with error_context(path):
        read = files.read_json if Path(path).suffix.lower() == ".json" else files.read_toml
        data = _check_is_mapping(read(path, files.MEGABYTE))
        sections = [
            data.pop(name) for name in list(data) if name.strip().lower() in ("settings", algorithm.name.lower())
        ]
        others = [name for name in data if name.strip().lower() in {other.name.lower() for other in grid}]
        data = {name: value for name, value in data.items() if name not in others}
        if sections or others:
            of_the_run = [name for name in data if name in (*_KEYS_OF_A_RUN, *_KEYS_OF_ITS_ALGORITHM)]
            if of_the_run and "format" not in data:
                raise ValueError(f"a file of settings cannot set {', '.join(of_the_run)}; use the command's flags")
            unused = [*of_the_run, *built_in_learners()]
            data = {name: value for name, value in data.items() if name not in unused}
        settings: dict[str, Any] = {}
        for section in [data, *sections]:
            section = _check_is_mapping(section, may_be_empty=True)
            for name, value in files.lower_keys(section, algorithm.spellings()).items():
                if settings.setdefault(name, value) is not value and settings[name] != value:
                    raise ValueError(f"{brief(name)} is given twice, in two parts of the file")
        algorithm.split_settings(_check_is_mapping(settings, may_be_empty=bool(others)))
        return settings


def _check_is_mapping(data: Any, may_be_empty: bool = False) -> dict[str, Any]:
    if not isinstance(data, dict) or not (data or may_be_empty):
        raise ValueError(f"the settings must be a table of names and values, not {brief(data)}")
    return data
