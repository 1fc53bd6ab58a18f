"""The best estimates of the chances to win in a position that come without a long wait. Hints and reviews use them."""

import contextlib
from typing import NamedTuple

import numpy as np

from railgym.agents.base import NotSolved, Optimal, Search, awaits_costly_solve
from railgym.agents.pretrained import find_planner
from railgym.envs.core.game import Array, Decisions, Game, win_share

ENDGAME_TILES = 10  # with more left, exact values are not worth the wait unless the whole game is solved


class Advice(NamedTuple):
    source: str  # the agent that gave the chances
    chances: dict[int, float]  # the mover's chance to win after each legal action, the best first
    best: int
    seat_chances: Array | None  # that of every seat before the move; only the planner has these

    def loss(self, action: int) -> float:
        return self.chances[self.best] - self.chances[action]


def advise(game: Game, state: Array) -> Advice:
    """`state` is a one-element array with a live game."""
    source, q_values, seat_values = _values(Decisions(game, state, np.zeros(1, np.uint64)))
    shares = win_share(q_values[0], game.num_players)
    ranked = sorted(game.legal_actions(state), key=lambda action: -shares[action])
    seat_chances = None if seat_values is None else win_share(seat_values, game.num_players)
    return Advice(source, {action: float(shares[action]) for action in ranked}, ranked[0], seat_chances)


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
    if game.tiles_left(state[0]) <= ENDGAME_TILES:
        return True
    Optimal().check_rules(game)
    return not awaits_costly_solve(game)
