"""Ratings by maximum likelihood: each seat wins in proportion to exp(its entrant's strength).

For two players this is the Bradley-Terry model. For more it is the Plackett-Luce model of who comes first; lower
places are left out, since agents play only to win. Libraries for these models take games to be independent and want
them one by one. Ours share dice and come as sums, so the fit and its sandwich variance are done here.
"""

import math

import numpy as np

from railgym.arena.schedule import Schedule
from railgym.arena.stats.intervals import Z
from railgym.arena.stats.tally import Tally
from railgym.utils.arrays import Array

ELO = 400 / math.log(10)
_RIDGE = 1e-3  # ties together groups of entrants that never met


def fit_ratings(schedule: Schedule, tally: Tally, entrants: int) -> tuple[Array, Array]:
    """Elo-scaled ratings with a mean of 0, and their covariance.

    Each entrant is given one made-up game in which all tie, spread over its tables. That keeps the rating of an
    entrant that never loses finite, and its interval open.
    """
    tables, deals = schedule.tables, schedule.deals
    players = tables.shape[1]
    copies = (tables[:, :, None] == tables[:, None, :]).sum(axis=2)
    means = tally.sums["score"][..., -1]
    # Each chair's wins, and the sums over deals of their products. All of an entrant's stand under its first chair.
    wins = means * copies * players
    products = tally.sums["score_products"] * copies[:, :, None] * copies[:, None, :] * players**2
    made_up = 1 / np.bincount(tables.ravel(), (1 / copies).ravel())[tables].mean(axis=1)[:, None]
    games = deals * players + made_up

    def by_pair(values: Array) -> Array:
        pairs = tables[:, :, None] * entrants + tables[:, None, :]
        return np.bincount(pairs.ravel(), values.ravel(), entrants**2).reshape(entrants, entrants)

    strengths = np.zeros(entrants)
    for _ in range(200):
        odds = np.exp(strengths[tables] - strengths[tables].max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        one_game = odds[:, :, None] * np.eye(players) - _outer(odds, odds)
        slope = np.bincount(tables.ravel(), (wins + made_up / players - games * odds).ravel(), entrants)
        curvature = by_pair(games[..., None] * one_game) + _RIDGE * np.eye(entrants)
        step = np.linalg.solve(curvature, slope - _RIDGE * strengths)
        strengths += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-10:
            break

    expected = players * odds  # in one deal
    if schedule.sampled or deals == 1:
        scatter = _outer(wins - deals * expected, wins - deals * expected)
        count = len(tables) * (players - 1)
        scatter = scatter * count / (count - entrants + 1) if count >= 2 * entrants else games[..., None] * one_game
    else:
        scatter = (products - _outer(wins, wins) / deals) * deals / (deals - 1)
    scatter = scatter + made_up[..., None] * (one_game + _outer(odds - 1 / players, odds - 1 / players))
    inverse = (np.eye(entrants) - 1 / entrants) @ np.linalg.inv(curvature)
    covariance = inverse @ (by_pair(scatter) + _RIDGE * np.eye(entrants)) @ inverse.T
    return ELO * (strengths - strengths.mean()), ELO**2 * covariance


def _outer(first: Array, second: Array) -> Array:
    return first[:, :, None] * second[:, None, :]


def rating_figures(ratings: Array, covariance: Array, entrant: int) -> dict[str, object]:
    """A rating with its interval, and the entrants from which it does not differ at the 95% level."""
    own, variances = float(ratings[entrant]), covariance.diagonal().clip(0)
    half = Z * math.sqrt(variances[entrant])
    close = np.abs(ratings - own) <= Z * np.sqrt((variances + variances[entrant] - 2 * covariance[entrant]).clip(0))
    alike = [other for other in np.flatnonzero(close).tolist() if other != entrant]
    return {"rating": {"mean": own, "low": own - half, "high": own + half}, "not_told_apart_from": alike}
