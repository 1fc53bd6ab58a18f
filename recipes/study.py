"""The experiments behind docs/results.md: `python recipes/study.py ingredients` or `exploiters`."""

import statistics
import sys
import tempfile
from typing import Any, NamedTuple

from railgym import agents, arena
from railgym.train import train

SEED = 2026  # of the games that score an agent; no training uses it
TRAINING_SEEDS = (1, 2, 3)
_SHARED: dict[str, dict[str, Any]] = {
    "The whole recipe": {},
    "No symmetry encoder": {"symmetry": False},
    "λ = 0.95": {"gae_lambda": 0.95},
    "No margin in the reward": {"win": 1, "margin": 0},
    "Against `greedy`, not itself": {"opponents": ["greedy"]},
    "With a pool of past selves": {"pool_size": 4, "evaluations": 4},
}
INGREDIENTS = {
    ("dice-2p", "optimal"): _SHARED | {"No retries": {"retries": 0}, "A tenth of the entropy": {"entropy": 0.03}},
    ("switcher-2p", "greedy"): _SHARED | {"No cost for a turn": {"turn_cost": 0}},
}


class Trial(NamedTuple):
    million_steps: float
    score: float
    low: float
    high: float
    turns: float


def trial(name: str, minutes: float, settings: dict[str, Any], rival: str, seed: int = 0) -> Trial:
    task, solved = agents.tasks()[name], rival == "optimal"
    with tempfile.TemporaryDirectory() as out:
        # An evaluator that is always content keeps the last checkpoint.
        progress = train(task=name, minutes=minutes, seed=seed, out=out, settings=settings, evaluator=lambda agent: 0)
        results = arena.evaluate(task.game, [out, rival], 2000 if solved else 20_000, seed=SEED, regret=solved)
    own = results["agents"][0]
    found = own["regret"]["score"] if solved else own | {"mean": own["score"]}
    return Trial(progress["steps"] / 1e6, found["mean"], found["low"], found["high"], results["mean_turns"])


def ingredients() -> None:
    for (name, rival), changes in INGREDIENTS.items():
        for title, change in changes.items():
            trials = [trial(name, 0.5, change, rival, seed) for seed in TRAINING_SEEDS]
            middle, scores = Trial(*map(statistics.median, zip(*trials))), [found.score for found in trials]
            score = f"{middle.score:.3f} ({min(scores):.3f} to {max(scores):.3f})"
            print(f"| `{name}` | {title} | {middle.million_steps:.1f} | {score} | {middle.turns:.0f} |", flush=True)


def exploiters() -> None:
    against = {"opponents": ["pretrained-v1"], "retries": 0, "turn_cost": 0}
    for name, task in agents.tasks().items():
        if task.options["num_players"] == 2:
            found = trial(name, 3, against, "pretrained-v1")
            score = f"{found.score:.3f} ({found.low:.3f} to {found.high:.3f})"
            print(f"| `{name}` | {found.million_steps:.1f} | {score} |", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (ingredients, exploiters)}
    if len(sys.argv) != 2 or sys.argv[1] not in studies:
        sys.exit(__doc__)
    studies[sys.argv[1]]()
