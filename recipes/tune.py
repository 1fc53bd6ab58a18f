"""Tune our four learners for the ladder, with the same effort for each: python recipes/tune.py [ALGORITHM ...]

The rungs fall into three kinds. On one rung of each kind, each learner tries five settings, of which the first is its
default. It prints their exploitability. The best of each five is in agents/tasks/ladder-v1.toml. For `value` that is
the best but for its default, which takes almost twice as long.
"""

import sys
from pathlib import Path

from railgym import agents, arena
from railgym.train import train
from railgym.training.algorithms import built_in_learners

SEED = 101  # the published runs have the seeds 1 to 5
MUON = {"muon": 5.0, "encoder": "symmetric-v1"}
PPO = MUON | {"n_steps": 4, "entropy": 0.3, "final_entropy": 0.1, "gae_lambda": 0.5}
DQN = MUON | {"temperature": 0.03}
VALUE = {"value_updates": 1}

CANDIDATES = {
    "dice-small-3p": {
        "ppo": [{"entropy": 0.3, "retries": 2}, PPO, PPO | {"retries": 2, "gae_lambda": 0.0}, PPO | {"margin": 0.1}],
        "dqn": [{"retries": 2}, MUON, MUON | {"retries": 2}, MUON | {"margin": 0.1}],
        "klent": [
            {"entropy": 0.01},
            {"temperature": 0.0, "td_lambda": 0.3},
            {"temperature": 0.0, "td_lambda": 0.0, "retries": 2},
            {"temperature": 0.0, "td_lambda": 0.0, "retries": 2, "entropy": 0.01, "kl": 0.02},
        ],
        "value": [VALUE, VALUE | {"reuse": 1}, VALUE | {"reuse": 1, "policy_updates": 2}, VALUE | {"muon": 4.0}],
    },
    "switcher-small-2p": {
        "ppo": [{"entropy": 0.3}, PPO, PPO | {"final_entropy": 0.3}, PPO | {"gae_lambda": 0.1, "entropy": 0.6}],
        "dqn": [MUON, DQN, MUON | {"exploration_final_eps": 0.3}, MUON | {"batch_size": 512}],
        "klent": [
            {"temperature": 0.0},
            {"temperature": 0.0, "exploration": 0.3},
            {"temperature": 0.0, "td_lambda": 0.4},
            {"entropy": 0.01, "kl": 0.03},
        ],
        "value": [VALUE, VALUE | {"reuse": 1}, VALUE | {"exploration": 0.4}, VALUE | {"muon": 4.0}],
    },
    "wishes-small-3p": {
        "ppo": [
            {"temperature": 1.0, "entropy": 0.3, "final_entropy": 0.1},
            PPO | {"temperature": 1.0},
            PPO | {"temperature": 1.0, "final_entropy": 0.3},
            PPO | {"temperature": 1.0, "gae_lambda": 0.9},
        ],
        "dqn": [{"temperature": 0.05}, DQN, DQN | {"temperature": 0.06}, DQN | {"exploration_final_eps": 0.3}],
        "klent": [{"entropy": 0.06}, {"exploration": 0.3}, {"td_lambda": 0.95}, {"batch_size": 512, "kl": 0.3}],
        "value": [VALUE, VALUE | {"temperature": 0.015}, VALUE | {"temperature": 0.06}, VALUE | {"exploration": 0.4}],
    },
}

if __name__ == "__main__":
    for name, by_algorithm in CANDIDATES.items():
        rung = agents.tasks("ladder-v1")[name]
        for algorithm in sys.argv[1:] or by_algorithm:
            for number, settings in enumerate([{}, *by_algorithm[algorithm]]):
                out = Path("runs/tuning", algorithm, name, str(number))
                given = built_in_learners()[algorithm].settings_class().to_dict() | settings | {"evaluations": 0}
                progress = train(task=name, algorithm=algorithm, seed=SEED, settings=given, out=out, resume=True)
                figure = arena.exploitability(rung.game, out, endgame=10**6)["exploitability"]["mean"]
                print(f"{name} {algorithm} {figure:.4f} ({progress['seconds']:.0f} s) {settings}", flush=True)
