"""The tasks: named rule sets, each with tuned settings in `<name>.toml`; and the ladder, which is in one file."""

import functools
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from railgym.envs.core.game import Game, load_game
from railgym.utils import check_choice, files

_FOLDER = Path(__file__).parent
ALL, LADDER = "all", "ladder-v1"  # the suites


@dataclass(frozen=True)
class Task:
    """A rule set with a name.

    Attributes:
        name: Such as "dice-2p".
        game: The name of its game.
        options: Its rule options.
        steps: On the ladder, the budget of a run.
    """

    name: str
    game: str
    options: dict[str, Any]
    settings: dict[str, dict[str, Any]]  # the trainer's under "settings", and each algorithm's under its name
    steps: int | None = None  # the budget of a run on a rung of the ladder
    openings: int | None = None  # how many are solved on a rung that has too many

    @property
    def is_rung(self) -> bool:
        return self.steps is not None

    def rules(self) -> Game:
        return load_game(self.game, **self.options)


def tasks(suite: str = ALL) -> dict[str, Task]:
    """The tasks by name. Each has a `game` and the rule `options` to pass with it.

    Args:
        suite: "all" for the eleven tasks on the standard tiles, or "ladder-v1" for its rungs, from easy to hard.
    """
    found = {}
    if check_choice("suite", suite, (ALL, LADDER)) == LADDER:
        ladder = files.read_toml(_FOLDER / f"{LADDER}.toml", files.MEGABYTE)
        for name, data in ladder["rungs"].items():
            game, options, tuned = data.pop("game"), data.pop("options"), ladder["tuned"][data.pop("tuned")]
            settings = {"settings": dict(ladder["settings"])} | tuned | data
            found[name] = Task(name, game, options, settings, ladder["steps"], ladder["openings"])
        return found
    for name in sorted({path.stem for path in _FOLDER.glob("*.toml")} - {LADDER}):
        data = files.read_toml(_FOLDER / f"{name}.toml", files.MEGABYTE)
        found[name] = Task(name, data.pop("game"), data.pop("options"), data)
    return found


@functools.cache
def every_task() -> dict[str, Task]:
    return tasks() | tasks(LADDER)


def is_rung(name: str) -> bool:
    return name in every_task() and every_task()[name].is_rung


def place_in_reports(name: str) -> tuple[int, str]:
    """The ladder goes from easy to hard. Any other task comes before it, by its name."""
    return list(every_task()).index(name) if is_rung(name) else -1, name


def task_names(names: Iterable[Any]) -> list[Any]:
    """A suite's name stands for its tasks."""
    return [task for name in names for task in (tasks(name) if name in (ALL, LADDER) else [name])]


def find_task(name: object) -> Task:
    if name in (ALL, LADDER):
        raise ValueError(f"{name} is a suite of several tasks; to train on all of them, use --tasks {name}")
    return every_task()[check_choice("task", name, every_task())]


@functools.cache
def _suite_rules(suite: str = ALL) -> list[tuple[Task, dict[str, Any]]]:
    return [(task, task.rules().play_options) for task in tasks(suite).values()]


def exact_task(game: Game, suite: str = ALL) -> Task | None:
    """The task of this suite that is played by these very rules, if there is one."""
    rules = (game.name, game.play_options)
    return next((task for task, options in _suite_rules(suite) if (task.game, options) == rules), None)


def nearest_task(game: Game, among: Collection[str] | None = None) -> Task:
    """The task whose rules differ least from these."""
    weights = {option.name: option.weight for option in game.known_options}

    def distance(options: dict[str, Any]) -> int:
        fewer, more = sorted((options["num_players"], game.num_players))
        total = sum(weights[name] for name, value in options.items() if value != game.options[name]) + more - fewer
        # Two players are a different game from three; four and five are not.
        return total + 2 if fewer == 2 and more > 2 else total

    distances = {
        task.name: distance(options)
        for task, options in _suite_rules()
        if task.game == game.name and (among is None or task.name in among)
    }
    return find_task(min(distances, key=distances.__getitem__))
