"""Settings with a default, a range and a meaning. Each algorithm declares its own beside its code."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from railgym.utils.validation import check_bool, check_float, check_int, check_list, check_str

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

    def declared(self) -> dict[str, dataclasses.Field[Any]]:
        return {field.name: field for field in dataclasses.fields(self)}

    def to_dict(self) -> dict[str, Any]:
        """The values by name, which suit a learner's `defaults`."""
        return {name: as_plain(value) for name, value in vars(self).items()}


@dataclass(frozen=True)
class TrainerSettings(Settings):
    opponents: tuple[str, ...] = setting((), meaning=OPPONENTS_MEANING)
    pool_size: int = setting(0, 0, 64, "How many past selves to train against. Each evaluation adds one to this pool")
    evaluations: int = setting(8, 0, 1000, "How many checkpoints are scored. They are spread evenly over the run")
    eval_games: int = setting(2000, 2, 10_000_000, "The number of games for each score")
    by_regret: bool = setting(False, meaning="Where the game is solved in seconds, keep the checkpoint of least regret")
    by_pretrained: bool = setting(
        False, meaning="On a task, keep the checkpoint that is best against pretrained-v1. by_regret comes first"
    )
    keep_last: bool = setting(False, meaning="Keep the last checkpoint, and not the one with the best score")
    threads: int = setting(1, 1, 256, "The number of threads that torch uses")


def as_plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def check_setting(name: str, field: dataclasses.Field[Any], value: Any) -> Any:
    low, high = field.metadata.get("range", (-math.inf, math.inf))
    low, high = max(low, -_LARGEST), min(high, _LARGEST)
    if name == "opponents":
        return tuple(check_str("each of opponents", agent, 1000) for agent in check_list(name, value, 0, 64))
    if isinstance(field.default, tuple):
        return tuple(check_int(f"each of {name}", width, low, high) for width in check_list(name, value, 1, 8))
    if isinstance(field.default, bool):
        return check_bool(name, value)
    if isinstance(field.default, int | float):
        return (check_int if isinstance(field.default, int) else check_float)(name, value, low, high)
    return check_str(name, value) if isinstance(field.default, str) else value
