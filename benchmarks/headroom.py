"""How much skill matters on each task: the normalised scores of weak and strong agents against `pretrained-v1`."""

from measuring import SEED, show

from railgym import agents, arena
from railgym.agents.tasks import Task

# The planner is slow, so it plays fewer games, and their luck is subtracted.
GAMES = {"random": 6000, "greedy-v0": 12_000, "planner-v0": 1200}


def normalised_score(task: Task, name: str) -> str:
    luck, players = name == "planner-v0", task.options["num_players"]
    results = arena.evaluate(task.game, [name, "pretrained-v1"], GAMES[name], seed=SEED, luck=luck, **task.options)
    own = results["agents"][0]["luck_adjusted"] if luck else results["agents"][0]
    return f"{players * own['score']:.3f} ± {players * (own['high'] - own['low']) / 2:.3f}"


def main() -> None:
    rows = [(f"`{task.name}`", *(normalised_score(task, name) for name in GAMES)) for task in agents.tasks().values()]
    show("Normalised scores against pretrained-v1", ["Task", *(f"`{name}`" for name in GAMES)], rows)
