"""Means with 95% intervals, from sums over deals."""

import math

import numpy as np

from railgym.arena.stats.deals import Schedule
from railgym.utils.arrays import Array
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
