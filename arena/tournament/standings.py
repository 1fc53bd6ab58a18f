"""From a tally to each entrant's figures."""

import math
from typing import Any

import numpy as np
from msgspec import structs

from railgym.arena.execution.luck import LUCK_ADJUSTED
from railgym.arena.execution.regret import REGRET, kinds
from railgym.arena.execution.tally import Move, Tally
from railgym.arena.stats.deals import Schedule
from railgym.arena.stats.intervals import SHARE, Estimate, estimate
from railgym.arena.tournament.records import EstimatedRegret, Figures, Regret, Score, Versus
from railgym.envs.core.game import Game

ALL_SEATS = -1
_REGRET_BOUNDS = (0.0, 1e9)  # it is never negative, but has no useful upper bound


class Standing:
    """One entrant's part of a tally."""

    def __init__(self, game: Game, schedule: Schedule, tally: Tally, entrant: int) -> None:
        self.game, self.schedule, self.sums, self.entrant = game, schedule, tally.sums, entrant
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

    def figures(self, seat: int = ALL_SEATS) -> Figures:
        games = round(self.copies.sum()) * self.schedule.deals * (self.game.num_players if seat == ALL_SEATS else 1)
        score, win_rate, tie_rate = (self.mean(name, seat) for name in ("score", "wins", "ties"))
        return Figures(
            games=games,
            score=score.mean,
            low=score.low,
            high=score.high,
            wins=round(win_rate.mean * games),
            ties=round(tie_rate.mean * games),
            truncated=round(self.mean("truncated", seat).mean * games),
            forfeits=round(self.mean("forfeits", seat).mean * games),
            win_rate=win_rate,
            tie_rate=tie_rate,
            points=self.mean("points", seat, (0, float(self.game.params["total_points"][0]))),
        )

    def versus(self, numbers: list[int]) -> list[Versus]:
        """For each rival that it met: how often it finished ahead, and its score at the tables they shared.

        `numbers` has each rival's number in the results.
        """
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
            rows.append(Versus(numbers[rival], games, ahead, self.mean("score", only=met)))
        return rows

    def luck_adjusted(self) -> Score:
        """It is not cut to the range from 0 to 1, since that would bias it."""
        score = self.mean(LUCK_ADJUSTED, bounds=(-math.inf, math.inf))
        if math.isinf(score.low):  # a single deal says nothing about the spread
            return Score(score.mean, min(score.mean, 0.0), max(score.mean, 1.0))
        return Score(score.mean, score.low, score.high)

    def losses(self, name: str, worst: list[Move]) -> EstimatedRegret:
        """The mean of true or estimated regret in a game, with its parts and the entrant's worst moves."""
        mean = self.mean(name, bounds=_REGRET_BOUNDS)
        by_kind = {kind: self.mean(f"{name}_{kind}", bounds=_REGRET_BOUNDS).mean for kind in kinds(self.game)}
        moves = [structs.replace(move, agent=None) for move in worst if move.agent == self.entrant]
        return EstimatedRegret(mean.mean, mean.low, mean.high, by_kind, moves)

    def regret(self, worst: list[Move], is_optimal: list[bool]) -> Regret:
        """True regret. The games against optimal, if none was truncated, also imply a score."""
        perfect = np.array(is_optimal)[self.schedule.tables[self.tables, 1 - self.chairs]]
        truncated = int(self.sums["ended"][self.tables[perfect], 0].sum())
        score = self.mean("implied_score", bounds=SHARE, only=perfect) if perfect.any() and not truncated else None
        return Regret(**structs.asdict(self.losses(REGRET, worst)), score=score, voided_by_truncations=truncated)
