"""Statistics across training seeds."""

import math
from collections.abc import Sequence

import numpy as np

from railgym.utils import check_float, check_list

RESAMPLES = 4000
MAX_RUNS = 10_000


def across_seeds(
    scores: Sequence[float], bounds: tuple[float, float] | None = None
) -> dict[str, dict[str, float | None]]:
    """The mean and the interquartile mean of one score for each run, with 95% bootstrap intervals.

    An interval is Student's t times the bootstrap's standard error, since the bootstrap's own percentiles are far too
    narrow for a handful of runs. A single run gets none.

    Args:
        scores: One number for each training run, as a list, a tuple or an array.
        bounds: The lowest and the highest possible score, such as (0, 1) for a share. The intervals are cut to them.
            Either may be infinite. The default is no bounds.

    Returns:
        The keys "mean" and "iqm". Each holds a "mean", a "low" and a "high"; the last two are None for a single run.
    """
    from scipy import stats

    listed = check_list("scores", scores.tolist() if isinstance(scores, np.ndarray) else scores, 1, MAX_RUNS)
    lowest, highest = (-math.inf, math.inf) if bounds is None else _check_bounds(bounds)
    values = np.array(
        [check_float("each of scores", score, max(lowest, -1e18), min(highest, 1e18)) for score in listed]
    )
    count = len(values)
    resampled = np.random.default_rng(0).choice(values, (RESAMPLES, count))
    estimates: dict[str, dict[str, float | None]] = {}
    for name, cut in (("mean", 0.0), ("iqm", 0.25)):
        centre = float(np.clip(stats.trim_mean(values, cut), lowest, highest))
        estimates[name] = {"mean": centre, "low": None, "high": None}
        if count > 1:
            error = stats.trim_mean(resampled, cut, axis=1).std() * math.sqrt(count / (count - 1))
            half = float(stats.t.ppf(0.975, count - 1) * error)
            estimates[name] |= {"low": max(centre - half, lowest), "high": min(centre + half, highest)}
    return estimates


def _check_bounds(bounds: object) -> tuple[float, float]:
    lowest, highest = (
        float(bound)
        if isinstance(bound, float) and math.isinf(bound)
        else check_float("each of bounds", bound, -1e18, 1e18)
        for bound in check_list("bounds", bounds, 2, 2)
    )
    if lowest >= highest:
        raise ValueError(f"bounds must be a lower and then a higher number, not {lowest:g} and {highest:g}")
    return lowest, highest


def iqm_over_tasks(scores: Sequence[Sequence[float]]) -> dict[str, float | None]:
    """The interquartile mean of all runs on all tasks, with a 95% interval for the luck of the training seeds.

    `scores` has a list of runs for each task. The bootstrap resamples within each task, as rliable's does. Its
    percentiles are too narrow at three seeds, so the interval is Student's t times its corrected standard error.
    """
    from scipy import stats

    tasks = [np.asarray(runs, float) for runs in scores]
    everything, fewest = np.concatenate(tasks), min(map(len, tasks))
    iqm = float(stats.trim_mean(everything, 0.25))
    if fewest < 2:
        return {"iqm": iqm, "low": None, "high": None}
    generator = np.random.default_rng(0)
    resampled = np.hstack([generator.choice(runs, (RESAMPLES, len(runs))) for runs in tasks])
    error = stats.trim_mean(resampled, 0.25, axis=1).std() * math.sqrt(fewest / (fewest - 1))
    # Welch and Satterthwaite's degrees of freedom: only the tasks that vary within the middle half count.
    variances = np.array([runs.clip(*np.quantile(everything, [0.25, 0.75])).var(ddof=1) for runs in tasks])
    dof = (fewest - 1) * (variances.sum() ** 2 / (variances**2).sum() if variances.max() > 1e-20 else 1)
    half = float(stats.t.ppf(0.975, dof) * error)
    return {"iqm": iqm, "low": max(iqm - half, 0.0), "high": iqm + half}


def mean_over_tasks(scores: Sequence[Sequence[float]]) -> tuple[float, float | None, float | None]:
    """The mean of the tasks' means, and the ends of Welch's 95% interval for the luck of the training seeds.

    `scores` has a list of runs for each task, and none is negative. A task with one run leaves no interval.
    """
    from scipy import stats

    mean, counts = float(np.mean([np.mean(runs) for runs in scores])), np.array([len(runs) for runs in scores])
    if counts.min() < 2:
        return mean, None, None
    variances = np.array([np.var(runs, ddof=1) for runs in scores]) / counts
    if variances.sum() < 1e-24:
        return mean, mean, mean
    dof = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()
    half = float(stats.t.ppf(0.975, dof) * math.sqrt(variances.sum()) / len(scores))
    return mean, max(mean - half, 0.0), mean + half


def probability_of_improvement(first: Sequence[Sequence[float]], second: Sequence[Sequence[float]]) -> float:
    """How likely a run of `first` is to beat a run of `second` on a random task. A tie counts half."""
    by_task = [(np.sign(np.subtract.outer(scores, other)).mean() + 1) / 2 for scores, other in zip(first, second)]
    return float(np.mean(by_task))


def are_told_apart(first: Sequence[Sequence[float]], second: Sequence[Sequence[float]]) -> bool:
    """Whether the probability of improvement differs from a half at the 95% level.

    This is a permutation test: within each task, the runs are dealt to the two algorithms at random.
    """
    from scipy import stats

    generator, leads = np.random.default_rng(0), np.zeros(RESAMPLES + 1)
    for scores, other in zip(first, second):
        ranks = stats.rankdata([*scores, *other])
        dealt = np.vstack([ranks, generator.permuted(np.tile(ranks, (RESAMPLES, 1)), axis=1)])
        leads += (dealt[:, : len(scores)] - ranks.mean()).sum(axis=1) / (len(scores) * len(other))
    return bool(np.mean(np.abs(leads) >= abs(leads[0]) - 1e-9) <= 0.05)
