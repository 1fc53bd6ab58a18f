"""The `tiles` attribute that all views share."""

import copy
from typing import Any

from railgym.envs.core.game import Game


class ShowsTiles:
    game: Game

    @property
    def tiles(self) -> list[dict[str, Any]]:
        """A copy of the game's tiles, in the order of their numbers. Each has the fields of a tile file."""
        return copy.deepcopy(list(self.game.tiles))
