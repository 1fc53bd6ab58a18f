"""Show what limits the learner `value` on the ladder's top rung: python recipes/top_rung.py

The learner's policy is taught the exact action values, in place of those that it plans. What can still be exploited is
then due to the fit of its small network alone. This takes about three minutes and 4 GB.

The exact policy can be exploited by 0.010, the network that learns it by 0.060, and with three times the updates by
0.053. Moves are often nearly tied, and a small error there decides which rival wins.
"""

import tempfile
from typing import Any

import numpy as np

from railgym import agents
from railgym.train import train
from railgym.training.algorithms.value import ValueLearner, ValueSettings

RUNG, SEED = "switcher-small-3p", 101
rung, defaults = agents.tasks("ladder-v1")[RUNG], ValueSettings()
game = agents.tabular_game(rung.game, **rung.options)
exact = game.equilibrium(defaults.temperature)
teacher = game.agent(exact)


class ExactlyTaught(ValueLearner):
    def learn_values(self, learning_rate: float) -> None:
        """It needs no value network."""

    def _teach(self, batch: Any) -> np.ndarray:
        """The logarithms of a softmax are its values, but for a factor and a constant."""
        return defaults.temperature * teacher.action_values(batch)


print(f"The exact policy at the temperature {defaults.temperature}: {game.exploitability(exact):.4f}", flush=True)
exact_values = game.action_values(exact)
is_legal = np.isfinite(exact_values)
gaps = np.where(is_legal, exact_values.max(axis=1, keepdims=True) - exact_values, 0) * 2 / 3  # as shares of the win
for updates in (3, 9):
    with tempfile.TemporaryDirectory() as out:
        settings = defaults.to_dict() | {"policy_updates": updates, "evaluations": 0}
        train(task=RUNG, algorithm=ExactlyTaught, seed=SEED, settings=settings, out=out)
        policy = game.policy_of(out)
    regret = game.reach(policy) @ (policy * gaps).sum(axis=1) / 3
    print(f"A network that learns it with policy_updates={updates}: {game.exploitability(policy):.4f}")
    print(f"  of which the exact values foresee {regret:.4f}", flush=True)
