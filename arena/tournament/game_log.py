"""A CSV file with a row for each game and seat. It grows beside its final name, which it gets once it is whole."""

import csv
import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from railgym.arena.reports.csv import as_text
from railgym.envs.core.game import Game
from railgym.envs.core.state import FORFEITED, TRUNCATED
from railgym.utils import files
from railgym.utils.arrays import Array

COLUMNS = ("game", "deal", "seat", "agent", "score", "points", "turns", "ending")


class GameLog:
    """`names` are those of the entrants that play. `fingerprint` tells this tournament's rows from another's."""

    def __init__(self, path: files.PathLike, game: Game, names: Sequence[str], fingerprint: str) -> None:
        files.check_ending(path, ".csv")
        files.check_writable(path)
        if files.is_stream(path):
            raise ValueError(f"the game log must be a file, which {path} is not")
        self.path, self.game, self.names = Path(path), game, np.array([as_text(name) for name in names], object)
        self.partial = self.path.with_name(f"{self.path.name}.{fingerprint[:8]}.partial")

    def start(self) -> None:
        """With a byte-order mark if a name is not ASCII, which Excel would misread."""
        encoding = "utf-8" if "".join(self.names).isascii() else "utf-8-sig"
        self.partial.parent.mkdir(parents=True, exist_ok=True)
        self.partial.write_text(",".join(COLUMNS) + "\r\n", encoding, newline="")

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
        with self.partial.open("a", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(zip(*(column.ravel().tolist() for column in columns)))

    def finish(self) -> None:
        with self.partial.open("rb") as rows, files.atomic_write(self.path) as file:
            shutil.copyfileobj(rows, file)

    def remove_partial(self) -> None:
        self.partial.unlink(missing_ok=True)
