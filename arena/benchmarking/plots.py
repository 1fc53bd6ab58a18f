"""The plot that compares algorithms: their order, how often each beats each, and their learning curves."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from railgym.agents.tasks import place_in_reports
from railgym.arena.benchmarking.records import BY_EXPLOITABILITY, COSTS, Algorithm, BenchmarkResults, references_on
from railgym.arena.benchmarking.report import chances_to_beat
from railgym.arena.reports.plots import FIGURE_WIDTH, labels, legend_labels, style
from railgym.utils.text import printable

_CURVE_POINTS = 50
_NOTE_WIDTH, _NOTE_HEIGHT = 145, 0.14  # letters in a line, and its inches
_LONGEST_NOTE = 600
_RUNGS_IN_A_ROW = 4
FLOOR = 1e-4  # a log scale has no 0, so less exploitability is drawn as this


def comparison(results: BenchmarkResults) -> Figure:
    if not results.compared_tasks:
        raise ValueError("no task was trained by every algorithm, so there is nothing to plot")
    algorithms, is_ladder = results.best_first(), results.ranked_by == BY_EXPLOITABILITY
    tasks = sorted(results.compared_tasks, key=place_in_reports)
    notes = [*results.notes, *([f"Exploitability under {FLOOR} is drawn as {FLOOR}."] if is_ladder else [])]
    notes = [textwrap.shorten(printable(note), _LONGEST_NOTE) for note in notes]
    lines = [line for note in notes for line in textwrap.wrap(note, _NOTE_WIDTH)]
    rung_rows = math.ceil(len(tasks) / _RUNGS_IN_A_ROW) if is_ladder and len(tasks) > 1 else 0
    heights = (1 + 0.35 * len(algorithms), 3, 1.9 * rung_rows + 0.01, _NOTE_HEIGHT * (len(lines) + 1))
    figure = Figure(figsize=(FIGURE_WIDTH, sum(heights)), layout="constrained")
    rows = figure.add_gridspec(4, 1, height_ratios=heights)
    top, middle, by_rung, bottom = (figure.add_subfigure(rows[row]) for row in range(4))
    bottom.text(0.01, 0.95, "\n".join(lines), va="top", fontsize=7.5)
    ranking, matrix = top.subplots(1, 2, width_ratios=(3, 2))
    _draw_ranking(ranking, results, algorithms, is_ladder)
    _draw_matrix(matrix, results)
    panels = middle.subplots(1, len(COSTS), sharey=True)
    averaged = _with_whole_curves(algorithms, tasks) if is_ladder else tasks
    for axes, cost in zip(panels, COSTS):
        _draw_curves(axes, algorithms, averaged, cost, is_ladder)
    which = "" if averaged == tasks else f"\non {len(averaged)} of {len(tasks)} rungs"
    panels[0].set_ylabel(f"Mean exploitability{which}" if is_ladder else "IQM of the normalised score")
    if rung_rows:
        _draw_rungs(by_rung.subplots(rung_rows, _RUNGS_IN_A_ROW, sharey=True).ravel(), algorithms, tasks)
    keys = [Line2D([], [], color=f"C{number}") for number in range(len(algorithms))]
    names = legend_labels([algorithm.name for algorithm in algorithms])
    if not is_ladder:
        keys, names = [*keys, Line2D([], [], color="grey", linestyle=":")], [*names, references_on(tasks)]
    middle.legend(keys, names, loc="outside lower center", ncols=min(len(keys), 4), frameon=False)
    return figure


def _with_whole_curves(algorithms: Sequence[Algorithm], tasks: Sequence[str]) -> Sequence[str]:
    """A mean is fair only over rungs on which every point of every run was measured."""
    runs = [run for algorithm in algorithms for run in algorithm.runs]
    gaps = {run.task for run in runs if any(point.exploitability is None for point in run.curve)}
    return [task for task in tasks if task not in gaps] or tasks


def _draw_ranking(axes: Axes, results: BenchmarkResults, algorithms: Sequence[Algorithm], is_ladder: bool) -> None:
    for row, algorithm in enumerate(algorithms):
        figure = results.overall(algorithm)
        axes.plot(figure.mean, row, "o", color=f"C{row}")
        if figure.low is not None and figure.high is not None:
            axes.plot([figure.low, figure.high], [row, row], color=f"C{row}", linewidth=3, alpha=0.6)
    axes.set_yticks(range(len(algorithms)), labels([algorithm.name for algorithm in algorithms]))
    measure = "Mean exploitability (less is better)" if is_ladder else "IQM of the normalised score"
    axes.set(ylim=(len(algorithms) - 0.5, -0.5), xlabel=f"{measure}, with its 95% interval")
    axes.axvline(0 if is_ladder else 1, color="grey", linestyle=":")
    style(axes)


def _draw_matrix(axes: Axes, results: BenchmarkResults) -> None:
    title, names, cells, *_ = chances_to_beat(results)
    odds = np.array([[cell.value if cell else np.nan for cell in row] for row in cells])
    axes.imshow(odds, cmap="RdBu", vmin=-0.3, vmax=1.3, aspect="auto", interpolation="none")
    for row, column in np.argwhere(~np.isnan(odds)):
        text = f"{odds[row, column]:.2f}{'' if cells[row][column].sure else '?'}"
        axes.text(column, row, text, ha="center", va="center", fontsize=min(10, 48 / len(names)))
    numbers = [str(number) for number in range(1, len(names) + 1)]
    is_short = len(names) * max(map(len, names)) <= 36  # else the ranking beside it has the names, in the same order
    axes.set_xticks(range(len(names)), labels(names) if is_short else numbers)
    axes.set_yticks(range(len(names)), labels(names) if is_short else numbers)
    axes.set_xlabel(title)


def _draw_rungs(panels: Sequence[Axes], algorithms: Sequence[Algorithm], tasks: Sequence[str]) -> None:
    for axes, task in zip(panels, tasks):
        _draw_curves(axes, algorithms, [task], "steps", is_ladder=True)
        axes.set_title(printable(task), fontsize=9)
    for axes in panels[::_RUNGS_IN_A_ROW]:
        axes.set_ylabel("Exploitability")
    for axes in panels[len(tasks) :]:
        axes.set_visible(False)


def _draw_curves(axes: Axes, algorithms: Sequence[Algorithm], tasks: Sequence[str], cost: str, is_ladder: bool) -> None:
    """A curve starts once every run has been scored. A run keeps its last score after it has ended."""
    from scipy import stats

    (title, unit), measure = COSTS[cost], "exploitability" if is_ladder else "normalised_score"
    for number, algorithm in enumerate(algorithms):
        by_point = [
            [(getattr(point, cost), getattr(point, measure)) for point in run.curve]
            for run in algorithm.runs
            if run.task in tasks
        ]
        known = [[(x / unit, y) for x, y in points if x and y is not None] for points in by_point]
        curves = [np.array(points) for points in known if points]
        if curves:
            first, last = (max(curve[end, 0] for curve in curves) for end in (0, -1))
            budgets = np.linspace(first, last, _CURVE_POINTS)
            if is_ladder:  # between two measurements, a run's line is straight on the log scale
                logs = [np.interp(budgets, curve[:, 0], np.log(curve[:, 1].clip(FLOOR))) for curve in curves]
                scores = np.exp(logs).mean(axis=0)
            else:
                scores = stats.trim_mean([np.interp(budgets, *curve.T) for curve in curves], 0.25)
            axes.plot(budgets, scores, color=f"C{number}", marker="o", markevery=[-1], markersize=4)
    if is_ladder:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
        low, high = axes.get_ylim()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high > 20 * low else (1, 1.5, 2, 3, 4, 6, 8)))
    else:
        axes.axhline(1, color="grey", linestyle=":")
    axes.set(xlabel=title.capitalize(), xlim=(0, None))
    style(axes)
