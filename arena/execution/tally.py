"""What the arena counts: running sums over deals, the trackers of luck and regret, and the journal of the sums.

Arrays have a row for each table. An entrant that has several chairs at a table is counted under its first.

A journal is an .npz without pickles, named after a hash of everything that bears on the results. It is a cache: if it
does not fit, its games are played again.

The luck of a step is the value of what chance brought, less the mean value of all that it could have brought. Its mean
is zero for any values and any play, so subtracting it adds no bias. The set-up needs no such term: all games of a deal
share it, each chair has each seat once, and the seats' values add up to zero.

True regret is by the exact values, and estimated regret by the planner's.
"""

import contextlib
import json
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from railgym.agents.base import TIE, solver
from railgym.agents.networks import Network, TorchAgent
from railgym.agents.planning.planner import LuckModel, Planner, network_values
from railgym.agents.pretrained import find_planner
from railgym.agents.responses.odds import is_batched
from railgym.agents.responses.whole import TabularAgent
from railgym.arena.execution.entrant import Entrant, Feedback, first_fault
from railgym.envs.core.game import FINISHED, FORFEITED, LIVE, NONE, TRUNCATED, Array, Game, Position, win_reward
from railgym.utils import files

METRICS = ("score", "wins", "ties", "points", "truncated", "forfeits")
WORST_MOVES = 5  # kept for each entrant, by regret and by estimated regret


class Move(files.Struct):
    """A move that gave something away."""

    loss: files.Real
    kind: str
    action: files.Count | None  # None for a forfeit
    better_action: files.Count
    played: str
    better: str
    position: Position
    table: list[str]  # the board, as lines of text
    agent: files.Count | None = None  # in a tally, the entrant that made it
    better_value: files.Real | None = None  # in the unit of the loss, which is how much less the played move is worth


@dataclass
class Tally:
    """`sums[name]` adds up each deal's mean of a measure, and `sums[name + "_squared"]` its square.

    A measure has the axes (tables, chairs, seats), with all seats together as one more seat. "ahead" has
    (tables, chairs, chairs), and so has "score_products", the sums of products of two chairs' scores.
    """

    sums: dict[str, Array] = field(default_factory=dict)
    first_table: int = 0
    deals: int = 0
    steps: int = 0
    feedback: dict[int, Feedback] = field(default_factory=dict)
    worst: dict[str, list[Move]] = field(default_factory=dict)  # by the name of the regret
    replays: list[tuple[str, list[str]]] = field(default_factory=list)  # each saved file, with its players' names
    records: list[tuple[int, list[int], list[int]]] = field(default_factory=list)  # game, entrants, actions
    games: tuple[Array, Array] | None = None  # for a game log: one chunk's seating and ended states

    def add(self, other: "Tally", num_tables: int) -> None:
        for name, values in other.sums.items():
            if name not in self.sums:
                self.sums[name] = np.zeros((num_tables, *values.shape[1:]))
            self.sums[name][other.first_table : other.first_table + len(values)] += values
        self.deals += other.deals
        self.steps += other.steps
        for entrant, feedback in other.feedback.items():
            self.feedback[entrant] = first_fault(self.feedback.get(entrant, {}), feedback)
        for name, moves in other.worst.items():
            self.worst[name] = keep_worst(self.worst.get(name, []) + moves)


def keep_worst(moves: list[Move]) -> list[Move]:
    """Each entrant's WORST_MOVES largest losses, with at most one for each position."""
    kept: dict[int | None, list[Move]] = {}
    for move in sorted(moves, key=lambda move: -move.loss):
        worst = kept.setdefault(move.agent, [])
        if len(worst) < WORST_MOVES and all(other.position != move.position for other in worst):
            worst.append(move)
    return [move for worst in kept.values() for move in worst]


