"""Self-play for Stable-Baselines3's own algorithms. Importing this module imports torch."""

from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from railgym.agents.sb3 import from_sb3
from railgym.training.sb3.learner import LearnersModel
from railgym.utils import check_int


class SelfPlayCallback(BaseCallback):
    """Makes an SB3 model its own opponent: `model.learn(500_000, callback=SelfPlayCallback())`.

    A frozen copy of the model replaces the environment's opponents when `learn` begins, and the last copy stays there
    when it ends. A copy plays only legal actions. It samples from its policy, but a copy of DQN plays its best action.

    Args:
        pool_size: How many past selves also play. They are a random sample of all the earlier copies. Each game draws
            its opponents evenly from them and the newest copy. The pool is kept from one `learn` to the next.
        every: A new copy is made before a rollout, once the model has taken this many steps since the last copy.
    """

    def __init__(self, pool_size: int = 0, every: int = 2048) -> None:
        super().__init__()
        self.pool_size, self.every = check_int("pool_size", pool_size, 0, 1000), check_int("every", every, 1, 2**62)
        self._pool: list[Any] = []
        self._copies = 0

    def _on_training_start(self) -> None:
        if isinstance(self.model, LearnersModel):
            raise ValueError("train() plays against itself without SelfPlayCallback; for a pool, set pool_size")
        if not self.training_env.has_attr("set_opponents"):
            raise ValueError(
                "SelfPlayCallback needs an environment with opponents: one from railgym's make_vec or make_single, "
                'or an id such as "railgym/WagonDice-v0"'
            )
        self._generator = np.random.default_rng([self.model.seed or 0, self._copies])
        self._renew_opponents()

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps >= self._next_copy_at:
            self._renew_opponents()

    def _on_step(self) -> bool:
        return True

    def _renew_opponents(self) -> None:
        newest: Any = from_sb3(self.model)
        newest.temperature = 0.0 if newest.outputs_are_q_values else 1.0
        self.training_env.env_method("set_opponents", [newest, *self._pool])
        self._next_copy_at: int = self.model.num_timesteps + self.every
        self._copies += 1
        if len(self._pool) < self.pool_size:
            self._pool.append(newest)
        elif (place := self._generator.integers(self._copies)) < self.pool_size:  # reservoir sampling
            self._pool[place] = newest
