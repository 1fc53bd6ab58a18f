"""What a run is asked to do: its learner, its settings and its budget. All is checked before anything is written."""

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

from railgym import utils
from railgym.agents.factories import Factory, find_factory
from railgym.agents.runs import RUN_VERSION
from railgym.agents.source import BUILT_IN, choose_rules, parse_agent
from railgym.agents.tasks import LADDER, Task, every_task, exact_task, find_task, nearest_task
from railgym.envs.core.game import Game, game_class, stored_game
from railgym.training.algorithms import DEFAULT_ALGORITHM, built_in_learners
from railgym.utils import brief, check_bool, check_float, check_int, check_list, check_seed, check_str, files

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
        return check_bool(name, value)
    if isinstance(field.default, int | float):
        return (check_int if isinstance(field.default, int) else check_float)(name, value, low, high)
    return check_str(name, value) if isinstance(field.default, str) else value


def toml_value(text: str) -> Any:
    """As in TOML, or else as plain text."""
    try:
        return tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
    except (ValueError, RecursionError):
        return text


def read_settings(path: files.PathLike, algorithm: "Algorithm", others: Collection["Algorithm"] = ()) -> dict[str, Any]:
    """Those of a run's settings.json, or those at the top of a TOML file and then in the table of `algorithm`.

    A TOML file may also have tables for the built-in algorithms, and for the `others` of a sweep.
    """
    with utils.error_context(path):
        if Path(path).suffix.lower() == ".json":
            run = files.read_json(path, files.MEGABYTE)
            files.check_format(run, "run", RUN_VERSION)
            settings = _check_table(run.get("settings"), {})
        else:
            tables = [*built_in_learners(), *(other.name for other in others), algorithm.name]
            spellings = {name.lower(): name for name in [*tables, *algorithm.defaults()]}
            data = _check_table(files.read_toml(path, files.MEGABYTE), spellings)
            settings = {name: value for name, value in data.items() if name not in tables}
            settings |= _check_table(data.get(algorithm.name, {}), spellings)
        if not settings and len(others) < 2:
            raise ValueError(f"it has no settings for {algorithm.name}")
        algorithm.split_settings(settings)
    return settings


def _check_table(settings: Any, spellings: Mapping[str, str]) -> dict[str, Any]:
    """Its names may be in any letter case. They get our `spellings`."""
    if not isinstance(settings, dict):
        raise ValueError(f"the settings must be a table of names and values, not {brief(settings)}")
    table = {spellings.get(name.strip().lower(), name): value for name, value in settings.items()}
    if len(table) < len(settings):
        raise ValueError("a name is given twice, in different letter case")
    return table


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
                raise utils.unknown_name("setting", name, self.defaults())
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
        raise utils.unknown_name("algorithm", algorithm, [*built_in, "file.py:Class", "a learner class"])
    if missing := [method for method in METHODS if not getattr(found.learner_class, method, None)]:
        raise ValueError(f"{found.name} is not a learner class: it has no method {', '.join(missing)}")
    return found


DEFAULT_MINUTES = 5.0
MAX_MINUTES = 1_000_000
REWARDS = ("win", "margin", "points")  # a learner with these three settings learns their weighted sum
POINT_WEIGHT = 0.1  # of an asked-for "points" or "margin" reward: it keeps the returns near 1


@dataclass(frozen=True)
class RunConfig:
    game: Game
    algorithm: Algorithm
    settings: TrainerSettings
    learner_settings: dict[str, Any]
    opponents: tuple[Any, ...]  # agents or their names; `settings` has only names
    seed: int
    steps: int | None
    minutes: float | None
    task: str  # whose settings it started from
    start_from: Any  # an agent, its name, or None
    trust_zip: bool
    overrides: dict[str, Any]  # the user's settings, where they are not those of the task or of the resumed run

    @property
    def rung(self) -> Task | None:
        """The rung of the ladder that it names and plays."""
        rung = exact_task(self.game, LADDER)
        return rung if rung and rung.name == self.task else None

    def to_dict(self) -> dict[str, Any]:
        """As settings.json holds it."""
        data: dict[str, Any] = {"game": self.game.name, "options": self.game.options, "algorithm": self.algorithm.name}
        data |= {"algorithm_source": self.algorithm.source, "settings": self.learner_settings | self.settings.to_dict()}
        data |= {name: getattr(self, name) for name in ("seed", "steps", "minutes", "task")}
        data["start_from"] = None if self.start_from is None else _agent_name(self.start_from)
        return json.loads(json.dumps(data))


