"""Turns a finished tournament's tally into its results."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from railgym.agents.base import Optimal
from railgym.arena.execution.entrant import Entrant, with_likely_fix
from railgym.arena.execution.tally import Tally, kinds
from railgym.arena.stats.deals import Schedule
from railgym.arena.stats.intervals import ELO, SHARE, Estimate, estimate, fit_ratings, rating_figures
from railgym.arena.tournament import report
from railgym.envs.core.game import Game

if TYPE_CHECKING:
    from railgym.arena.tournament.tournament import Plan

ALL_SEATS = -1
_REGRET_BOUNDS = (0.0, 1e9)  # it is never negative, but has no useful upper bound


class Standing:
    """One entrant's part of a tally."""

    def __init__(self, game: Game, schedule: Schedule, tally: Tally, entrant: int) -> None:
        self.game, self.schedule, self.entrant = game, schedule, entrant
        self.sums, self.worst = tally.sums, tally.worst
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

    def figures(self, seat: int = ALL_SEATS) -> report.Figures:
        games = round(self.copies.sum()) * self.schedule.deals * (self.game.num_players if seat == ALL_SEATS else 1)
        score, win_rate, tie_rate = (self.mean(name, seat) for name in ("score", "wins", "ties"))
        return report.Figures(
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

    def versus(self, numbers: list[int]) -> list[report.Versus]:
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
            rows.append(report.Versus(numbers[rival], games, ahead, self.mean("score", only=met)))
        return rows

    def luck_adjusted(self) -> report.Score:
        """It is not cut to the range from 0 to 1, since that would bias it."""
        score = self.mean("luck_adjusted", bounds=(-math.inf, math.inf))
        if math.isinf(score.low):  # a single deal says nothing about the spread
            return report.Score(score.mean, min(score.mean, 0.0), max(score.mean, 1.0))
        return report.Score(score.mean, score.low, score.high)

    def losses(self, name: str) -> report.EstimatedRegret:
        """The mean of true or estimated regret in a game, with its parts and the entrant's worst moves."""
        mean = self.mean(name, bounds=_REGRET_BOUNDS)
        by_kind = {kind: self.mean(f"{name}_{kind}", bounds=_REGRET_BOUNDS).mean for kind in kinds(self.game)}
        moves = [structs.replace(move, agent=None) for move in self.worst[name] if move.agent == self.entrant]
        return report.EstimatedRegret(mean.mean, mean.low, mean.high, by_kind, moves)

    def regret(self, is_optimal: list[bool]) -> report.Regret:
        """True regret. The games against optimal, if none was truncated, also imply a score."""
        perfect = np.array(is_optimal)[self.schedule.tables[self.tables, 1 - self.chairs]]
        truncated = int(self.sums["ended"][self.tables[perfect], 0].sum())
        score = self.mean("implied_score", bounds=SHARE, only=perfect) if perfect.any() and not truncated else None
        return report.Regret(**structs.asdict(self.losses("regret")), score=score, voided_by_truncations=truncated)


LISTED_REPLAYS = 200
ENOUGH_GAMES = 1000  # for the interval of a measure that rare, large mistakes decide
NARROW_NOTE = (
    f"With fewer than {ENOUGH_GAMES:,} games, the intervals of regret and of what follows from it, and those of "
    "luck-adjusted scores, are often too narrow: rare large mistakes may not have shown yet."
)
ESTIMATE_NOTE = "Estimated regret is by the values of planner-v0, which are not exact; even perfect play gets some."


def summarise(plan: "Plan", tally: Tally) -> report.TournamentResults:
    game, schedule = plan.game, plan.schedule
    played = dict(zip(plan.playing, _played(plan, tally)))
    agents = [played.get(n) or _unplayed(plan, n, list(played.values())) for n in range(len(plan.entrants))]
    for number, (agent, admission) in enumerate(zip(agents, plan.admissions)):
        in_games = tally.feedback.get(plan.playing.index(number), {}) if number in played else {}
        feedback = admission.feedback | in_games
        if printed := admission.feedback.get("printed", "") + in_games.get("printed", ""):
            feedback["printed"] = printed
        agent.fault, agent.feedback = feedback.get("fault"), with_likely_fix(feedback) or None
    truncated, forfeited = tally.sums["ended"].sum(axis=0).astype(int).tolist() if played else (0, 0)
    results = report.TournamentResults.of(
        game,
        seed=plan.seed,
        games=schedule.num_games if played else 0,
        tables=len(schedule.tables) if played else 0,
        sampled=schedule.sampled,
        field=plan.field,
        move_seconds=plan.move_seconds,
        truncated=truncated,
        forfeits=forfeited,
        steps=tally.steps,
        mean_turns=float(tally.sums["turns"].sum() / schedule.num_games) if played else 0.0,
        agents=agents,
        replays=[report.ListedReplay(*replay) for replay in tally.replays[:LISTED_REPLAYS]] or None,
        saved_replays=len(tally.replays) or None,
        notes=[],
    )
    if submissions := [number for number, entrant in enumerate(plan.entrants) if entrant.submitted]:
        results.submissions, results.skipped = submissions, []
        results.walkovers = [number for number in submissions if not plan.admissions[number].can_play]
    results.notes = _notes(plan, results)
    return results


def _result(
    entrant: Entrant, figures: report.Figures, seats: list[report.Figures], rating: Estimate
) -> report.AgentResult:
    return report.AgentResult(
        entrant.name,
        entrant.version,
        **structs.asdict(figures),
        rating=rating,
        not_told_apart_from=[],
        seats=seats,
        versus=[],
        fault=None,
        curve=entrant.progress.get("curve", []),
    )


def _played(plan: "Plan", tally: Tally) -> Iterator[report.AgentResult]:
    """The results of each entrant that played. Rivals get their numbers among all the entrants."""
    ratings, covariance = fit_ratings(plan.schedule, tally.sums, len(plan.playing))
    for player, entrant in enumerate(plan.players):
        standing = Standing(plan.game, plan.schedule, tally, player)
        rating, alike = rating_figures(ratings, covariance, player)
        seats = [standing.figures(seat) for seat in range(plan.game.num_players)]
        agent = _result(entrant, standing.figures(), seats, rating)
        agent.not_told_apart_from = [plan.playing[other] for other in alike]
        agent.versus = standing.versus(plan.playing)
        if plan.regret:
            agent.regret = standing.regret([type(other.agent) is Optimal for other in plan.players])
        if plan.luck:
            agent.luck_adjusted = standing.luck_adjusted()
        if plan.planner:
            agent.estimated_regret = standing.losses("estimated_regret")
        yield agent


def _unplayed(plan: "Plan", number: int, played: list[report.AgentResult]) -> report.AgentResult:
    """One that cannot play forfeits as many games as the others play. Those games count for nobody else."""
    players, schedule = plan.game.num_players, plan.schedule
    if plan.admissions[number].can_play:  # it was left without a rival
        games = 0
    elif played:
        games = played[-1].games
    else:
        games = int((schedule.tables == number).sum()) * schedule.deals * players
    # As if it had lost them all to the weakest entrant, apart from the one made-up tie that every rating has.
    rating = min((agent.rating.mean for agent in played), default=0.0) - ELO * math.log(2 * games + 1)
    seats = [_all_forfeited(games // players)] * players
    agent = _result(plan.entrants[number], _all_forfeited(games), seats, Estimate(rating, rating, rating))
    if plan.luck:
        agent.luck_adjusted = report.Score(agent.score, agent.low, agent.high)
    return agent


def _all_forfeited(games: int) -> report.Figures:
    high = 0.0 if games else 1.0  # with no games, nothing is known of the score
    counts = {"games": games, "wins": 0, "ties": 0, "truncated": 0, "forfeits": games}
    zero = Estimate(0.0, 0.0, 0.0)
    return report.Figures(**counts, score=0.0, low=0.0, high=high, win_rate=zero, tie_rate=zero, points=zero)


def _notes(plan: "Plan", results: report.TournamentResults) -> list[str]:
    players, agents = plan.game.num_players, results.agents
    notes = [f"Score is the mean share of the win; a fair share is {1 / players:.3f}. Ratings are on the Elo scale."]
    if plan.luck:
        notes.append("The luck-adjusted score subtracts the luck. Ratings and comparisons use the plain score.")
    if plan.planner:
        notes.append(ESTIMATE_NOTE)
    if (plan.regret or plan.luck) and any(0 < agent.games < ENOUGH_GAMES for agent in agents):
        notes.append(NARROW_NOTE)
    if players > 2 and plan.playing and (plan.field or len(plan.playing) == 2):
        first = agents[plan.playing[0]].name
        notes.append(f"{first} has one seat at each table, and one rival fills the other {players - 1}.")
    for agent, admission in zip(agents, plan.admissions):
        if admission.remark:
            notes.append(f"{agent.name} {admission.remark}.")
        if agent.forfeits:
            notes.append(f"{agent.name} forfeited {agent.forfeits:,} games. The first cause: {agent.fault}")
        if agent.regret and agent.regret.voided_by_truncations:
            notes.append(f"{agent.name} gets no score from its regret: truncated games against optimal void it.")
    if results.truncated:
        notes.append(f"{results.truncated:,} games were truncated at max_turns, and count as even.")
    if warning := plan.game.luck_warning():
        notes.append(warning)
    return notes
