"""Ratings by maximum likelihood: each seat wins in proportion to exp(its entrant's strength).

For two players this is the Bradley-Terry model. For more it is the Plackett-Luce model of who comes first; lower
places are left out, since agents play only to win. Libraries for these models take games to be independent and want
them one by one. Ours share their random numbers and come as sums, so the fit and its sandwich variance are done here.
"""

import math

import numpy as np

from railgym.arena.stats.deals import Schedule
from railgym.arena.stats.intervals import Estimate, Z
from railgym.utils.arrays import Array

ELO = 400 / math.log(10)
_RIDGE = 1e-3  # ties together groups of entrants that never met


def fit_ratings(schedule: Schedule, sums: dict[str, Array], entrants: int) -> tuple[Array, Array]:
    """Elo-scaled ratings with a mean of 0, and their covariance.

    Each entrant is given one made-up game in which all tie, spread over its tables. That keeps the rating of an
    entrant that never loses finite, and its interval open.
    """
    tables, deals = schedule.tables, schedule.deals
    players = tables.shape[1]
    copies = (tables[:, :, None] == tables[:, None, :]).sum(axis=2)
    means = sums["score"][..., -1]
    # Each chair's wins, and the sums over deals of their products. An entrant's wins count under its first chair.
    wins = means * copies * players
    products = sums["score_products"] * copies[:, :, None] * copies[:, None, :] * players**2
    made_up = 1 / np.bincount(tables.ravel(), (1 / copies).ravel())[tables].mean(axis=1)[:, None]
    games = deals * players + made_up

    def by_pair(values: Array) -> Array:
        """Sum (tables, chairs, chairs) into (entrants, entrants)."""
        pairs = tables[:, :, None] * entrants + tables[:, None, :]
        return np.bincount(pairs.ravel(), values.ravel(), entrants**2).reshape(entrants, entrants)

    strengths = np.zeros(entrants)
    for _ in range(200):  # Newton's method
        probs = np.exp(strengths[tables] - strengths[tables].max(axis=1, keepdims=True))
        probs /= probs.sum(axis=1, keepdims=True)
        one_game = probs[:, :, None] * np.eye(players) - _outer(probs, probs)
        gradient = np.bincount(tables.ravel(), (wins + made_up / players - games * probs).ravel(), entrants)
        information = by_pair(games[..., None] * one_game) + _RIDGE * np.eye(entrants)
        step = np.linalg.solve(information, gradient - _RIDGE * strengths)
        strengths += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-10:
            break

    count = len(tables) * (players - 1)
    if deals > 1 and not schedule.sampled:  # the spread between the deals at each table
        scatter = (products - _outer(wins, wins) / deals) * deals / (deals - 1)
    elif count >= 2 * entrants:  # the spread between tables
        residuals = wins - deals * (players * probs)
        scatter = _outer(residuals, residuals) * count / (count - entrants + 1)
    else:  # too few tables to measure a spread, so take the model's own
        scatter = games[..., None] * one_game
    scatter = scatter + made_up[..., None] * (one_game + _outer(probs - 1 / players, probs - 1 / players))
    inverse = (np.eye(entrants) - 1 / entrants) @ np.linalg.inv(information)
    covariance = inverse @ (by_pair(scatter) + _RIDGE * np.eye(entrants)) @ inverse.T
    return ELO * (strengths - strengths.mean()), ELO**2 * covariance


def _outer(first: Array, second: Array) -> Array:
    return first[:, :, None] * second[:, None, :]


def rating_figures(ratings: Array, covariance: Array, entrant: int) -> tuple[Estimate, list[int]]:
    """A rating with its interval, and the entrants from which it does not differ at the 95% level."""
    rating, variances = float(ratings[entrant]), covariance.diagonal().clip(0)
    half = Z * math.sqrt(variances[entrant])
    close = np.abs(ratings - rating) <= Z * np.sqrt((variances + variances[entrant] - 2 * covariance[entrant]).clip(0))
    alike = [other for other in np.flatnonzero(close).tolist() if other != entrant]
    return Estimate(rating, rating - half, rating + half), alike
