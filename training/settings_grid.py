"""Settings as they are typed: `--set NAME=VALUE`, and `--grid NAME=A,B`."""

import itertools
import json
import math
import re
import tomllib
from collections.abc import Collection, Sequence
from typing import Any

from railgym.training.learner import Algorithm
from railgym.training.settings import TrainerSettings
from railgym.utils.validation import brief

MAX_POINTS = 1000


def _parse_value(text: str) -> Any:
    """As in TOML, or else as plain text."""
    try:
        return tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
    except (ValueError, RecursionError):
        return text


def _parse_name(name: str) -> str:
    return name.strip().replace("-", "_")


def parse_assignment(assignment: str) -> tuple[str, Any]:
    name, _, text = assignment.partition("=")
    return _parse_name(name), _parse_value(text)


def parse_grid(assignments: Sequence[str]) -> dict[str, list[Any]]:
    """The values of each setting. Those of a setting that is named twice add up."""
    grid: dict[str, dict[str, Any]] = {}
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        values = _parse_value(f"[{text}]")
        if not isinstance(values, list):
            values = [_parse_value(part.strip()) for part in text.split(",")]
        if not values or "" in values:
            raise ValueError(f"--grid takes NAME=A,B, as in entropy=0.05,0.1, not {brief(assignment)}")
        grid.setdefault(_parse_name(name), {}).update({repr(value): value for value in values})
    if math.prod(map(len, grid.values())) > MAX_POINTS:
        raise ValueError(f"--grid has more than the limit of {MAX_POINTS:,} combinations")
    return {name: list(values.values()) for name, values in grid.items()}


def _takes(algorithm: Algorithm, name: str) -> bool:
    defaults = algorithm.defaults()
    return defaults is None or name in defaults | TrainerSettings().to_dict()


def grid_points(
    grid: dict[str, list[Any]], algorithm: Algorithm, algorithms: Collection[Algorithm]
) -> dict[str, dict[str, Any]]:
    """Each combination by the name of its folder. A setting that only other algorithms have is left out."""
    left_out = [name for name in grid if not _takes(algorithm, name) and any(_takes(own, name) for own in algorithms)]
    names = [name for name in grid if name not in left_out]
    points: dict[str, dict[str, Any]] = {}
    for values in itertools.product(*(grid[name] for name in names)):
        words = [f"{name}={json.dumps(value, default=str)}" for name, value in zip(names, values)]
        folder = re.sub(r"[^\w=.,+\[\]-]", "_", re.sub(r'[" ]', "", ",".join(words)))[:200]
        if folder.lower() in map(str.lower, points):  # some file systems ignore case
            raise ValueError(f"two combinations of --grid would share the folder {folder}; give more different values")
        points[folder] = dict(zip(names, values))
    return points
