"""Choo Choo for a best response."""

import numpy as np

from railgym.agents.choo_choo.planning import PATIENCE
from railgym.agents.responses.steps import StepModel
from railgym.envs.choo_choo.game import ChooChoo
from railgym.envs.core.state import NONE
from railgym.utils.arrays import Array


class ChooChooSteps(StepModel):
    def __init__(self, game: ChooChoo) -> None:
        super().__init__(game)
        mode, limit = game.options["mode"], game.options["idle_limit"]
        self.has_cycles = mode != "wishes"
        self.surely_ends = mode != "switcher" or limit is not None
        # The count of empty trips has no end, but past this number it changes neither the rules nor our agents' play.
        self._most_idle = (limit or PATIENCE) if mode == "switcher" else 0

    def tidy(self, states: Array) -> Array:
        super().tidy(states)
        for field in ("rolled", "visited", "delivered", "delivered_to"):
            states[field] = NONE
        states["idle"] = np.minimum(states["idle"], self._most_idle)
        return states["idle"].astype(np.int64)
