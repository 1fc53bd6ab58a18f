"""The experiments behind docs/results.md: `python recipes/study.py ingredients` or `exploiters`."""

import sys
import tempfile
from typing import Any

from railgym import agents, arena
from railgym.train import train

SEED = 2026  # of the games that score an agent; no training uses it
INGREDIENTS: dict[str, dict[str, Any]] = {
    "The whole recipe": {},
    "No canonical view": {"symmetry": False},
    "No retries": {"retries": 0},
    "λ = 0.95": {"gae_lambda": 0.95},
    "No margin in the reward": {"win": 1, "margin": 0},
    "A tenth of the entropy": {"entropy": 0.03},
    "Against greedy, not itself": {"opponents": ["greedy"]},
    "With a pool of past selves": {"pool_size": 4, "evaluations": 4},
}


def trained_score(name: str, minutes: float, settings: dict[str, Any], rival: str) -> str:
    task, solved = agents.tasks()[name], rival == "optimal"
    with tempfile.TemporaryDirectory() as out:
        # An evaluator that is always content keeps the last checkpoint.
        steps = train(task=name, minutes=minutes, out=out, settings=settings, evaluator=lambda agent: 0.0)["steps"]
        own = arena.evaluate(task.game, [out, rival], 2000 if solved else 20_000, seed=SEED, regret=solved)["agents"][0]
    found = own["regret"]["score"] if solved else own | {"mean": own["score"]}
    return f"{steps / 1e6:.1f} | {found['mean']:.3f} ({found['low']:.3f} to {found['high']:.3f})"


if __name__ == "__main__":
    if sys.argv[1:] == ["ingredients"]:
        for title, change in INGREDIENTS.items():
            print(f"| {title} | {trained_score('dice-2p', 0.75, change, 'optimal')} |", flush=True)
    elif sys.argv[1:] == ["exploiters"]:
        for name in (name for name, task in agents.tasks().items() if task.options["num_players"] == 2):
            against = {"opponents": ["pretrained-v0"], "retries": 0, "turn_cost": 0}
            print(f"| `{name}` | {trained_score(name, 2, against, 'pretrained-v0')} |", flush=True)
    else:
        sys.exit(__doc__)
