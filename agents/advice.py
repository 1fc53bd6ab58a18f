"""The best values for a position that come without a long wait. Hints and reviews use them."""

import contextlib
from typing import NamedTuple

import numpy as np

from railgym.agents.base import NotSolved
from railgym.agents.planning.optimal import Optimal, awaits_costly_solve
from railgym.agents.planning.search import Search
from railgym.agents.pretrained import find_planner
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.envs.core.state import win_reward
from railgym.envs.core.tiles import TileGame
from railgym.utils.arrays import Array

ENDGAME_TILES = 10  # with more left, exact values are not worth the wait unless the whole game is solved


class Advice(NamedTuple):
    source: str  # the agent that gave the values
    values: dict[int, float]  # the mover's expected "win" reward after each legal action
    seat_values: Array | None  # that of every seat before the move; only the planner has these

    def best_action(self) -> int:
        return max(self.values, key=self.values.__getitem__)


def advise(game: Game, state: Array) -> Advice:
    """`state` is a one-element array with a live game."""
    source, q_values, seat_values = _values(Decisions(game, state, np.zeros(1, np.uint64)))
    q_values = q_values[0].clip(win_reward(game.num_players, 0, 1), 1)
    return Advice(source, {action: float(q_values[action]) for action in game.legal_actions(state)}, seat_values)


def _values(decisions: Decisions) -> tuple[str, Array, Array | None]:
    with contextlib.suppress(NotSolved):
        if _is_worth_solving(decisions.game, decisions.states):
            return "optimal", Optimal().q_values(decisions), None
    if planner := find_planner(decisions.game):
        q_values, seat_values = planner.plan(decisions)
        return "planner", q_values, seat_values[0]
    return "search", Search().q_values(decisions), None


def _is_worth_solving(game: Game, state: Array) -> bool:
    """It may also raise NotSolved."""
    if isinstance(game, TileGame) and game.tiles_left(state[0]) <= ENDGAME_TILES:
        return True
    Optimal().check_rules(game)
    return not awaits_costly_solve(game)
