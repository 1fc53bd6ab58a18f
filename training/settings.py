"""Settings with defaults and ranges, and those of the trainer itself. Each algorithm has its own beside its code."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from railgym.utils.validation import check_bool, check_float, check_int, check_list, check_str


def setting(default: Any, low: float, high: float) -> Any:
    return dataclasses.field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Settings:
    """A subclass declares its fields with `setting`. docs/training.md explains each of them."""

    def changed(self, changes: Mapping[str, Any]) -> Self:
        fields = {field.name: field for field in dataclasses.fields(self)}
        return dataclasses.replace(self, **{name: _check(fields[name], changes[name]) for name in changes})

    def to_dict(self) -> dict[str, Any]:
        return {name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items()}


@dataclass(frozen=True)
class TrainerSettings(Settings):
    opponents: tuple[str, ...] = setting((), 0, 1000)
    pool_size: int = setting(0, 0, 64)
    evaluations: int = setting(8, 0, 1000)
    eval_games: int = setting(2000, 2, 10_000_000)
    by_regret: bool = setting(False, 0, 1)
    by_pretrained: bool = setting(False, 0, 1)
    keep_last: bool = setting(False, 0, 1)
    threads: int = setting(1, 1, 256)


def _check(field: dataclasses.Field[Any], value: Any) -> Any:
    name, (low, high) = field.name, field.metadata["range"]
    if name.endswith("layers"):
        return tuple(check_int(f"each of {name}", width, low, high) for width in check_list(name, value, 1, 8))
    if name == "opponents":
        return tuple(check_str("each of opponents", agent, high) for agent in check_list(name, value, 0, 64))
    if isinstance(field.default, bool):
        return check_bool(name, value)
    return (check_int if isinstance(field.default, int) else check_float)(name, value, low, high)
