"""Means and ratings with 95% intervals, from sums over deals.

Ratings follow the Bradley-Terry model for two players, and for more the Plackett-Luce model of who comes first; lower
places are left out, since agents play only to win. Libraries for these models take games to be independent and want
them one by one. Ours share their random numbers and come as sums, so the fit and its sandwich variance are done here.
"""

import math

import numpy as np

from railgym.arena.stats.deals import Schedule
from railgym.envs.core.game import Array
from railgym.utils.files import Real, Struct

Z = 1.959964  # a 95% interval reaches this many standard errors to each side
SHARE = (0.0, 1.0)  # the bounds of a share


class Estimate(Struct):
    mean: Real
    low: Real
    high: Real


def estimate(
    schedule: Schedule, weights: Array, sums: Array, squares: Array, bounds: tuple[float, float], step: float
) -> Estimate:
    """The mean of a measure over some tables, given each table's weight and its sums over deals.

    Where every table is played, only the luck within tables counts. Where tables are sampled, or have a single
    deal, each table is one observation. Most measures get Student's t, and have a `step` of 0. A share may hardly vary,
    as when one side nearly always wins, and then the observed spread misleads. So it gets two made-up observations a
    `step` above its mean and two a step below (Agresti and Coull's rule), a step being what one game can change.
    """
    deals = schedule.deals
    total = float(weights.sum()) * deals
    mean = float(weights @ sums) / total
    if schedule.sampled or deals == 1:
        count, dof = len(sums), len(sums) - 1
        sum_of_squares = float(((weights * (sums - deals * mean)) ** 2).sum())
    else:
        count, dof = len(sums) * deals, len(sums) * (deals - 1)
        sum_of_squares = max(float(weights**2 @ (squares - sums**2 / deals)), 0.0)
    if bounds == SHARE:  # luck can carry the score that regret implies a little beyond its bounds
        mean = float(np.clip(mean, *SHARE))
    if dof == 0:  # no degrees of freedom: one observation says nothing about the spread
        return Estimate(mean, min(bounds[0], mean), max(bounds[1], mean))
    variance = sum_of_squares * count / dof / total**2
    if step:
        padded, made_up = count + Z**2, np.clip([mean - step, mean + step], *bounds)
        centre = (count * mean + Z**2 / 2 * made_up.sum()) / padded
        added = count * (mean - centre) ** 2 + Z**2 / 2 * ((made_up - centre) ** 2).sum()
        half_width = Z * math.sqrt(variance * count**2 + added) / padded
    else:
        from scipy.special import stdtrit

        centre, half_width = mean, float(stdtrit(dof, 0.975)) * math.sqrt(variance)
    low, high = np.clip([centre - half_width, centre + half_width], *bounds).tolist()
    return Estimate(mean, min(low, mean), max(high, mean))


def interval_of_mean(sample: Array, bounds: tuple[float, float]) -> tuple[float, float]:
    """Student's interval for the mean of independent observations. One alone says nothing, so it gets the bounds."""
    from scipy.special import stdtrit

    if len(sample) < 2:
        return bounds
    half_width = float(stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / math.sqrt(len(sample)))
    return max(float(sample.mean()) - half_width, bounds[0]), min(float(sample.mean()) + half_width, bounds[1])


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
