"""What subtracting the luck saves, and how well estimated regret tracks true regret.

Run folders or checkpoints named on the command line join the second table: `python benchmarks/luck.py runs/a runs/b`.
That table solves standard Switch Wishes first, unless the cache has it.
"""

import sys
import time
from collections.abc import Sequence
from typing import Any

from measuring import SEED, show

from railgym import agents, arena
from railgym.agents.tasks import Task

GAMES = {"dice-2p": 6000, "dice-4p": 12_000}  # 1,200 for the other tasks
PLAIN_GAMES = 12_000  # these are cheap, and many of them give a steadier figure
REGRET_GAMES = {"dice-2p": 400, "wishes-2p": 200}
SEARCH_GAMES = 60


def cost(task: Task, games: int, luck: bool) -> tuple[float, float]:
    """The games and the CPU seconds that an interval of width 1 would take. Its width falls with their root."""
    entrants = ["pretrained-v0", "greedy"]
    arena.evaluate(task.game, entrants, 12, luck=luck, **task.options)  # loads the networks and the compiled code
    began = time.process_time()
    results = arena.evaluate(task.game, entrants, games, seed=SEED, luck=luck, **task.options)
    seconds, own = time.process_time() - began, results["agents"][0]
    figures = own["luck_adjusted"] if luck else own
    squared_width = (figures["high"] - figures["low"]) ** 2
    return results["games"] * squared_width, seconds * squared_width


def show_savings() -> None:
    rows = []
    for name, task in agents.tasks().items():
        games = GAMES.get(name, 1200)
        plain_games, plain_seconds = cost(task, PLAIN_GAMES, luck=False)
        luck_games, luck_seconds = cost(task, games, luck=True)
        ratios = f"{plain_games / luck_games:.1f}", f"{plain_seconds / luck_seconds:.2g}"
        rows.append((f"`{name}`", f"{games:,}", *ratios, f"{1000 * luck_seconds / luck_games:.1f}"))
    header = ["Task", "Games", "Times fewer games", "Times fewer seconds", "ms a game with luck"]
    show("Subtracting the luck: pretrained against greedy, at equal width of interval", header, rows)


def with_interval(regret: dict[str, Any]) -> str:
    return f"{regret['mean']:.4f} ({regret['low']:.4f} to {regret['high']:.4f})"


def show_estimates(game_of_folder: dict[str, str]) -> None:
    rows = []
    for name in REGRET_GAMES:
        game = agents.tasks()[name].rules()
        fitting = [folder for folder, trained_for in game_of_folder.items() if trained_for == game.name]
        for entrant in ("random", "greedy", "search", "pretrained-v0", *fitting):
            games = SEARCH_GAMES if entrant == "search" else REGRET_GAMES[name]
            settings = {"seed": SEED, "regret": True, "luck": True, **game.options}
            own = arena.evaluate(game.name, [entrant, "pretrained-v0"], games, **settings)["agents"][0]
            regrets = with_interval(own["regret"]), with_interval(own["estimated_regret"])
            rows.append((f"`{name}`", f"`{entrant}`", f"{games:,}", *regrets))
    header = ["Task", "Agent", "Games", "True regret", "Estimated regret"]
    show("Estimated against true regret, in the same games against pretrained", header, rows)


def main(folders: Sequence[str] = ()) -> None:
    trained_for = {folder: agents.load(folder).trained_for for folder in folders}
    for folder, rules in trained_for.items():
        if rules is None:
            sys.exit(f"it is not known which game {folder} was trained for")
    show_savings()
    show_estimates({folder: rules.name for folder, rules in trained_for.items()})


if __name__ == "__main__":
    main(sys.argv[1:])
