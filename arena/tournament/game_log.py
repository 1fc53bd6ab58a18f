"""A CSV file with a row for each game and seat. It grows beside its final name, which it gets once it is whole."""

import contextlib
import csv
import itertools
import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from railgym.arena.reports.report import as_cell
from railgym.envs.core.game import Game
from railgym.envs.core.state import FORFEITED, TRUNCATED
from railgym.utils import files
from railgym.utils.arrays import Array

COLUMNS = ("game", "deal", "seat", "agent", "score", "points", "turns", "ending")


class GameLog:
    """`names` are those of the entrants that play. `fingerprint` tells this tournament's rows from another's.

    A log that cannot be written is given up with a warning, and the games go on.
    """

    def __init__(self, path: files.PathLike, game: Game, names: Sequence[str], fingerprint: str) -> None:
        files.check_writable(path)
        self.path, self.game, self.has_failed = Path(os.path.realpath(path)), game, False
        self.names = np.array([as_cell(name) for name in names], object)
        self.partial = self.path.with_name(f"{self.path.name}.{fingerprint[:8]}.partial")

    def start(self) -> None:
        """With a byte-order mark if a name is not ASCII, which Excel would misread."""
        self._write([COLUMNS], "w", "utf-8" if "".join(self.names).isascii() else "utf-8-sig")

    def resume(self, deals: int) -> bool:
        """Keep the rows of this many deals. Returns whether they were all there."""
        if not self.partial.exists():
            return False
        wanted = 1 + deals * self.game.num_players**2
        with self.partial.open("r+b") as file:
            found = sum(line.endswith(b"\n") for line in itertools.islice(file, wanted))
            file.truncate(file.tell())
        return found == wanted

    def add(self, first_deal: int, seating: Array, states: Array) -> None:
        players = self.game.num_players
        games = first_deal * players + np.arange(len(states)).repeat(players)
        status = states["status"].repeat(players)
        endings = np.select([status == TRUNCATED, status == FORFEITED], ["truncated", "forfeited"], "finished")
        by_seat = (self.names[seating], self.game.shares(states), self.game.scores(states))
        seats, turns = np.tile(np.arange(players), len(states)), states["turn"].repeat(players)
        columns = (games, games // players, seats, *by_seat, turns, endings)
        self._write(zip(*(column.ravel().tolist() for column in columns)), "a", "utf-8")

    def _write(self, rows: Iterable[Iterable[Any]], mode: str, encoding: str) -> None:
        if self.has_failed:
            return
        try:
            self.partial.parent.mkdir(parents=True, exist_ok=True)
            with self.partial.open(mode, encoding=encoding, errors="backslashreplace", newline="") as file:
                csv.writer(file).writerows(rows)
        except OSError as error:
            self.remove_partial()  # a full disk then has room for the other reports
            self._give_up(error)

    def finish(self) -> None:
        try:
            if not self.has_failed:
                files.move_into_place(self.partial, self.path)
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        self.has_failed = True
        rows = f"; its rows are in {self.partial}" if os.path.exists(self.partial) else ""
        warnings.warn(f"the game log {self.path} cannot be written: {error.strerror or error}{rows}", stacklevel=1)

    def remove_partial(self) -> None:
        with contextlib.suppress(OSError):
            self.partial.unlink()
