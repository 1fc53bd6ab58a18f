"""All that watches the moves of a batch of games: luck, regret and estimated regret. It changes no game.

The luck of a step is the value of what chance brought, less the mean value of all that it could have brought. Its mean
is zero for any values and any play, so subtracting it adds no bias. The set-up needs no such term: all games of a deal
share it, each chair has each seat once, and the seats' values add up to zero.

True regret is by the exact values, and estimated regret by the planner's.
"""

from collections.abc import Callable

import numpy as np

from railgym.agents.base import TIE
from railgym.agents.planning.optimal import solver
from railgym.agents.planning.planner import LuckModel, Planner, network_values
from railgym.agents.pretrained import find_planner
from railgym.arena.execution.tally import WORST_MOVES, Move, keep_worst
from railgym.envs.core.game import Game
from railgym.envs.core.state import FINISHED, LIVE, NONE, win_reward
from railgym.utils.arrays import Array


def planned_luck(planner: Planner, game: Game, num_games: int) -> LuckModel:
    model = planner.model_for(game)
    return model.luck_model(lambda afterstates: network_values(model, planner.critic, afterstates), num_games)


class ExactLuck:
    """An action's exact value is already the mean over what can follow it, so no outcomes need to be listed."""

    def __init__(self, game: Game, openings: Array) -> None:
        self.game, self._solver = game, solver(game)
        self._q_values = self._solver.q_values(game, openings, False)[0]  # of each game's present position

    def q_values(self, rows: Array, states: Array) -> Array:
        return self._q_values[rows]

    def luck(self, rows: Array, before: Array, actions: Array, after: Array) -> Array:
        expected = _by_seat(before, self._q_values[rows, actions])
        values, going_on = self.game.win_rewards(after), after["status"] != FINISHED
        if going_on.any():
            states = after[going_on]
            states["status"] = LIVE  # the solver knows no max_turns, so a truncated game keeps the value that it had
            q_values = self._q_values[rows[going_on]] = self._solver.q_values(self.game, states, False)[0]
            values[going_on] = _by_seat(states, q_values.max(axis=1))
        return np.where(actions[:, None] == NONE, 0.0, values - expected)


def _by_seat(states: Array, mover_values: Array) -> Array:
    first = np.where(states["player"] == 0, mover_values, -mover_values)
    return np.stack([first, -first], axis=1)


class LuckTracker:
    """The luck in a batch of games, by game and seat. A step is valued once the position after it is known."""

    def __init__(self, game: Game, model: LuckModel, openings: Array) -> None:
        self.game, self.model = game, model
        self._luck = np.zeros((len(openings), game.num_players))
        self._before, self._actions = openings.copy(), np.zeros(len(openings), np.int64)
        self._is_waiting = np.zeros(len(openings), np.bool_)

    def note(self, rows: Array, states: Array, actions: Array) -> None:
        """Record actions, NONE for a forfeit, before they are played."""
        self._before[rows], self._is_waiting[rows] = states, actions != NONE
        # The engine plays a random action in place of an illegal one, and that step keeps its luck.
        self._actions[rows] = np.where(self.game.are_legal(states, actions), actions, NONE)

    def settle(self, rows: Array, states: Array) -> None:
        """Value the last steps of these games, which have led to `states`."""
        waiting = np.flatnonzero(self._is_waiting[rows])
        if len(waiting):
            rows = rows[waiting]
            self._luck[rows] += self.model.luck(
                rows, self._before.take(rows), self._actions[rows], states.take(waiting)
            )
            self._is_waiting[rows] = False

    def adjusted_scores(self, ended: Array) -> Array:
        """By game and seat, once all games have ended."""
        self.settle(np.arange(len(ended)), ended)
        players = self.game.num_players
        share_per_reward = (players - 1) / players
        return self.game.shares(ended) - share_per_reward * self._luck


FORFEIT = "forfeit"

QValues = Callable[[Array, Array], Array]


def kinds(game: Game) -> list[str]:
    """The names under which regret is counted."""
    return [*game.decision_kinds, FORFEIT]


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
            names = {move: game.describe_action(states[index], move) for move in game.legal_actions(states[[index]])}
            move = Move(
                loss=float(loss[index]),
                kind=kinds(game)[kind[index]],
                action=None if action == NONE else action,
                better_action=best,
                played=FORFEIT if action == NONE else names.get(action, game.action_names[action]),
                better=names[best],
                position=game.position(states[index]),
                table=game.describe_board(states[index]),
                agent=entrant,
                better_value=float(values[index, best]),
            )
            self.worst.append(move)
        self.worst = keep_worst(self.worst)

    def measures(self) -> dict[str, Array]:
        """The regret and its parts, each by game and seat."""
        parts = {f"{self.name}_{kind}": self.losses[:, :, index] for index, kind in enumerate(kinds(self.game))}
        return {self.name: self.losses.sum(axis=2), **parts}


class Trackers:
    """With regret, luck is by the exact values. Estimated regret comes with luck, wherever the planner fits."""

    def __init__(self, game: Game, openings: Array, regret: bool, luck: bool) -> None:
        def solve(rows: Array, states: Array) -> Array:
            return solver(game).q_values(game, states, False)[0]

        planner = find_planner(game) if luck else None
        planned = planned_luck(planner, game, len(openings)) if planner else None
        exact = ExactLuck(game, openings) if luck and regret else None
        model = exact or planned
        self.luck = LuckTracker(game, model, openings) if model else None
        self.regrets: list[RegretTracker] = []
        if regret:
            q_values = exact.q_values if exact else solve
            self.regrets.append(RegretTracker(game, "regret", q_values, len(openings)))
            self._start_values = _by_seat(openings, q_values(np.arange(len(openings)), openings).max(axis=1))
        if planned:
            self.regrets.append(RegretTracker(game, "estimated_regret", planned.q_values, len(openings)))

    def note(self, entrant: int, rows: Array, states: Array, actions: Array) -> None:
        """Record one entrant's actions, NONE for a forfeit, before they are played."""
        if self.luck:
            self.luck.settle(rows, states)
            self.luck.note(rows, states, actions)
        for tracker in self.regrets:
            tracker.note(entrant, rows, states, actions)

    def measures(self, ended: Array) -> dict[str, Array]:
        """Each measure by game and seat, once all games have ended."""
        measures = {"luck_adjusted": self.luck.adjusted_scores(ended)} if self.luck else {}
        for tracker in self.regrets:
            measures |= tracker.measures()
        if "regret" in measures:
            measures["implied_score"] = 0.5 + (self._start_values - measures["regret"]) / 2
        return measures
