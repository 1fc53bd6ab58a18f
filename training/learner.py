"""What `train` asks of an algorithm, and how it finds one. docs/algorithms.md explains the interface."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import Field, dataclass
from typing import Any, Protocol

from railgym.agents.factories import Factory, find_factory
from railgym.training.algorithms import built_in_learners
from railgym.training.settings import Settings, TrainerSettings, as_plain, check_setting
from railgym.utils.validation import brief, unknown_name

METHODS = ("update", "agent", "state_dict", "load_state_dict")
ARGUMENTS = ("game", "options", "seed", "settings", "device")


class Learner(Protocol):
    """All that an algorithm must offer. A class need not inherit from this.

    These further parts are optional:

    - `defaults` is a dict of your settings. A value is a plain default, or comes from `setting`. Without it, the
      learner gets whatever the user sets.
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

    def declared(self) -> dict[str, Field[Any]]:
        """The settings that it has declared with `setting`."""
        kind = self.learner_class
        typed = getattr(kind, "settings_class", None)
        in_class = typed().declared() if isinstance(typed, type) and issubclass(typed, Settings) else {}
        return in_class | {name: own for name, own in getattr(kind, "defaults", {}).items() if isinstance(own, Field)}

    def defaults(self) -> dict[str, Any] | None:
        """None if it takes any setting."""
        if not hasattr(self.learner_class, "defaults") and not self.declared():
            return None
        given = self.declared() | getattr(self.learner_class, "defaults", {})
        return {name: as_plain(own.default) if isinstance(own, Field) else own for name, own in given.items()}

    def spellings(self) -> dict[str, str]:
        """Its settings by their names in lower case."""
        return {name.lower(): name for name in self.defaults() or {}}

    def split_settings(self, given: Mapping[str, Any]) -> tuple[TrainerSettings, dict[str, Any]]:
        """The trainer's settings and the learner's, checked and with the defaults filled in."""
        kind, trainer_names = self.learner_class, TrainerSettings().to_dict()
        defaults = self.defaults()
        for name in given:
            if not isinstance(name, str) or (defaults is not None and name not in defaults | trainer_names):
                raise unknown_name("setting", name, (defaults or {}) | trainer_names)
        merged = {**(defaults or {}), **given}
        trainer = TrainerSettings().changed({name: merged[name] for name in merged if name in trainer_names})
        own = {name: merged[name] for name in merged if name in (defaults or {}) or name not in trainer_names}
        own |= {name: as_plain(check_setting(name, field, own[name])) for name, field in self.declared().items()}
        if hasattr(kind, "check_settings"):
            own = kind.check_settings(own)
        if (trainer.opponents or trainer.pool_size) and not hasattr(kind, "set_opponents"):
            raise ValueError(f"{self.name} has no set_opponents method, so it cannot use opponents or pool_size")
        for name, value in own.items():
            try:
                json.dumps(value, allow_nan=False)
            except (TypeError, ValueError, RecursionError):
                raise ValueError(
                    f"the setting {name} must be a plain value that JSON can hold: {brief(value)}"
                ) from None
        return trainer, own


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
