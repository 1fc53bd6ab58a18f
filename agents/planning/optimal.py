"""Perfect play, wherever the game is solved."""

from typing import Any

import numpy as np

from railgym.agents.base import NotSolved, Solver, ValueAgent, are_best, game_agents
from railgym.envs.adapters.players import Decisions
from railgym.envs.core.game import Game
from railgym.utils.arrays import Array


def solver(game: Game) -> Solver:
    found = game_agents(game).solver
    if found is None:
        raise NotSolved(game, "this game has no solver")
    if game.num_players != 2:
        raise NotSolved(game, "only two-player games are")
    if game.options["reward"] != "win":
        raise NotSolved(game, "only the 'win' reward is")
    return found


def is_costly_to_solve(game: Game) -> bool:
    """Whether solving these rules takes minutes, so that only a user's own request may start it."""
    try:
        solver(game)
    except NotSolved:
        return False
    table = game_agents(game).costly_table
    return table is not None and table.is_costly(game)


def awaits_costly_solve(game: Game) -> bool:
    """Whether that solve is still to be done. This depends on the cache, so no result may depend on it."""
    table = game_agents(game).costly_table
    return table is not None and is_costly_to_solve(game) and not table.is_cached(game)


class Optimal(ValueAgent):
    """Maximises the expected "win" reward, as if there were no `max_turns`. Among equals it ends the game sooner."""

    name = "optimal"

    def check_rules(self, game: Game) -> None:
        solver(game).check_whole_game(game)

    def q_values(self, decisions: Decisions) -> Array:
        return solver(decisions.game).q_values(decisions.game, decisions.states, False)[0]

    def preferences(self, decisions: Decisions) -> Array:
        values, tie_break = solver(decisions.game).q_values(decisions.game, decisions.states, True)
        return np.where(are_best(values), tie_break, -np.inf)

    def decision_in(self, env: Any) -> Decisions:
        decisions = super().decision_in(env)
        solver(decisions.game).check_rules(decisions.game)  # also where the move is forced
        return decisions
