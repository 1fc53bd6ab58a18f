"""Positions as an array, and all that chance can make of an action in each.

The kernels trust every state. So a `Positions` is only ever filled from games, or from checked position dicts.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from railgym.envs.core.game import FINISHED, TRUNCATED, Array, Game, Position, record
from railgym.utils import brief, error_context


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
        is_numbers = not isinstance(index, tuple) and np.asarray(index).dtype.kind == "i"
        places = np.atleast_1d(index if is_numbers else np.arange(len(self))[index])
        if places.ndim != 1:
            raise ValueError(f"positions have one dimension, but this index has the shape {places.shape}")
        return places


def check_positions(game: Game, positions: Any) -> Array:
    """The states of a `Positions`, or of a list of these and of position dicts."""
    if isinstance(positions, Positions):
        other = positions._game
        if type(other) is not type(game) or other.options != game.options:
            raise ValueError(f"these positions belong to other rules or tiles: to {other}, not to {game}")
        return positions._states
    if not isinstance(positions, list | tuple):
        raise ValueError(f"positions must be Positions or a list of position dicts, not {brief(positions)}")
    parts = [game.initial_state[:0]]
    for number, item in enumerate(positions):
        with error_context(f"positions[{number}]"):
            parts.append(check_positions(game, item) if isinstance(item, Positions) else game.state_at(item))
    return np.concatenate([as_raw(part) for part in parts]).view(game.initial_state.dtype)


def as_raw(states: Array) -> Array:
    """A view of states as blocks of bytes, which NumPy copies whole and not field by field."""
    return states.view(f"V{states.itemsize}")


MAX_OUTCOMES = 2_000_000  # of one call; they take about 450 MB in Wagon Dice
MAX_OUTCOMES_OF_ACTION = 8192
MAX_CHANCE_EVENTS = 64  # in a row, within one step

_OUTCOME = record(row=np.int64, probability=np.float64)
_CHANCE_EVENT = record(outcomes=np.int64, tried=np.int64, probability=np.float64)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Each field has one entry for each outcome. The outcomes of a game are together, and the games are in order.

    Attributes:
        rows: The game that each outcome belongs to.
        probabilities: Those of one game add up to 1.
        positions: The positions after the action, as `Positions`.
        rewards: By outcome and seat.
        terminated: Whether the rules end the game there.
        truncated: Whether `max_turns` ends it there.
    """

    rows: Array  # the game that the outcome belongs to
    probabilities: Array  # they add up to 1 for each game
    positions: Positions
    rewards: Array  # (outcomes, players)
    terminated: Array
    truncated: Array

    def __len__(self) -> int:
        return len(self.rows)


def find_outcomes(game: Game, states: Array, actions: Array, active: Array) -> Outcomes:
    """The distinct outcomes of the active live games, whose int64 `actions` must be legal."""
    stack, events = np.empty(MAX_CHANCE_EVENTS, states.dtype), np.empty(MAX_CHANCE_EVENTS, _CHANCE_EVENT)
    state_parts, outcome_parts = [], []
    row = total = 0
    while row < len(states):
        reached = np.empty(MAX_OUTCOMES_OF_ACTION + 1, states.dtype)  # the last is room to work in
        outcomes = np.empty(len(reached), _OUTCOME)
        words = reached.view(np.uint32).reshape(len(reached), -1)
        table = np.full(4 * MAX_OUTCOMES_OF_ACTION, -1, np.int32)
        arrays = (stack, events, reached, words, table, outcomes)
        stopped_at, count = game.engine.expand_games(game.params, states, actions, active, row, *arrays)
        if stopped_at == row:
            limits = f"{MAX_OUTCOMES_OF_ACTION:,} outcomes, or more than {MAX_CHANCE_EVENTS} chance events in a row"
            raise ValueError(f"game {row}: action {actions[row]} has more than {limits}")
        row, total = stopped_at, total + count
        if total > MAX_OUTCOMES:
            raise ValueError(f"there are more than {MAX_OUTCOMES:,} outcomes; ask about fewer games at a time")
        state_parts.append(as_raw(reached[:count]))
        outcome_parts.append(outcomes[:count])
    after: Array = np.concatenate(state_parts).view(states.dtype)
    found: Array = np.concatenate(outcome_parts)
    rewards = np.zeros((total, game.num_players), np.float32)
    game.engine.write_rewards(game.params, after, rewards)
    return Outcomes(
        rows=found["row"].copy(),
        probabilities=found["probability"].clip(max=1),
        positions=Positions(game, after),
        rewards=rewards,
        terminated=after["status"] == FINISHED,
        truncated=after["status"] == TRUNCATED,
    )


def list_outcomes(game: Game, state: Array, action: int) -> list[tuple[float, Position]]:
    """Those of one legal action in a one-element array of states, as probabilities and position dicts."""
    found = find_outcomes(game, state, np.array([action]), np.ones(1, np.bool_))
    return list(zip(found.probabilities.tolist(), map(game.position, check_positions(game, found.positions))))
