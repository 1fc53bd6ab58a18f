"""What each ingredient of PPO's self-play is worth: python recipes/ingredients.py

Each score is the median of three runs of 30 seconds with one change.

    Change                         dice-2p against optimal   switcher-2p against greedy
    The whole recipe               0.469                     0.773
    No symmetry encoder            0.396                     0.663
    λ = 0.95                       0.444                     0.793
    No margin in the reward        0.382                     0.769
    Against greedy, not itself     0.463                     0.853
    With a pool of past selves     0.462                     0.773
    No retries                     0.456
    A tenth of the entropy         0.457
    No cost for a turn                                       0.830

Three changes score better in Switcher and are still left out. Training against `greedy` fits the very opponent that
gives the score. With no cost for a turn, or with λ = 0.95, agents stall.
"""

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
    "Against greedy, not itself": {"opponents": ["greedy"]},
    "With a pool of past selves": {"pool_size": 4, "evaluations": 4},
}
# The study of Wagon Dice starts from these settings, which do without Muon, and not from the task's.
DICE = {"win": 0.7, "final_entropy": 0, "learning_rate": 3e-3, "muon": 0, "vf_coef": 0.5, "n_steps": 16, "epochs": 2}
DICE["retries"] = 4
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the training and the games")
    ingredients(parser.parse_args().scale)
