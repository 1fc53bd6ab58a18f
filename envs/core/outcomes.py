"""All that chance can make of one action in each of many games."""

from dataclasses import dataclass

import numpy as np

from railgym.envs.core.game import Game, Position
from railgym.envs.core.positions import Positions, as_raw, check_positions
from railgym.envs.core.state import FINISHED, TRUNCATED
from railgym.utils.arrays import Array, record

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
            raise ValueError(
                f"these actions have more than the limit of {MAX_OUTCOMES:,} outcomes; "
                "ask about fewer games at a time, with a smaller batch or with active="
            )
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
