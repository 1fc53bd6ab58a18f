"""Running sums over deals, and the journal that keeps them on disk. Their memory does not grow with the games.

Arrays have a row for each table. An entrant that has several chairs at a table is counted under its first.

The file is an .npz without pickles, named after a hash of everything that bears on the results. It is a cache: if it
does not fit, its games are played again.
"""

import contextlib
import json
import time
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from railgym.agents.networks import Network
from railgym.agents.planning.planner import Planner
from railgym.agents.responses.odds import is_batched
from railgym.agents.responses.tabular import TabularAgent
from railgym.agents.torch_networks import TorchAgent
from railgym.arena.execution.entrant import Entrant, Feedback, first_fault
from railgym.envs.core.game import Game, Position
from railgym.envs.core.state import FORFEITED, TRUNCATED
from railgym.utils import files
from railgym.utils.arrays import Array
from railgym.utils.files import Count, Real, Struct, to_plain

METRICS = ("score", "wins", "ties", "points", "truncated", "forfeits")
WORST_MOVES = 5  # kept for each entrant, by regret and by estimated regret


class Move(Struct):
    """A move that gave something away."""

    loss: Real
    kind: str
    action: Count | None  # None for a forfeit
    better_action: Count
    played: str
    better: str
    position: Position
    table: list[str]  # the board, as lines of text
    agent: Count | None = None  # in a tally, the entrant that made it
    better_value: Real | None = None  # in the unit of the loss, which is how much less the played move is worth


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
        rest = json.dumps([list(tally.sums), to_plain(replace(tally, sums={}))])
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
