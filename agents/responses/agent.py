"""The agent that plays as well as is possible against one other agent, which fills all the other seats."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from railgym.agents.base import ValueAgent, are_best, one_hot
from railgym.agents.baselines import Greedy
from railgym.agents.responses.solver import MAX_POSITIONS, Guard, Solver, check_limit, groups_of_seats, make_model
from railgym.agents.source import parse_agent
from railgym.envs.adapters.players import Decisions, as_batch_player
from railgym.envs.core.game import Game
from railgym.envs.core.rng import check_seed
from railgym.envs.core.state import win_reward
from railgym.utils.arrays import Array


class BestResponse(ValueAgent):
    """Its values are the mover's expected "win" reward. Among equal moves it plays as `greedy` does."""

    def __init__(self, opponent: Any, name: str, seed: int | None, max_positions: int) -> None:
        super().__init__(seed)
        self.opponent, self.name, self.limit = opponent, f"best response to {name}", max_positions
        self._game: Game | None = None
        self._guards: list[Guard] = []  # each has the solver of a seat, or of several

    def check_rules(self, game: Game) -> None:
        as_batch_player(self.opponent, game)
        self._guards_for(game)[0].check_opening()

    def q_values(self, decisions: Decisions) -> Array:
        shares = self._by_mover(decisions, Solver.q_values)
        return win_reward(decisions.game.num_players, shares, 1)

    def preferences(self, decisions: Decisions) -> Array:
        if make_model(decisions.game).surely_ends:
            return np.where(are_best(self.q_values(decisions)), Greedy().q_values(decisions), -np.inf)
        # Here a move may be as good as the best, and yet lead round in a circle for ever.
        return one_hot(decisions.game, self._by_mover(decisions, Solver.moves))

    def _by_mover(self, decisions: Decisions, method: Callable[[Solver, Array], Array]) -> Array:
        """What each state's own solver gives for it."""
        rows, answers = [], []
        for guard in self._guards_for(decisions.game):
            picked = np.flatnonzero(np.isin(decisions.states["player"], guard.solver.seats))
            if len(picked):
                rows.append(picked)
                answers.append(guard.run(functools.partial(method, guard.solver), decisions.states.take(picked)))
                self._make_room(guard)
        return np.concatenate(answers)[np.argsort(np.concatenate(rows))]

    def _make_room(self, in_use: Guard) -> None:
        """The limit holds for all the seats together."""
        if sum(guard.solver.positions for guard in self._guards) > self.limit:
            for guard in self._guards:
                if guard is not in_use:
                    guard.solver.forget()

    def _guards_for(self, game: Game) -> list[Guard]:
        if game != self._game:
            solvers = [Solver(game, self.opponent, seats, self.limit) for seats in groups_of_seats(game, self.opponent)]
            self._game, self._guards = game, [Guard(solver) for solver in solvers]
        return self._guards

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_game": None, "_guards": []}  # a copy solves for itself


def best_response(
    agent: Any, seed: int | None = None, *, max_positions: int = MAX_POSITIONS, trust_zip: bool = False
) -> BestResponse:
    """The agent that wins most against a table of `agent`, in any game that is small enough and in any endgame.

    It solves all that can follow the position that it is given, and keeps what it has solved.

    Args:
        agent: An agent or its name, which fills all the other seats. If it draws lots, it needs the method
            `choice_probabilities(env)`.
        seed: Breaks ties in `choose`, and is passed to a factory.
        max_positions: The most positions that it keeps. Ten million take up to 3 GB. A larger solve is refused.
        trust_zip: Allows an SB3 zip, which can run any code when it is opened.
    """
    source, limit = parse_agent(agent, trust_zip), check_limit(max_positions)
    return BestResponse(source.load(check_seed(seed) % 2**32), source.name, seed, limit)
