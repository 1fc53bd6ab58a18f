"""The plot that compares algorithms: their IQMs, how often each beats each, and their learning curves."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from railgym.arena.benchmarking.records import REFERENCE, Algorithm, BenchmarkResults
from railgym.arena.benchmarking.report import best_first, chance_to_beat
from railgym.arena.reports.plots import FIGURE_WIDTH, label
from railgym.utils.text import printable

_BUDGETS = {
    "seconds": ("Seconds", 1),
    "steps": ("Million steps", 1e6),
    "simulator_calls": ("Million simulator calls", 1e6),
}
_CURVE_POINTS = 50
_NOTE_WIDTH, _NOTE_HEIGHT = 145, 0.14  # letters in a line, and its inches
_LONGEST_NOTE = 600


def comparison(results: BenchmarkResults) -> Figure:
    algorithms = [algorithm for algorithm in best_first(results) if algorithm.iqm is not None]
    if not algorithms:
        raise ValueError("no task was trained by every algorithm, so there is nothing to plot")
    height = 1 + 0.35 * len(algorithms)
    notes = [textwrap.shorten(printable(note), _LONGEST_NOTE) for note in results.notes]
    lines = [line for note in notes for line in textwrap.wrap(note, _NOTE_WIDTH)]
    heights = (height, 3, _NOTE_HEIGHT * (len(lines) + 1))
    figure = Figure(figsize=(FIGURE_WIDTH, sum(heights)), layout="constrained")
    rows = figure.add_gridspec(3, 1, height_ratios=heights)
    figure.add_subfigure(rows[2]).text(0.01, 0.95, "\n".join(lines), va="top", fontsize=7.5)
    top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    ranking, matrix = top.subplots(1, 2, width_ratios=(3, 2))
    _draw_ranking(ranking, algorithms)
    _draw_matrix(matrix, results, algorithms)
    panels = bottom.subplots(1, len(_BUDGETS), sharey=True)
    for axes, key in zip(panels, _BUDGETS):
        _draw_curves(axes, algorithms, results.compared_tasks or [], key)
    panels[0].set_ylabel("IQM of the normalised score")
    keys = [Line2D([], [], color=f"C{number}") for number in range(len(algorithms))]
    keys.append(Line2D([], [], color="grey", linestyle=":"))
    names = [f" {label(algorithm.name)}" for algorithm in algorithms]  # matplotlib hides a name that starts with _
    bottom.legend(keys, [*names, REFERENCE], loc="outside lower center", ncols=min(len(keys), 5), frameon=False)
    for axes in (ranking, *panels):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
    return figure


def _draw_ranking(axes: Axes, algorithms: Sequence[Algorithm]) -> None:
    for row, algorithm in enumerate(algorithms):
        axes.plot(algorithm.iqm or 0, row, "o", color=f"C{row}")
        if algorithm.low is not None and algorithm.high is not None:
            axes.plot([algorithm.low, algorithm.high], [row, row], color=f"C{row}", linewidth=3, alpha=0.6)
    axes.set_yticks(range(len(algorithms)), [label(algorithm.name) for algorithm in algorithms])
    axes.set(ylim=(len(algorithms) - 0.5, -0.5), xlabel="IQM of the normalised score, with its 95% interval")
    axes.axvline(1, color="grey", linestyle=":")


def _draw_matrix(axes: Axes, results: BenchmarkResults, algorithms: Sequence[Algorithm]) -> None:
    names = [algorithm.name for algorithm in algorithms]
    cells = [[chance_to_beat(results, own, other) for other in algorithms] for own in algorithms]
    odds = np.array([[np.nan if cell == "-" else float(cell.rstrip("?")) for cell in row] for row in cells])
    axes.imshow(odds, cmap="RdBu", vmin=-0.3, vmax=1.3, aspect="auto", interpolation="none")
    for row, column in np.argwhere(~np.isnan(odds)):
        axes.text(column, row, cells[row][column], ha="center", va="center")
    axes.set_xticks(range(len(names)), map(label, names), rotation=0 if sum(map(len, names)) < 30 else 30)
    axes.set_yticks(range(len(names)), map(label, names))
    axes.set_xlabel("Probability that row beats column")


def _draw_curves(axes: Axes, algorithms: Sequence[Algorithm], tasks: Sequence[str], key: str) -> None:
    """A curve starts once every run has been scored. A run keeps its last score after it has ended."""
    from scipy import stats

    title, unit = _BUDGETS[key]
    for number, algorithm in enumerate(algorithms):
        curves = [
            np.array([(getattr(point, key) / unit, point.normalised_score) for point in run.curve])
            for run in algorithm.runs
            if run.task in tasks and run.curve and all(getattr(point, key) for point in run.curve)
        ]
        if curves:
            first, last = (max(curve[end, 0] for curve in curves) for end in (0, -1))
            budgets = np.linspace(first, last, _CURVE_POINTS)
            scores = stats.trim_mean([np.interp(budgets, *curve.T) for curve in curves], 0.25)
            axes.plot(budgets, scores, color=f"C{number}", marker="o", markevery=[-1], markersize=4)
    axes.axhline(1, color="grey", linestyle=":")
    axes.set(xlabel=title, xlim=(0, None))
