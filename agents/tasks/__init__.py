"""The task suite: named rule sets, each with tuned settings in `<name>.toml`."""

import functools
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from railgym.envs.core.game import Game
from railgym.envs.registry import load_game
from railgym.utils import files
from railgym.utils.validation import check_choice

_FOLDER = Path(__file__).parent

# `pretrained-v0` and runs that name no task choose among these alone, so new tasks change no agent and move no sweep.
FIRST_TASKS = (
    *("dice-2p", "dice-4p", "dice-ascending-6p", "dice-next-2p"),
    *("die-4p", "switcher-2p", "switcher-down-4p", "wishes-2p"),
)
SECOND_TASKS = (*FIRST_TASKS, "switcher-3p", "wishes-3p", "wishes-4p")  # those of `pretrained-v1` and `planner-v0`


@dataclass(frozen=True)
class Task:
    name: str
    game: str
    options: dict[str, Any]
    settings: dict[str, dict[str, Any]]  # the trainer's under "settings", and each algorithm's under its name

    def rules(self) -> Game:
        return load_game(self.game, **self.options)


def tasks() -> dict[str, Task]:
    """The suite by name. Each task has a `game` and the rule `options` to pass with it."""
    found = {}
    for path in sorted(_FOLDER.glob("*.toml")):
        data = files.read_toml(path, files.MEGABYTE)
        found[path.stem] = Task(path.stem, data.pop("game"), data.pop("options"), data)
    return found


def find_task(name: object) -> Task:
    suite = {task.name: task for task, _ in _suite_rules()}
    return suite[check_choice("task", name, suite)]


@functools.cache
def _suite_rules() -> list[tuple[Task, dict[str, Any]]]:
    return [(task, task.rules().play_options) for task in tasks().values()]


def exact_task(game: Game) -> Task | None:
    """The task that is played by these very rules, if there is one."""
    matching = (task for task, options in _suite_rules() if (task.game, options) == (game.name, game.play_options))
    return next(matching, None)


def nearest_task(game: Game, among: Collection[str] = FIRST_TASKS) -> Task | None:
    """The task whose rules differ least from these, or None if the game has no task."""
    weights = {option.name: option.weight for option in game.known_options}

    def distance(options: dict[str, Any]) -> int:
        fewer, more = sorted((options["num_players"], game.num_players))
        total = sum(weights[name] for name, value in options.items() if value != game.options[name]) + more - fewer
        # Two players are a different game from three; four and five are not.
        return total + 2 if fewer == 2 and more > 2 else total

    candidates = [(task, options) for task, options in _suite_rules() if task.game == game.name and task.name in among]
    distances = {task.name: distance(options) for task, options in candidates}
    return find_task(min(distances, key=distances.__getitem__)) if distances else None
