"""The task suite: named rule sets, each with tuned settings in `<name>.toml`."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from railgym.envs.core.game import Game
from railgym.envs.registry import load_game
from railgym.utils import files
from railgym.utils.validation import check_choice

_FOLDER = Path(__file__).parent

# How much a difference in an option counts when the nearest task is sought; any other counts 1.
_WEIGHTS = {"mode": 100, "letters": 100, "face_down": 10}


@dataclass(frozen=True)
class Task:
    name: str
    game: str
    options: dict[str, Any]
    settings: dict[str, Any]  # for training

    def rules(self) -> Game:
        return load_game(self.game, **self.options)


def tasks() -> dict[str, Task]:
    """The suite by name. Each task has a `game` and the rule `options` to pass with it."""
    found = {}
    for path in sorted(_FOLDER.glob("*.toml")):
        data = files.read_toml(path, files.MEGABYTE)
        found[path.stem] = Task(path.stem, data["game"], data["options"], data["settings"])
    return found


def find_task(name: object) -> Task:
    suite = tasks()
    return suite[check_choice("task", name, suite)]


@functools.cache
def _suite_rules() -> list[tuple[Task, dict[str, Any]]]:
    return [(task, task.rules().play_options) for task in tasks().values()]


def nearest_task(game: Game) -> Task:
    def distance(options: dict[str, Any]) -> int:
        players = sorted((options["num_players"], game.num_players))
        differing = [name for name, value in options.items() if value != game.options[name]]
        # Two players are a different game from three; four and five are not.
        return (
            sum(_WEIGHTS.get(name, 1) for name in differing)
            + players[1]
            - players[0]
            + 2 * (players[0] == 2 < players[1])
        )

    return min(((t, o) for t, o in _suite_rules() if t.game == game.name), key=lambda pair: distance(pair[1]))[0]
