"""What a training run is asked to do, checked before anything is written."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from railgym.agents.source import BUILT_IN, choose_rules, parse_agent
from railgym.agents.tasks import LADDER, Task, every_task, exact_task, find_task, nearest_task
from railgym.envs.core.game import Game
from railgym.envs.core.rng import check_seed
from railgym.envs.registry import game_class, stored_game
from railgym.training.algorithms import DEFAULT_ALGORITHM
from railgym.training.learner import Algorithm, TrainerSettings, as_plain, find_algorithm
from railgym.utils.validation import brief, check_float, check_int, error_context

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
    stored_start, played = stored.get("start_from"), _as_list(stored.get("settings", {}).get("opponents", []))
    start_from = _with_version(stored_start if start_from is None else start_from, [stored_start])
    opponents = [_with_version(agent, played) for agent in _as_list(settings.get("opponents", played))]
    if "opponents" in settings:
        settings["opponents"] = [_agent_name(opponent) for opponent in opponents]

    agents = opponents if start_from is None else [*opponents, start_from]
    rules = _choose_rules(game, options, named, stored, agents, trust_zip)
    base = named or exact_task(rules) or nearest_task(rules) or Task("default", rules.name, {}, {})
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
    with error_context(f"to resume this run, pass its algorithm {brief(stored['algorithm'])} again"):
        return find_algorithm(stored["algorithm_source"])


def _with_version(agent: Any, stored_names: list[Any]) -> Any:
    """A built-in agent's name with its version: the one that the resumed run plays, else the newest."""
    if not isinstance(agent, str) or agent not in BUILT_IN:
        return agent
    return next((name for name in stored_names if str(name).startswith(f"{agent}-v")), BUILT_IN[agent].name)


def _as_list(agents: Any) -> list[Any]:
    return list(agents) if isinstance(agents, list | tuple) else [agents]


def _agent_name(agent: Any) -> str:
    """An agent object is recorded as <its name>."""
    return str(agent) if isinstance(agent, str | Path) else f"<{parse_agent(agent).name}>"
