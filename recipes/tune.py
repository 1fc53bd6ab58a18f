"""Tune our six learners for the ladder, with the same effort for each: python recipes/tune.py [RUNG or ALGORITHM ...]

The rungs fall into three kinds. On one rung of each kind, a learner trains with its starting settings, and then tries
seven changes in turn. It keeps a change if its exploitability falls. agents/tasks/ladder-v1.toml has the results.
"""

import sys
import tempfile

from railgym import agents, arena
from railgym.train import train
from railgym.training.algorithms import built_in_learners

SEED = 101  # the published runs have the seeds 1 to 5
MUON = {"muon": 5.0, "encoder": "symmetric-v1"}
PPO = MUON | {"n_steps": 4, "entropy": 0.3}

# By rung and learner: the starting settings, and then the changes.
TRIALS = {
    "switcher-small-2p": {
        "ppo": [
            PPO | {"final_entropy": 0.3, "gae_lambda": 0.5},
            {"entropy": 0.6},
            {"gae_lambda": 0.2},
            {"final_entropy": 0.6},
            {"epochs": 2},
            {"learning_rate": 0.001},
            {"vf_coef": 2.0},
            {"margin": 0.03},
        ],
        "dqn": [
            MUON,
            {"exploration_final_eps": 0.3},
            {"exploration_initial_eps": 0.8},
            {"learning_rate": 0.001},
            {"tau": 1.0},
            {"buffer_size": 300_000},
            {"gradient_steps": 8, "batch_size": 512},
            {"margin": 0.03},
        ],
        "klent": [
            {"temperature": 0.0, "td_lambda": 0.4},
            {"exploration": 0.3},
            {"first_entropy": 0.5},
            {"entropy": 0.1},
            {"epochs": 2},
            {"n_steps": 4},
            {"learning_rate": 0.001},
            {"margin": 0.03},
        ],
    },
    "wishes-small-3p": {
        "ppo": [
            PPO | {"final_entropy": 0.1, "gae_lambda": 0.5, "temperature": 1.0},
            {"entropy": 0.6},
            {"gae_lambda": 0.2},
            {"final_entropy": 0.2},
            {"epochs": 2},
            {"learning_rate": 0.001},
            {"vf_coef": 2.0},
            {"margin": 0.03},
        ],
        "dqn": [
            MUON | {"temperature": 0.06},
            {"exploration_final_eps": 0.3},
            {"temperature": 0.04},
            {"learning_rate": 0.001},
            {"tau": 1.0},
            {"buffer_size": 300_000},
            {"gradient_steps": 8, "batch_size": 512},
            {"margin": 0.03},
        ],
        "klent": [
            {},
            {"exploration": 0.3},
            {"td_lambda": 0.4},
            {"entropy": 0.05},
            {"epochs": 2},
            {"n_steps": 4},
            {"learning_rate": 0.001},
            {"margin": 0.03},
        ],
    },
}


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
