"""From a tally to each entrant's figures."""

from typing import Any

import numpy as np

from railgym.arena.schedule import Schedule
from railgym.arena.stats.intervals import SHARE, Estimate, estimate
from railgym.arena.stats.tally import Tally
from railgym.envs.core.game import Game

ALL_SEATS = -1


class Standing:
    """One entrant's part of a tally."""

    def __init__(self, game: Game, schedule: Schedule, tally: Tally, entrant: int) -> None:
        self.game, self.schedule, self.sums = game, schedule, tally.sums
        present = schedule.tables == entrant
        self.tables = np.flatnonzero(present.any(axis=1))
        self.chairs = present[self.tables].argmax(axis=1)
        self.copies = present[self.tables].sum(axis=1).astype(float)

    def mean(
        self, name: str, seat: int = ALL_SEATS, bounds: tuple[float, float] | None = None, only: Any = slice(None)
    ) -> Estimate:
        """The mean of a measure, with its interval.

        Args:
            name: The measure, as the tally names it.
            seat: The seat whose games count, or ALL_SEATS.
            bounds: The range of the measure. Leave it out for a share, which lies between 0 and 1.
            only: An index that picks some of the entrant's tables.
        """
        where = (self.tables[only], self.chairs[only], seat)
        sums, squares = self.sums[name][where], self.sums[f"{name}_squared"][where]
        games_a_deal = self.copies[only].min() * (self.game.num_players if seat == ALL_SEATS else 1)
        step = 0 if bounds else 1 / games_a_deal
        return estimate(self.schedule, self.copies[only], sums, squares, bounds or SHARE, step)

    def figures(self, seat: int = ALL_SEATS) -> dict[str, Any]:
        """The entrant's score, counts and rates, under the keys that the results use."""
        games = round(self.copies.sum()) * self.schedule.deals * (self.game.num_players if seat == ALL_SEATS else 1)
        score = self.mean("score", seat)
        figures: dict[str, Any] = {"games": games, "score": score.mean, "low": score.low, "high": score.high}
        for name in ("wins", "ties", "truncated", "forfeits"):
            figures[name] = round(self.mean(name, seat).mean * games)
        max_points = float(self.game.params["total_points"][0])
        return figures | {
            "win_rate": self.mean("wins", seat)._asdict(),
            "tie_rate": self.mean("ties", seat)._asdict(),
            "points": self.mean("points", seat, (0, max_points))._asdict(),
        }

    def versus(self) -> list[dict[str, Any]]:
        """For each rival that it met: how often it finished ahead, and its score at the tables they shared."""
        schedule, rows = self.schedule, []
        seated = schedule.tables[self.tables]
        for rival in np.unique(seated).tolist():
            met = (seated == rival).any(axis=1)
            theirs = (seated[met] == rival).argmax(axis=1)
            if theirs[0] == self.chairs[met][0]:  # the entrant itself
                continue
            where = (self.tables[met], self.chairs[met], theirs)
            sums, squares = self.sums["ahead"][where], self.sums["ahead_squared"][where]
            ahead = estimate(schedule, np.ones(len(sums)), sums, squares, SHARE, 1 / self.game.num_players)
            games = len(sums) * schedule.deals * self.game.num_players
            score = self.mean("score", only=met)
            rows.append({"agent": rival, "games": games, "ahead": ahead._asdict(), "score": score._asdict()})
        return rows
