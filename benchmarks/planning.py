"""How `planner` fares against `pretrained` and `search`, with the luck subtracted, and how long it thinks."""

from measuring import SEED, show
from strength import milliseconds

from railgym import agents, arena
from railgym.agents.tasks import Task

# The games of a match, where they differ from the default: more where the two are close, and fewer where they are slow.
DEFAULT_GAMES = 600
GAMES = {"dice-4p": 2400, "dice-ascending-6p": 2400, "die-4p": 24_000, "switcher-down-4p": 24_000, "wishes-2p": 4000}
SEARCH_GAMES = {"dice-2p": 144, "dice-ascending-6p": 144, "dice-4p": 720, "dice-next-2p": 720}


def match(task: Task, one: str, others: str, games: int) -> tuple[str, str, str]:
    """The games, the luck-adjusted score of one seat at a table of the others, and the turns in a game."""
    results = arena.evaluate(task.game, [one, others], games, seed=SEED, luck=True, **task.options)
    own = results["agents"][0]["luck_adjusted"]
    score = f"{own['score']:.4f} ({own['low']:.4f} to {own['high']:.4f})"
    return f"{results['games']:,}", score, f"{results['mean_turns']:.1f}"


def main() -> None:
    tasks = agents.tasks()
    labels = {name: (f"`{name}`", f"{1 / task.options['num_players']:.3f}") for name, task in tasks.items()}
    header = ["Task", "Fair share", "Games", "Score", "Turns"]
    rows = [
        (
            *labels[name],
            *match(task, "planner-v0", "pretrained-v0", GAMES.get(name, DEFAULT_GAMES)),
            f"{milliseconds('planner-v0', task):.2f}",
        )
        for name, task in tasks.items()
    ]
    show("planner at a table of pretrained", [*header, "ms a choice"], rows)
    rows = [
        (*labels[name], *match(task, "search-v0", "planner-v0", SEARCH_GAMES.get(name, DEFAULT_GAMES)))
        for name, task in tasks.items()
    ]
    show("search at a table of planner", header, rows)
