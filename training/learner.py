"""What `train` asks of an algorithm, how it finds one, and how its settings are declared."""

import dataclasses
import inspect
import json
import math
import textwrap
import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import Field, dataclass
from pathlib import Path
from typing import Any, Protocol, Self

from railgym.agents.factories import Factory, find_factory
from railgym.agents.runs import RUN_VERSION
from railgym.training.algorithms import built_in_learners
from railgym.utils import files, validation
from railgym.utils.validation import check_float, check_int, check_list, check_str, unknown_name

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
    evaluations: int = setting(10, 0, 1000, "How many checkpoints are scored. They are spaced by a constant factor")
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
        return validation.check_bool(name, value)
    if isinstance(field.default, int | float):
        return (check_int if isinstance(field.default, int) else check_float)(name, value, low, high)
    return check_str(name, value) if isinstance(field.default, str) else value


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
    with validation.error_context(path):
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
        raise ValueError(f"the settings must be a table of names and values, not {validation.brief(settings)}")
    return settings


METHODS = ("update", "agent", "state_dict", "load_state_dict")


class Learner(Protocol):
    """All that an algorithm must offer. A class need not inherit from this.

    These further parts are optional:

    - `defaults` is a dict of your settings. A value is a plain default, or comes from `setting`. Without it, the
      learner gets whatever the user sets. Instead, `settings_class` may name a subclass of `Settings`.
    - `check_settings(settings)` is a class method that returns the checked settings, or raises a ValueError, before the
      run starts.
    - `set_opponents(agents)` allows `--opponents` and `--pool`. It gets the fixed opponents followed by the past
      selves, before the first update and after each evaluation.
    - `save(folder)` writes files of your own into the run folder. It is called with the best state so far.
    - `agent_state_dict` and `load_agent_state_dict` handle the part of the state that `agent` needs. The best
      checkpoint and the pool then store only that.
    - `on_training_start(logger, steps, total_steps)` and `on_training_end()` are called around the updates. The first
      is not counted as training time. `total_steps` is None in a run by minutes.
    - If `__init__` names `callback`, `policy`, `policy_kwargs` or `start_from`, it gets that argument of `train`.
      Otherwise `train` refuses that argument.

    Args:
        game: As for `envs.make_batch`.
        options: The rule options.
        seed: The run's seed, and a new one after each resume. The global generators of torch, NumPy and `random` are
            already seeded with it.
        settings: The checked settings.
        device: A name such as "cpu".
    """

    def __init__(self, *, game: str, options: dict[str, Any], seed: int, settings: dict[str, Any], device: str) -> None:
        """Make the networks and the games."""

    def update(self, fraction_done: float) -> Mapping[str, Any]:
        """Play and learn for less than a second. Returns figures, which are logged under `train/`.

        Three keys have a meaning. Without a `SelfPlayEnv`, "steps" must count the learner's steps. "simulator_calls"
        counts moves that it tried in some other way than a branch. A true "finished" ends the run early.

        Args:
            fraction_done: It runs from 0 to 1, for your schedules.
        """

    def agent(self) -> Any:
        """A snapshot, which later updates leave as it is."""

    def state_dict(self) -> dict[str, Any]:
        """All that resuming needs, as tensors and plain values, since the checkpoint is read without running code."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the learner.

        Args:
            state: What `state_dict` gave.
        """


@dataclass(frozen=True)
class Algorithm:
    """A learner class in a form that can be sent to another machine."""

    name: str
    source: str  # finds it again, if a name can
    origin: type | Factory
    is_built_in: bool = False

    @property
    def learner_class(self) -> Any:
        return self.origin if isinstance(self.origin, type) else self.origin.load()

    def takes(self, argument: str) -> bool:
        return argument in inspect.signature(self.learner_class).parameters

    def defaults(self) -> dict[str, Any]:
        """Of its own settings, and of those that every run has."""
        declared = declared_settings(self.learner_class)
        return TrainerSettings().to_dict() | {name: as_plain(field.default) for name, field in declared.items()}

    def describe_settings(self, given: Mapping[str, Any]) -> Iterator[str]:
        """The entries of `--help-settings`: the value that is used, its range and its meaning."""
        trainer_settings, learner_settings = self.split_settings(given)
        values = trainer_settings.to_dict() | learner_settings
        for name, field in (declared_settings(self.learner_class) | trainer_settings.declared()).items():
            low, high = field.metadata.get("range", (-math.inf, math.inf))
            limits = f"  (from {low} to {high})" if math.isfinite(low) or math.isfinite(high) else ""
            meaning = textwrap.indent(textwrap.fill(field.metadata.get("meaning", "")), " " * 6)
            yield f"  {name} = {json.dumps(values.get(name))}{limits}\n{meaning}".rstrip()

    def has_setting(self, name: object) -> bool:
        """A learner that declares no settings takes any."""
        is_declared = hasattr(self.learner_class, "defaults") or hasattr(self.learner_class, "settings_class")
        return name in self.defaults() if is_declared else isinstance(name, str)

    def split_settings(self, given: Mapping[str, Any]) -> tuple[TrainerSettings, dict[str, Any]]:
        """The trainer's settings and the learner's, checked and with the defaults filled in."""
        kind, values = self.learner_class, self.defaults() | dict(given)
        for name in given:
            if not self.has_setting(name):
                raise unknown_name("setting", name, self.defaults())
        trainer = TrainerSettings().changed({name: values[name] for name in TrainerSettings().declared()})
        if (trainer.opponents or trainer.pool_size) and not hasattr(kind, "set_opponents"):
            raise ValueError(f"{self.name} has no set_opponents method, so it cannot use opponents or pool_size")
        settings = {name: value for name, value in values.items() if name not in trainer.declared()}
        for name, field in declared_settings(kind).items():
            settings[name] = as_plain(check_setting(name, field, values[name]))
        typed = getattr(kind, "settings_class", Settings)()
        typed.changed({name: settings[name] for name in typed.declared()})  # for the checks in its __post_init__
        if hasattr(kind, "check_settings"):
            settings = kind.check_settings(settings)
        try:
            json.dumps(settings, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"each setting must be a plain value that JSON can hold: {error}") from None
        return trainer, settings


def find_algorithm(algorithm: object) -> Algorithm:
    """From a built-in name, `module:Class`, `file.py:Class`, or a class."""
    built_in = built_in_learners()
    if isinstance(algorithm, Algorithm):
        return algorithm
    if isinstance(algorithm, str) and algorithm in built_in:
        return Algorithm(algorithm, algorithm, built_in[algorithm], is_built_in=True)
    if isinstance(algorithm, type):
        found = Algorithm(algorithm.__name__, f"{algorithm.__module__}:{algorithm.__qualname__}", algorithm)
    elif isinstance(algorithm, str) and (factory := find_factory(algorithm)):
        found = Algorithm(factory.function, str(factory), factory)
    else:
        raise unknown_name("algorithm", algorithm, [*built_in, "file.py:Class", "a learner class"])
    if missing := [method for method in METHODS if not getattr(found.learner_class, method, None)]:
        raise ValueError(f"{found.name} is not a learner class: it has no method {', '.join(missing)}")
    return found
