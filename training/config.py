"""What a training run is asked to do, checked before anything is written."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from railgym.agents.registry import BUILT_IN
from railgym.agents.source import choose_rules, parse_agent
from railgym.agents.tasks import LADDER, Task, every_task, exact_task, find_task, nearest_task
from railgym.envs.core.game import Game
from railgym.envs.core.rng import check_seed
from railgym.envs.registry import game_class, stored_game
from railgym.training.algorithms import DEFAULT_ALGORITHM
from railgym.training.learner import Algorithm, find_algorithm
from railgym.training.settings import TrainerSettings, as_plain
from railgym.utils.validation import brief, check_float, check_int

DEFAULT_MINUTES = 5.0
MAX_MINUTES = 1_000_000
LONG_MINUTES, LONG_STEPS = 3, 5_000_000
# Solving the game, or scoring as finely as a long run needs, would take a good part of a short one.
SHORT_RUN = {"by_regret": False, "evaluations": 4, "eval_games": 2000}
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
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    start_from: Any = None,
    algorithm: object = None,
    stored: Mapping[str, Any] | None = None,
    versions_from: Mapping[str, Any] | None = None,
    trust_zip: bool = False,
    **options: Any,
) -> RunConfig:
    """What is not given comes from the `stored` config of a run that is resumed, else from the nearest task.

    A new run that names no task takes the rules of `start_from` and of its opponents, wherever no option is given.

    A name such as "pretrained" gets the version that it has in the config `versions_from` or `stored`, else the newest.
    """
    named = None if task is None else find_task(task)
    stored = stored or {}
    if not (game or named or stored):
        raise ValueError(f"name a game, or one of the tasks {', '.join(every_task())}")
    kind = game_class(game or (named.game if named else stored["game"]))
    if named and named.game != kind.name:
        raise ValueError(f"the task {named.name} is for {named.game}, not {kind.name}")
    inherited = stored_game(stored).options if stored and stored["game"] == kind.name else {}
    if settings is not None and not isinstance(settings, Mapping):
        raise ValueError(f"settings must be a mapping of names to values, not {brief(settings)}")
    settings, earlier = settings or {}, versions_from or stored
    if named or stored:
        rules = kind(inherited | (named.options if named else {}) | options)
    else:
        agents = _as_list(settings.get("opponents", [])) + ([] if start_from is None else [start_from])
        rules = choose_rules(kind, [parse_agent(agent, trust_zip) for agent in agents], options)
    if steps is None and minutes is None and stored:
        steps, minutes = stored.get("steps"), stored.get("minutes")
    elif steps is None and minutes is None:
        steps, minutes = (named.steps, None) if named and named.is_rung else (None, DEFAULT_MINUTES)
    if (steps is None) == (minutes is None):
        raise ValueError("give steps or minutes, not both")
    steps = None if steps is None else check_int("steps", steps, 1, 2**62)
    minutes = None if minutes is None else check_float("minutes", minutes, 0.001, MAX_MINUTES)
    seed = check_seed(stored.get("seed", 0) if seed is None else seed)
    chosen = choose_algorithm(algorithm, stored)
    base = named or _task_for(rules, earlier)

    # Each of these overrides those before it.
    given = base.settings.get("settings", {}) | (base.settings.get(chosen.name, {}) if chosen.is_built_in else {})
    if "reward" in options and set(REWARDS) <= set(chosen.spellings()):
        given |= dict.fromkeys(REWARDS, 0) | {options["reward"]: 1.0 if options["reward"] == "win" else POINT_WEIGHT}
    if (steps or 0) < LONG_STEPS and (minutes or 0) < LONG_MINUTES and not base.is_rung:
        given |= SHORT_RUN
    if stored.get("algorithm") == chosen.name:
        given |= stored["settings"]
    before = TrainerSettings().to_dict() | (chosen.defaults() or {}) | given
    given |= settings

    opponents = [_with_version(agent, _stored_opponents(earlier)) for agent in _as_list(given.get("opponents", []))]
    if "opponents" in given:
        given["opponents"] = [_agent_name(opponent) for opponent in opponents]
    trainer_settings, learner_settings = chosen.split_settings(given)
    if stored.get("algorithm") == chosen.name and (added := settings.keys() - before.keys()):
        raise ValueError(f"cannot resume with changed settings: the run began without {', '.join(sorted(added))}")
    overrides = {name: as_plain(value) for name, value in settings.items() if as_plain(value) != before.get(name)}
    task = base.name if named else str(stored.get("task", base.name))
    start_from = stored.get("start_from") if start_from is None else start_from
    start_from = _with_version(start_from, [earlier.get("start_from")])
    return RunConfig(
        rules,
        chosen,
        trainer_settings,
        learner_settings,
        tuple(opponents or trainer_settings.opponents),
        seed,
        steps,
        minutes,
        task,
        start_from,
        trust_zip,
        overrides,
    )


def _as_list(agents: Any) -> list[Any]:
    return list(agents) if isinstance(agents, list | tuple) else [agents]


def _task_for(rules: Game, earlier: Mapping[str, Any]) -> Task:
    """A run that is resumed keeps the task that it began with."""
    if earlier.get("game") == rules.name and str(earlier.get("task")) in every_task():
        return find_task(earlier["task"])
    return exact_task(rules) or nearest_task(rules) or Task("default", rules.name, {}, {})


def choose_algorithm(given: object, stored: Mapping[str, Any] | None) -> Algorithm:
    """The one that is given, else that of the run that is resumed, else the default."""
    if given is not None or not stored:
        return find_algorithm(DEFAULT_ALGORITHM if given is None else given)
    try:
        return find_algorithm(stored["algorithm_source"])
    except ValueError as error:
        raise ValueError(
            f"to resume this run, pass its algorithm {brief(stored['algorithm'])} again: {error}"
        ) from None


def _stored_opponents(stored: Mapping[str, Any]) -> list[Any]:
    settings = stored.get("settings")
    opponents = settings.get("opponents") if isinstance(settings, dict) else None
    return opponents if isinstance(opponents, list) else []


def _with_version(agent: Any, used_before: list[Any]) -> Any:
    """A built-in agent's name with its version, so that a later release cannot change what a run plays."""
    if not isinstance(agent, str) or agent not in BUILT_IN:
        return agent
    versions = [name for name in BUILT_IN if name.startswith(f"{agent}-v") and name in used_before]
    return versions[-1] if versions else BUILT_IN[agent].name


def _agent_name(agent: Any) -> str:
    """An agent object is recorded as <its name>."""
    return str(agent) if isinstance(agent, str | Path) else f"<{parse_agent(agent).name}>"
