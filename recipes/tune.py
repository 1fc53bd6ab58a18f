"""Tune our six learners for the ladder, with the same effort for each: python recipes/tune.py [RUNG or ALGORITHM ...]

The rungs fall into three kinds. On one rung of each kind, a learner trains with its starting settings, and then tries
the seven changes of trials.toml in turn. It keeps a change if its exploitability falls.
The starting settings were the best of five earlier trials. One seed is noisy, so some of the kept changes are luck.
agents/tasks/ladder-v1.toml has the results.
"""

import sys
import tempfile
import tomllib
from pathlib import Path

from railgym import agents, arena
from railgym.train import train
from railgym.training.algorithms import built_in_learners

SEED = 101  # the published runs have the seeds 1 to 5
TRIALS = tomllib.loads(Path(__file__).with_name("trials.toml").read_text())


def trial(name, algorithm, changes):
    """The exploitability of one run, and its seconds. The rung's tuned settings play no part."""
    settings = built_in_learners()[algorithm].settings_class().to_dict() | changes | {"evaluations": 0}
    with tempfile.TemporaryDirectory() as out:
        progress = train(task=name, algorithm=algorithm, seed=SEED, settings=settings, out=out)
        measured = arena.exploitability(agents.tasks("ladder-v1")[name].game, out)
    return measured["exploitability"]["mean"], progress["seconds"]


def tune(name, algorithm):
    kept, lowest = {}, 1.0
    for change in TRIALS[name][algorithm]:
        figure, seconds = trial(name, algorithm, kept | change)
        print(f"{name} {algorithm} {figure:.4f} ({seconds:.0f} s) {change}", flush=True)
        if figure < lowest:
            kept, lowest = kept | change, figure
    print(f"{name} {algorithm} keeps {kept}", flush=True)


if __name__ == "__main__":
    rungs = [name for name in TRIALS if name in sys.argv] or TRIALS
    algorithms = [name for name in built_in_learners() if name in sys.argv] or built_in_learners()
    for name in rungs:
        for algorithm in algorithms:
            tune(name, algorithm)