def make_config(
    game: str | None = None,
    task: str | None = None,
    algorithm: object = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    start_from: Any = None,
    trust_zip: bool = False,
    stored: Mapping[str, Any] | None = None,
    **options: Any,
) -> RunConfig:
    """The arguments are those of `train`. What is not given comes from `stored`, the config of a resumed run."""
    if not isinstance(settings, Mapping | None):
        raise ValueError(f"settings must be a mapping of names to values, not {brief(settings)}")
    settings, stored = dict(settings or {}), stored or {}
    named = None if task is None else find_task(task)
    chosen = choose_algorithm(algorithm, stored)
    stored_start, played = stored.get("start_from"), utils.as_list(stored.get("settings", {}).get("opponents", []))
    start_from = _with_version(stored_start if start_from is None else start_from, [stored_start])
    opponents = [_with_version(agent, played) for agent in utils.as_list(settings.get("opponents", played))]
    if "opponents" in settings:
        settings["opponents"] = [_agent_name(opponent) for opponent in opponents]

    agents = opponents if start_from is None else [*opponents, start_from]
    rules = _choose_rules(game, options, named, stored, agents, trust_zip)
    base = named or exact_task(rules) or nearest_task(rules)
    inherited = _inherited_settings(chosen, base, options.get("reward"), stored)
    if stored.get("algorithm") == chosen.name and (added := settings.keys() - inherited.keys()):
        raise ValueError(f"cannot resume with changed settings: the run began without {brief(sorted(added))}")
    trainer_settings, learner_settings = chosen.split_settings(inherited | settings)
    steps, minutes = _choose_budget(steps, minutes, named, stored)
    return RunConfig(
        game=rules,
        algorithm=chosen,
        settings=trainer_settings,
        learner_settings=learner_settings,
        opponents=tuple(opponents or trainer_settings.opponents),
        seed=check_seed(stored.get("seed", 0) if seed is None else seed),
        steps=steps,
        minutes=minutes,
        task=task or str(stored.get("task", base.name)),
        start_from=start_from,
        trust_zip=trust_zip,
        overrides={name: as_plain(value) for name, value in settings.items() if as_plain(value) != inherited.get(name)},
    )


def _inherited_settings(algorithm: Algorithm, task: Task, reward: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults, and over them the settings of the resumed run, or else the task's. The user's go over these."""
    settings = algorithm.defaults()
    if stored.get("algorithm") == algorithm.name:
        return settings | stored["settings"]
    settings |= task.settings.get("settings", {})
    if algorithm.is_built_in:
        settings |= task.settings.get(algorithm.name, {})
    if reward and set(REWARDS) <= set(settings):
        settings |= dict.fromkeys(REWARDS, 0) | {reward: 1.0 if reward == "win" else POINT_WEIGHT}
    return settings


def _choose_rules(
    game: Any, options: dict[str, Any], task: Task | None, stored: Mapping[str, Any], agents: list[Any], trust: bool
) -> Game:
    """An option that is not given is the task's, or the resumed run's. Without those, it is that of the `agents`."""
    if not (game or task or stored):
        raise ValueError(f"name a game, or one of the tasks {', '.join(every_task())}")
    kind = game_class(game or (task.game if task else stored["game"]))
    if task and task.game != kind.name:
        raise ValueError(f"the task {task.name} is for {task.game}, not {kind.name}")
    if not task and not stored:
        return choose_rules(kind, [parse_agent(agent, trust) for agent in agents], options)
    stored_options = stored_game(stored).options if stored.get("game") == kind.name else {}
    return kind(stored_options | (task.options if task else {}) | options)


def _choose_budget(steps: Any, minutes: Any, task: Task | None, stored: Mapping[str, Any]) -> tuple[Any, Any]:
    """The steps and the minutes, of which one is None."""
    if steps is None and minutes is None:
        steps, minutes = stored.get("steps"), stored.get("minutes")
    if steps is None and minutes is None:
        return (task.steps, None) if task and task.is_rung else (None, DEFAULT_MINUTES)
    if steps is None:
        return None, check_float("minutes", minutes, 0.001, MAX_MINUTES)
    if minutes is None:
        return check_int("steps", steps, 1, 2**62), None
    raise ValueError("give steps or minutes, not both")


def choose_algorithm(given: object, stored: Mapping[str, Any] | None) -> Algorithm:
    """The one that is given, else that of the run that is resumed, else the default."""
    if given is not None or not stored:
        return find_algorithm(DEFAULT_ALGORITHM if given is None else given)
    with utils.error_context(f"to resume this run, pass its algorithm {brief(stored['algorithm'])} again"):
        return find_algorithm(stored["algorithm_source"])


def _with_version(agent: Any, stored_names: list[Any]) -> Any:
    """A built-in agent's name with its version: the one that the resumed run plays, else the newest."""
    if not isinstance(agent, str) or agent not in BUILT_IN:
        return agent
    return next((name for name in stored_names if str(name).startswith(f"{agent}-v")), BUILT_IN[agent].name)


def _agent_name(agent: Any) -> str:
    """An agent object is recorded as <its name>."""
    return str(agent) if isinstance(agent, str | Path) else f"<{parse_agent(agent).name}>"
