"""What a training run is asked to do, checked before anything is imported or written."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from railgym.agents.tasks import Task, find_task, nearest_task, tasks
from railgym.envs.core.game import Game
from railgym.envs.core.rng import check_seed
from railgym.envs.registry import game_class, stored_game
from railgym.training.settings import Settings
from railgym.utils.validation import brief, check_float, check_int, check_mapping

DEFAULT_MINUTES = 5.0
MAX_MINUTES = 1_000_000
LONG_MINUTES, LONG_STEPS = 3, 5_000_000
# Solving the game, or scoring as finely as a long run needs, would take a good part of a short one.
SHORT_RUN = {"by_regret": False, "evaluations": 4, "eval_games": 2000}
POINT_WEIGHT = 0.1  # of an asked-for "points" or "margin" reward: it keeps the returns near 1


@dataclass(frozen=True)
class RunConfig:
    game: Game
    settings: Settings
    seed: int
    steps: int | None
    minutes: float | None
    task: str  # whose settings it started from
    start_from: str | None

    def to_dict(self) -> dict[str, Any]:
        rules = {"game": self.game.name, "options": self.game.options}
        return vars(self) | rules | {"settings": self.settings.to_dict()}


def make_config(
    game: str | None = None,
    task: str | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    start_from: Any = None,
    stored: Mapping[str, Any] | None = None,
    **options: Any,
) -> RunConfig:
    """What is not given comes from the `stored` config of a run that is resumed, else from the nearest task."""
    named = None if task is None else find_task(task)
    stored = stored or {}
    if not (game or named or stored):
        raise ValueError(f"name a game, or one of the tasks {', '.join(tasks())}")
    kind = game_class(game or (named.game if named else stored["game"]))
    if named and named.game != kind.name:
        raise ValueError(f"the task {named.name} is for {named.game}, not {kind.name}")
    inherited = stored_game(stored).options if stored and stored["game"] == kind.name else {}
    rules = kind(inherited | (named.options if named else {}) | options)
    if steps is None and minutes is None:
        steps, minutes = (stored.get("steps"), stored.get("minutes")) if stored else (None, DEFAULT_MINUTES)
    if (steps is None) == (minutes is None):
        raise ValueError("give steps or minutes, not both")
    base = named or nearest_task(rules) or Task("default", kind.name, {}, {})
    chosen = Settings().changed(base.settings)
    if "reward" in options:
        weight = 1.0 if options["reward"] == "win" else POINT_WEIGHT
        chosen = chosen.changed({"win": 0, "margin": 0, "points": 0, options["reward"]: weight})
    steps = None if steps is None else check_int("steps", steps, 1, 2**62)
    minutes = None if minutes is None else check_float("minutes", minutes, 0.001, MAX_MINUTES)
    if (steps or 0) < LONG_STEPS and (minutes or 0) < LONG_MINUTES:
        chosen = chosen.changed(SHORT_RUN)
    if stored:
        chosen = chosen.changed(check_mapping("settings", stored["settings"], (), chosen.to_dict()))
    if settings is not None and not isinstance(settings, Mapping):
        raise ValueError(f"settings must be a mapping of names to values, not {brief(settings)}")
    return RunConfig(
        rules,
        chosen.changed(settings or {}),
        check_seed(stored.get("seed", 0) if seed is None else seed),
        steps,
        minutes,
        base.name if named else str(stored.get("task", base.name)),
        stored.get("start_from") if start_from is None else str(start_from),
    )
