"""The experiments behind docs/results.md. Each prints the rows of its table."""

import argparse
import math
import statistics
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
# The study of Wagon Dice starts from these settings, which do without Muon, and not from the task's.
DICE = {"win": 0.7, "final_entropy": 0, "learning_rate": 3e-3, "muon": 0, "vf_coef": 0.5, "n_steps": 16, "epochs": 2}
DICE["retries"] = 4
INGREDIENTS = {
    ("dice-2p", "optimal"): _SHARED | {"No retries": {"retries": 0}, "A tenth of the entropy": {"entropy": 0.03}},
    ("switcher-2p", "greedy"): _SHARED | {"No cost for a turn": {"turn_cost": 0}},
}
EXPLOITERS = (  # the task, the network, and the exploiter's steps
    *(
        (task, f"pretrained-v{version}", 2_000_000)
        for task in ("wishes-3p", "wishes-4p", "switcher-3p")
        for version in (2, 1)
    ),
    ("switcher-2p", "pretrained-v1", 7_700_000),
    ("switcher-2p", "pretrained-v0", 7_700_000),
)


class Trial(NamedTuple):
    million_steps: float
    score: float
    low: float
    high: float
    turns: float


def trial(name: str, settings: dict[str, Any], rival: str, games: int, **run: Any) -> Trial:
    with tempfile.TemporaryDirectory() as out:
        # An evaluator that is always content keeps the last checkpoint.
        progress = train(task=name, out=out, settings=settings, evaluator=lambda agent: 0, **run)
        results = arena.evaluate(agents.tasks()[name].game, [out, rival], games, seed=SEED, regret=rival == "optimal")
    agent = results["agents"][0]
    found = agent["regret"]["score"] if rival == "optimal" else agent | {"mean": agent["score"]}
    return Trial(progress["steps"] / 1e6, found["mean"], found["low"], found["high"], results["mean_turns"])


def ingredients(scale: float) -> None:
    for (name, rival), changes in INGREDIENTS.items():
        games = math.ceil(scale * (2000 if rival == "optimal" else 20_000))
        for title, change in changes.items():
            settings = DICE | change if name == "dice-2p" else change
            trials = [trial(name, settings, rival, games, minutes=0.5 * scale, seed=seed) for seed in TRAINING_SEEDS]
            middle, scores = Trial(*map(statistics.median, zip(*trials))), [found.score for found in trials]
            score = f"{middle.score:.3f} ({min(scores):.3f} to {max(scores):.3f})"
            print(f"| `{name}` | {title} | {middle.million_steps:.1f} | {score} | {middle.turns:.0f} |", flush=True)


def exploiters(scale: float) -> None:
    for name, network, steps in EXPLOITERS:
        against = {"opponents": [network], "retries": 0, "turn_cost": 0}
        found = trial(name, against, network, math.ceil(scale * 20_000), steps=math.ceil(scale * steps))
        score = f"{found.score:.3f} ({found.low:.3f} to {found.high:.3f})"
        print(f"| `{name}` | `{network}` | {found.million_steps:.1f} | {score} |", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (ingredients, exploiters)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the training and the games")
    flags = parser.parse_args()
    studies[flags.study](flags.scale)
