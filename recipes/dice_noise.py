"""Why the model-free learners trail greedy in Wagon Dice: python recipes/dice_noise.py

`dqn` trains on dice-small-2p as usual, and then with help from the solved game, with more updates, and with more steps.
Its exploitability, with one seed, where that of `greedy` is 0.030:

    The target of a move                Usual updates   Four times as many
    Its own estimate, after one throw   0.035           0.049
    The exact value, after one throw    0.040           0.043
    The exact value, over all throws    0.028           0.006

The network needs more updates to tell near moves apart, but with one throw for each move they only fit the luck.
More throws do help: with 2 million steps, `dqn` reaches 0.017.
"""

import tempfile

import numpy as np

from railgym import agents, arena
from railgym.train import train
from railgym.training.algorithms.dqn import DQN

RUNG, SEED = "dice-small-2p", 101
EQUILIBRIUM = agents.load("equilibrium")


def as_results(movers, values):
    """A step that ends every game with these values for the movers, so that they become the targets."""
    rewards = np.where(movers[:, None] == np.arange(2), values[:, None], -values[:, None])
    return rewards.astype(np.float32), np.ones(len(movers), bool), np.zeros(len(movers), bool)


class OneThrow(DQN):
    """The target is the exact value of the position that the dice led to. Only their luck is left in it."""

    def step(self, actions):
        movers = self.env.observe()[2]
        rewards, terminated, _ = super().step(actions)
        following = EQUILIBRIUM.action_values(self.env.batch).max(axis=1)
        following = np.where(self.env.observe()[2] == movers, following, -following)
        return as_results(movers, np.where(terminated, rewards[np.arange(len(movers)), movers], following))


class NoLuck(DQN):
    """The target is the exact value of the move, over all throws."""

    def step(self, actions):
        movers, q_values = self.env.observe()[2], EQUILIBRIUM.action_values(self.env.batch)
        super().step(actions)
        return as_results(movers, q_values[np.arange(len(movers)), actions])


def trial(algorithm, steps, changes):
    settings = {"muon": 5.0, "evaluations": 0} | changes  # a class gets none of the rung's tuned settings
    with tempfile.TemporaryDirectory() as out:
        train(task=RUNG, algorithm=algorithm, steps=steps, seed=SEED, settings=settings, out=out)
        figure = arena.exploitability("wagon_dice", out)["exploitability"]["mean"]
    print(f"{algorithm.__name__}, {steps:,} steps, {changes}: {figure:.4f}", flush=True)


if __name__ == "__main__":
    for algorithm in (DQN, OneThrow, NoLuck):
        trial(algorithm, 500_000, {})
        trial(algorithm, 500_000, {"gradient_steps": 16, "batch_size": 256})
    trial(DQN, 2_000_000, {})
