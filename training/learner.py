"""What `train` asks of an algorithm, and how it finds one. docs/algorithms.md explains the interface."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from railgym.agents.factories import Factory, find_factory
from railgym.training.algorithms import built_in_learners
from railgym.training.settings import Settings, TrainerSettings, as_plain, check_setting, declared_settings
from railgym.utils.validation import brief, unknown_name

METHODS = ("update", "agent", "state_dict", "load_state_dict")
ARGUMENTS = ("game", "options", "seed", "settings", "device")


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
    _check_interface(found.name, found.learner_class)
    return found


def _check_interface(name: str, kind: Any) -> None:
    missing = [method for method in METHODS if not callable(getattr(kind, method, None))]
    if missing:
        raise ValueError(f"{name} is not a learner class: it has no method {', '.join(missing)}")
    if not isinstance(getattr(kind, "defaults", {}), dict):
        raise ValueError(f"{name}.defaults must be a dict of settings, not {brief(kind.defaults)}")
    try:
        inspect.signature(kind).bind(**dict.fromkeys(ARGUMENTS))
    except TypeError as error:
        raise ValueError(f"{name}.__init__ must take the keywords {', '.join(ARGUMENTS)}: {error}") from None
