"""Settings: how they are declared, checked and shown, and how they are read from a file or a flag."""

import dataclasses
import json
import math
import textwrap
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import Field, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from railgym.agents.runs import RUN_VERSION
from railgym.training.algorithms import built_in_learners
from railgym.utils import files
from railgym.utils.validation import brief, check_bool, check_float, check_int, check_list, check_str, error_context

if TYPE_CHECKING:
    from railgym.training.learner import Algorithm

OPPONENTS_MEANING = "The names of agents to train against"
_LARGEST = 10**18


def setting(default: Any, low: float = -math.inf, high: float = math.inf, meaning: str = "") -> Any:
    """Declare a setting, in a learner's `defaults` or as a field of `Settings`. `--help-settings` shows it.

    Write `0.0` and not `0` if fractions are allowed.

    Args:
        default: A bool, an int, a float, a text, or a list of 1 to 8 ints. Other values must be of the same kind.
        low: The lowest number that is allowed.
        high: The highest number that is allowed.
        meaning: What it does, in a few words.
    """
    default = tuple(default) if isinstance(default, list) else default
    return dataclasses.field(default=default, metadata={"range": (low, high), "meaning": meaning})


@dataclass(frozen=True)
class Settings:
    """Typed settings, for a learner's `settings_class`. A subclass is a frozen dataclass whose fields use `setting`."""

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with these values, each of which is checked.

        Args:
            changes: New values, by name.
        """
        fields = self.declared()
        return dataclasses.replace(self, **{name: check_setting(name, fields[name], changes[name]) for name in changes})

    def declared(self) -> dict[str, Field[Any]]:
        return {field.name: field for field in dataclasses.fields(self)}

    def to_dict(self) -> dict[str, Any]:
        """The values by name, which suit a learner's `defaults`."""
        return {name: as_plain(value) for name, value in vars(self).items()}


@dataclass(frozen=True)
class TrainerSettings(Settings):
    opponents: tuple[str, ...] = setting((), meaning=OPPONENTS_MEANING)
    pool_size: int = setting(0, 0, 64, "How many past selves to train against. Each evaluation adds one to this pool")
    evaluations: int = setting(4, 0, 1000, "How many checkpoints are scored. They are spread evenly over the run")
    eval_games: int = setting(2000, 2, 10_000_000, "The number of games for each score")
    by_regret: bool = setting(False, meaning="Where the game is solved in seconds, keep the checkpoint of least regret")
    by_pretrained: bool = setting(
        False, meaning="On a task, keep the checkpoint that is best against pretrained-v1. by_regret comes first"
    )
    keep_last: bool = setting(False, meaning="Keep the last checkpoint, and not the one with the best score")
    threads: int = setting(1, 1, 256, "The number of threads that torch uses")


def as_plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def declared_settings(learner_class: Any) -> dict[str, Field[Any]]:
    """The fields of a learner's `settings_class`, and its `defaults`. A plain default declares no kind or range."""
    declared = getattr(learner_class, "settings_class", Settings)().declared()
    for name, value in getattr(learner_class, "defaults", {}).items():
        metadata = declared[name].metadata if name in declared else {"takes_any": True}
        declared[name] = value if isinstance(value, Field) else dataclasses.field(default=value, metadata=metadata)
    return declared


def check_setting(name: str, field: Field[Any], value: Any) -> Any:
    low, high = field.metadata.get("range", (-math.inf, math.inf))
    low, high = max(low, -_LARGEST), min(high, _LARGEST)
    if field.metadata.get("takes_any"):
        return value
    if name == "opponents":
        return tuple(check_str("each of opponents", agent, 1000) for agent in check_list(name, value, 0, 64))
    if isinstance(field.default, tuple | list):
        return tuple(check_int(f"each of {name}", width, low, high) for width in check_list(name, value, 1, 8))
    if isinstance(field.default, bool):
        return check_bool(name, value)
    if isinstance(field.default, int | float):
        return (check_int if isinstance(field.default, int) else check_float)(name, value, low, high)
    return check_str(name, value) if isinstance(field.default, str) else value


def describe_setting(name: str, field: Field[Any], value: Any) -> str:
    """Its entry in `--help-settings`: the value that is used, its range and its meaning."""
    low, high = field.metadata.get("range", (-math.inf, math.inf))
    limits = f"  (from {low} to {high})" if math.isfinite(low) or math.isfinite(high) else ""
    meaning = textwrap.indent(textwrap.fill(field.metadata.get("meaning", "")), " " * 6)
    return f"  {name} = {json.dumps(value)}{limits}\n{meaning}".rstrip()


def parse_value(text: str) -> Any:
    """As in TOML, or else as plain text."""
    try:
        return tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
    except (ValueError, RecursionError):
        return text


def read_settings(path: files.PathLike, algorithm: "Algorithm", others: Collection["Algorithm"] = ()) -> dict[str, Any]:
    """Those of a run's settings.json, or those at the top of a TOML file and then in the table of `algorithm`.

    A TOML file may also have tables for the built-in algorithms, and for the `others` of a sweep.
    """
    with error_context(path):
        if Path(path).suffix.lower() == ".json":
            run = files.read_json(path, files.MEGABYTE)
            files.check_format(run, "run", RUN_VERSION)
            settings = _check_table(run.get("settings"))
        else:
            tables = [*built_in_learners(), *(other.name for other in others), algorithm.name]
            spellings = {name.lower(): name for name in [*tables, *algorithm.defaults()]}
            data = files.lower_keys(files.read_toml(path, files.MEGABYTE), spellings)
            settings = {name: value for name, value in data.items() if name not in tables}
            settings |= files.lower_keys(_check_table(data.get(algorithm.name, {})), spellings)
        if not settings and len(others) < 2:
            raise ValueError(f"it has no settings for {algorithm.name}")
        algorithm.split_settings(settings)
    return settings


def _check_table(settings: Any) -> dict[str, Any]:
    if not isinstance(settings, dict):
        raise ValueError(f"the settings must be a table of names and values, not {brief(settings)}")
    return settings
