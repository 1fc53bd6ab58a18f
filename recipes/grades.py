"""Measures the limits of a review's grades, from the true losses of our own agents: `python recipes/grades.py`.

Each agent plays itself on both solved tasks. A loss is the chance to win that a move gives away.

- best: smaller losses are within the precision of the values.
- good: nine in ten of the losses of `pretrained-v1` are smaller.
- inaccuracy and mistake: three in four, and nine in ten, of the losses of `greedy` are smaller.
"""

import numpy as np

from railgym import agents, envs
from railgym.arena.replay.record import GRADES

GAMES, SEED = 500, 2026


def losses(name: str, task_name: str) -> np.ndarray:
    """Of the moves that are not the best."""
    task, agent, optimal = agents.tasks()[task_name], agents.load(name, seed=SEED), agents.load("optimal")
    batch = envs.make_batch(task.game, GAMES, seed=SEED, autoreset=False, end_when_decided=True, **task.options)
    found, ended = [], np.zeros(GAMES, bool)
    while not ended.all():
        values, actions = optimal.action_values(batch)[~ended], agent.choose(batch)
        found.append((values.max(axis=1) - values[np.arange(len(values)), actions[~ended]]) / 2)
        _, terminated, truncated = batch.step(actions)
        ended = terminated | truncated
    everything = np.concatenate(found)
    return everything[everything > GRADES["best"]]


if __name__ == "__main__":
    by_agent = {
        name: np.concatenate([losses(name, task) for task in ("dice-2p", "wishes-2p")])
        for name in ("pretrained-v1", "greedy-v0")
    }
    for name, found in by_agent.items():
        half, three_quarters, most = np.quantile(found, [0.5, 0.75, 0.9])
        print(f"{name}: of {len(found):,} losses, 50% are below {half:.4f}, 75% {three_quarters:.4f}, 90% {most:.4f}")
