"""The spaces of the PettingZoo environments."""

from typing import Any

import gymnasium
import numpy as np

from railgym.envs.core.game import Game


def masked_observations(game: Game, num_actions: int) -> gymnasium.spaces.Dict:
    mask = gymnasium.spaces.Box(0, 1, (num_actions,), np.int8)
    return gymnasium.spaces.Dict({"observation": game.observation_box(), "action_mask": mask})


class Actions(gymnasium.spaces.Discrete):
    """A `Discrete` whose masked `sample` draws the same numbers, but costs no more than a step."""

    _np_random: Any
    _late_seed: int | None = None

    def seed_later(self, seed: int) -> None:
        """Like `seed`, but free unless a sample is drawn."""
        self._np_random, self._late_seed = None, seed

    @property
    def np_random(self) -> np.random.Generator:
        if self._np_random is None:
            self.seed(self._late_seed)
        return self._np_random

    def sample(self, mask: Any = None, *more: Any, **named: Any) -> Any:
        if not (more or named) and type(mask) is np.ndarray and mask.dtype == np.int8 and mask.ndim == 1:
            legal = mask.nonzero()[0]
            if len(mask) == self.n and 0 < len(legal) == mask.tobytes().count(1):
                return legal[self.np_random.integers(len(legal))]
        return super().sample(mask, *more, **named)