def count_games(
    game: Game, states: Array, tables: Array, table_of_deal: Array, chairs: Array, extra: dict[str, Array]
) -> Tally:
    """Sum up ended games, which come in the order of `chairs`. `extra` holds more measures by game and seat."""
    players = game.num_players
    shares, points = game.shares(states), game.scores(states)
    truncated = np.repeat(states["status"][:, None] == TRUNCATED, players, axis=1)
    forfeited = states["status"][:, None] == FORFEITED
    offender = forfeited & (states["player"][:, None] == np.arange(players))
    tied = (shares > 0) & (shares < 1) & ~truncated
    measures = dict(zip(METRICS, (shares, shares == 1, tied, points, truncated, offender))) | extra

    # weight[deal, rotation, seat, chair]: the part that a seat in a game has in a chair's mean for that seat
    first_chairs = (tables[:, :, None] == tables[:, None, :]).argmax(axis=2)  # of the entrant in each chair
    counted_as = first_chairs[table_of_deal[:, None, None], chairs]
    sits = counted_as[..., None] == np.arange(players)
    weight = sits / np.maximum(sits.sum(axis=1, keepdims=True), 1)
    starts = np.flatnonzero(np.diff(table_of_deal, prepend=-1))
    sums: dict[str, Array] = {"turns": np.add.reduceat(states["turn"].astype(float), starts * players)}

    def add(name: str, by_deal: Array) -> None:
        sums[name] = np.add.reduceat(by_deal, starts)
        sums[f"{name}_squared"] = np.add.reduceat(by_deal**2, starts)

    for name, values in measures.items():
        by_seat = np.einsum("drsc,drs->dcs", weight, values.reshape(chairs.shape).astype(float))
        overall = by_seat.mean(axis=2, keepdims=True)
        add(name, np.concatenate([by_seat, overall], axis=2))
        if name == "score":
            sums["score_products"] = np.add.reduceat(overall * overall.transpose(0, 2, 1), starts)

    rank = np.where(truncated | forfeited, shares, points).reshape(chairs.shape)
    ahead = (1 + np.sign(rank[..., :, None] - rank[..., None, :])) / 2
    add("ahead", (weight.transpose(0, 1, 3, 2) @ ahead @ weight).mean(axis=1))
    ended_early = np.stack([truncated[:, 0], forfeited[:, 0]], axis=1).astype(float)
    sums["ended"] = np.add.reduceat(ended_early, starts * players)
    return Tally(sums)


def identity(entrant: Entrant) -> str | None:
    """A text that changes whenever the entrant's play does. A user's code has none, since it may read any file."""
    agent = entrant.agent
    if not entrant.is_built_in or isinstance(agent, TorchAgent | TabularAgent) or not is_batched(agent):
        return None
    if isinstance(agent, Network | Planner):
        activation = agent.activation if isinstance(agent, Network) else None
        shapes = [weight.shape for weight, _ in agent.actor + agent.critic]
        return repr((entrant.version, agent.encoder_name, activation, shapes, agent.game.options))
    return entrant.version


class Journal:
    def __init__(self, folder: files.PathLike, fingerprint: str) -> None:
        self.path = Path(folder) / f"tournament-{fingerprint}.npz"
        self._next_save = 0.0

    def read(self) -> Tally:
        with contextlib.suppress(Exception), self.path.open("rb") as file:  # damage raises errors of many kinds
            stored = np.load(file)
            names, rest = json.loads(stored["rest"].item())
            if stored.zip.testzip() is None:
                sums = {name: stored[name] for name in names}
                return replace(msgspec.convert(rest, Tally, str_keys=True), sums=sums)
        return Tally()

    def write(self, tally: Tally, now: bool = False) -> None:
        """Save about twice a second, or less often where that would take more than a twentieth of the time."""
        began = time.monotonic()
        if began < self._next_save and not now:
            return
        rest = json.dumps([list(tally.sums), files.to_plain(replace(tally, sums={}))])
        arrays: dict[str, Any] = tally.sums | {"rest": rest.encode()}
        try:
            with files.atomic_write(self.path) as file:
                np.savez(file, **arrays)
            self._next_save = began + max(0.5, 20 * (time.monotonic() - began))
        except OSError as error:
            warnings.warn(f"progress cannot be saved in {self.path.parent}: {error}", stacklevel=1)
            self._next_save = float("inf")

    def remove(self) -> None:
        if self.path.exists():
            self.path.unlink(missing_ok=True)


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
