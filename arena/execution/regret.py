"""Regret: what each decision gave away against best play, in units of the "win" reward.

True regret is by the exact values, and estimated regret by the planner's.
"""

from collections.abc import Callable

import numpy as np

from railgym.agents.base import TIE
from railgym.agents.planning.optimal import solver
from railgym.arena.execution.tally import WORST_MOVES, Move, keep_worst
from railgym.envs.core.game import Game
from railgym.envs.core.rewards import win_reward
from railgym.envs.core.state import NONE
from railgym.utils.arrays import Array

FORFEIT = "forfeit"
REGRET, ESTIMATED_REGRET = "regret", "estimated_regret"  # their names in a tally and in the results

QValues = Callable[[Array, Array], Array]


def kinds(game: Game) -> list[str]:
    """The names under which regret is counted."""
    return [*game.decision_kinds, FORFEIT]


def measure_names(game: Game) -> list[str]:
    """What regret adds to a tally: itself, the score that it implies, and its parts."""
    return [*loss_names(game, REGRET), "implied_score"]


def loss_names(game: Game, name: str) -> list[str]:
    """The names in a tally of true or estimated regret, and of its parts."""
    return [name, *(f"{name}_{kind}" for kind in kinds(game))]


class RegretTracker:
    """The regret in a batch of games, by game, seat and kind of decision. `q_values` takes rows and their states."""

    def __init__(self, game: Game, name: str, q_values: QValues, num_games: int) -> None:
        self.game, self.name, self.q_values = game, name, q_values
        self.losses = np.zeros((num_games, game.num_players, len(kinds(game))))
        self.worst: list[Move] = []

    def note(self, entrant: int, rows: Array, states: Array, actions: Array) -> None:
        """Record one entrant's actions, NONE for a forfeit, before they are played."""
        game = self.game
        has_choice = (game.pick_legal(states)[1] > 1) | (actions == NONE)
        rows, states, actions = rows[has_choice], states[has_choice], actions[has_choice]
        if len(rows) == 0:
            return
        values, lost = self.q_values(rows, states), win_reward(game.num_players, 0, 1)
        played = np.where(actions == NONE, lost, values[np.arange(len(rows)), actions])
        replaced = np.isinf(played)  # an illegal action, for which a random one is played
        played[replaced] = np.nanmean(np.where(np.isinf(values[replaced]), np.nan, values[replaced]), axis=1)
        better, loss = values.argmax(axis=1), values.max(axis=1) - played
        loss[loss <= 2 * TIE] = 0
        kind = np.where(actions == NONE, len(game.decision_kinds), game.kind_of_decision(actions, better))
        self.losses[rows, states["player"], kind] += loss
        losses = [move.loss for move in self.worst if move.agent == entrant]
        threshold = min(losses) if len(losses) == WORST_MOVES else 0
        for index in np.argsort(-loss, kind="stable")[: min(WORST_MOVES, (loss > threshold).sum())].tolist():
            action, best = int(actions[index]), int(better[index])
            move = Move(
                loss=float(loss[index]),
                kind=kinds(game)[kind[index]],
                action=None if action == NONE else action,
                better_action=best,
                played=FORFEIT if action == NONE else game.action_names[action],
                better=game.action_names[best],
                position=game.position(states[index]),
                table=game.describe_board(states[index]),
                agent=entrant,
            )
            self.worst.append(move)
        self.worst = keep_worst(self.worst)

    def measures(self) -> dict[str, Array]:
        """The regret and its parts, each by game and seat."""
        return dict(zip(loss_names(self.game, self.name), [self.losses.sum(axis=2), *np.moveaxis(self.losses, 2, 0)]))


class TrueRegretTracker(RegretTracker):
    """Asks the solver, unless `q_values` already has the exact values."""

    def __init__(self, game: Game, openings: Array, q_values: QValues | None = None) -> None:
        def solve(rows: Array, states: Array) -> Array:
            return solver(game).q_values(game, states, False)[0]

        super().__init__(game, REGRET, q_values or solve, len(openings))
        first = self.q_values(np.arange(len(openings)), openings).max(axis=1)
        self.start_values = np.stack([first, -first], axis=1)

    def measures(self) -> dict[str, Array]:
        """Adds the score that the regret implies."""
        measures = super().measures()
        return measures | {"implied_score": 0.5 + (self.start_values - measures[REGRET]) / 2}
