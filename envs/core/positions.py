"""Positions that users can hold, pick from and join, but not look into.

The kernels trust every state. So a `Positions` is only ever filled from games, or from checked position dicts.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from railgym.envs.core.game import Game
from railgym.utils.arrays import Array
from railgym.utils.validation import brief, error_context


class Positions:
    """A row of positions under one rule set, as `get_positions` and `outcomes` of a batch give them.

    `positions[index]` takes a slice, an array of numbers or a bool mask, and gives a copy. One number gives a
    `Positions` of length 1. `positions[index] = others` replaces as many positions as `others` holds.

    It has a `len`, and it can be pickled. To see a position, put it into a batch.
    """

    def __init__(self, game: Game, states: Array) -> None:
        if not isinstance(game, Game) or getattr(states, "dtype", None) != game.initial_state.dtype:
            raise ValueError("Positions come from get_positions() or outcomes() of a batch")
        self._game, self._states = game, states

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy owns its states, also if they arrived in a read-only buffer."""
        self._game, self._states = state["_game"], state["_states"].copy()
        if self._states.dtype != self._game.initial_state.dtype:
            raise ValueError("these positions were pickled by another version of railgym")

    def __len__(self) -> int:
        return len(self._states)

    def __repr__(self) -> str:
        return f"<{len(self):,} positions of {self._game}>"

    def __getitem__(self, index: Any) -> "Positions":
        return Positions(self._game, self._states.take(self._places(index)))

    def __setitem__(self, index: Any, positions: Any) -> None:
        places, states = self._places(index), check_positions(self._game, positions)
        if len(states) != len(places):
            raise ValueError(f"{len(states):,} positions were given for {len(places):,} places")
        as_raw(self._states)[places] = as_raw(states)

    @staticmethod
    def concatenate(parts: Iterable["Positions"]) -> "Positions":
        """Join positions of one rule set.

        Args:
            parts: One or more `Positions`, in the order that the result will have.
        """
        parts = list(parts)
        if not parts or not all(isinstance(part, Positions) for part in parts):
            raise ValueError(f"concatenate takes a list of one or more Positions, not {brief(parts)}")
        return Positions(parts[0]._game, check_positions(parts[0]._game, parts))

    def _places(self, index: Any) -> Array:
        """The numbers that an index picks. The cost of an array of numbers does not grow with `len(self)`."""
        if isinstance(index, slice):
            return np.arange(*index.indices(len(self)))
        if isinstance(index, int | np.integer | list) and np.asarray(index).dtype.kind == "i":
            index = np.atleast_1d(index)
        is_numbers = isinstance(index, np.ndarray) and index.dtype.kind == "i"
        places = np.atleast_1d(index if is_numbers else np.arange(len(self))[index])
        if places.ndim != 1:
            raise ValueError(f"positions have one dimension, but this index has the shape {places.shape}")
        return places


def check_positions(game: Game, positions: Any) -> Array:
    """The states of a `Positions`, or of a list of these and of position dicts."""
    if isinstance(positions, Positions):
        _check_same_rules(game, positions._game)
        return positions._states
    if not isinstance(positions, list | tuple):
        raise ValueError(f"positions must be Positions or a list of position dicts, not {brief(positions)}")
    parts = [game.initial_state[:0]]
    for number, item in enumerate(positions):
        with error_context(f"positions[{number}]"):
            if not isinstance(item, Positions | Mapping):
                raise ValueError(f"a position must be a dict or Positions, not {brief(item)}")
            parts.append(check_positions(game, item) if isinstance(item, Positions) else game.state_at(item))
    return np.concatenate([as_raw(part) for part in parts]).view(game.initial_state.dtype)


def as_raw(states: Array) -> Array:
    """A view of states as blocks of bytes, which NumPy copies whole and not field by field."""
    return states.view(f"V{states.itemsize}")


def _check_same_rules(game: Game, other: Game) -> None:
    if type(other) is type(game) and other.options == game.options:
        return
    message = f"these positions belong to other rules: to {other}, not to {game}"
    if str(other) == str(game):
        message += "; the tiles differ"
    raise ValueError(message)
