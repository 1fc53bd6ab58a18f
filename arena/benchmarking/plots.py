"""The figures that compare algorithms. Each is as wide as one column of a paper, and reads in grey."""

import contextlib
import io
import math
import os
import sys
import warnings
from collections import defaultdict
from typing import Any

import numpy as np

from railgym.agents.tasks import place_in_reports
from railgym.arena.benchmarking import records
from railgym.arena.benchmarking.runs import on_task, reference_of
from railgym.utils import short_names

# Figures need no back end, but matplotlib cannot be imported while MPLBACKEND names one that it does not know.
_backend = None if "matplotlib" in sys.modules else os.environ.pop("MPLBACKEND", None)
try:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.transforms import blended_transform_factory
finally:
    if _backend:
        os.environ["MPLBACKEND"] = _backend
if _backend:
    with contextlib.suppress(ValueError):
        matplotlib.rcParams["backend"] = _backend  # for the user's plots

LONGEST_LABEL = 32
COLOURS = 10  # more curves than this cannot be told apart
_PAPER = {
    **dict.fromkeys(["font.size", "axes.titlesize", "figure.labelsize", "legend.fontsize"], 7),
    "lines.linewidth": 0.8,
    "lines.markersize": 4.5,
    "lines.markeredgewidth": 0.6,
    "legend.frameon": False,
    "legend.columnspacing": 0.8,
    "legend.handletextpad": 0.2,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "text.parse_math": False,  # no formulas between the dollar signs of a name
    "text.usetex": False,
    "svg.fonttype": "none",  # the browser's fonts draw the names
    "svg.hashsalt": "railgym",
}
WIDTH = 3.3  # inches
MARKERS = "os^Dv*PX<>"
LINEAR_UNDER = 0.01  # a log scale has no 0, so the axis of exploitability is linear under this


def draw(results: records.BenchmarkResults, name: str, file_format: str) -> bytes:
    """The file of the figure with this name."""
    make, file = {"ranking": ranking, "curves": curves, "cross-play": cross_play}[name], io.BytesIO()
    with matplotlib.rc_context(_PAPER), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        metadata = {"Date": None} if file_format == "svg" else {}
        make(results).savefig(file, format=file_format, dpi=300, metadata=metadata)
    return file.getvalue()


def ranking(results: records.BenchmarkResults) -> Figure:
    looks, groups = _looks(results), results.groups()
    figure = Figure((WIDTH, 0.8 + 0.17 * (len(looks) + len(groups))), layout="constrained")
    axes, names = figure.subplots(), list[str]()
    for heading, group in groups.items():
        if len(groups) > 1:
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            place = blended_transform_factory(figure.transFigure, axes.transData)
            axes.text(0.01, len(names), heading, transform=place, va="center", weight="bold", bbox=box, in_layout=False)
            names.append("")
        for algorithm in (algorithm for algorithm in group if algorithm.name in looks):
            row = records.Figure(len(names), None, None)
            _draw_point(axes, results.overall(algorithm), row, looks[algorithm.name] | {"label": ""})
            names.append(algorithm.name)
    labels = [label if name else "" for name, label in zip(names, short_names(names, LONGEST_LABEL))]
    axes.set_yticks(range(len(names)), labels)
    axes.tick_params("y", length=0)
    axes.set_ylim(len(names) - 0.5, -0.5)
    _draw_baselines(axes.axvline, results, results.compared_tasks or [])
    return _finish(figure, figure.supxlabel, results.measure())


def curves(results: records.BenchmarkResults) -> Figure:
    tasks, looks = sorted(results.compared_tasks or [], key=place_in_reports), _looks(results)
    rows, measure = math.ceil(len(tasks) / 2), records.BY_EXPLOITABILITY if results.ranked_by else records.BY_SCORE
    figure = Figure((WIDTH, max(1.2 + 1.3 * rows, 3)), layout="constrained")
    panels = figure.subplots(rows, min(len(tasks), 2), sharey=bool(results.ranked_by), squeeze=False).ravel()
    for axes, task in zip(panels, tasks):
        for algorithm in (algorithm for algorithm in results.best_first() if algorithm.name in looks):
            _draw_curve(axes, on_task(algorithm.runs, task), measure, looks[algorithm.name])
        axes.set(title=task, xscale="log" if axes.dataLim.x1 > 10 * axes.dataLim.x0 else "linear")
        axes.xaxis.set_major_formatter(lambda steps, _: f"{steps / 1000:g}k")
        _draw_baselines(axes.axhline, results, [task])
    panels[-1].set_visible(len(panels) == len(tasks))
    if results.ranked_by:
        panels[0].set_yscale("symlog", linthresh=LINEAR_UNDER, linscale=0.4)
        panels[0].set_yticks([0, 0.01, 0.03, 0.1, 0.3], ["0", "0.01", "0.03", "0.1", "0.3"])
        panels[0].set_ylim(-LINEAR_UNDER / 5, 0.8)  # on no rung can a seat gain more
    figure.supxlabel("Steps of training")
    return _finish(figure, figure.supylabel, measure)


def _draw_curve(axes: Any, runs: list[records.Run], measure: str, look: dict[str, Any]) -> None:
    """A marker is the mean of the runs' first measurements, their second, and so on. The band is their range."""
    by_length = defaultdict(list)
    for run in runs:
        if points := [(at.steps, getattr(at, measure)) for at in run.curve if getattr(at, measure) is not None]:
            by_length[len(points)].append(points)
    for alike in by_length.values():  # a run with another number of measurements has a line of its own
        steps, values = np.transpose(alike)
        axes.plot(steps.mean(1), values.mean(1), markersize=3, **look)
        axes.fill_between(steps.mean(1), values.min(1), values.max(1), color=look["color"], alpha=0.15, linewidth=0)


def cross_play(results: records.BenchmarkResults) -> Figure:
    figure, looks = Figure((WIDTH, 3), layout="constrained"), _looks(results)
    scores = {row.name: row.score for row in results.cross_play.algorithms} if results.cross_play else {}
    axes = figure.add_subplot(ylabel="Score in cross-play, over a fair share")
    for algorithm in results.best_first():
        if algorithm.name in scores and algorithm.name in looks:
            _draw_point(axes, results.overall(algorithm), scores[algorithm.name], looks[algorithm.name])
    _draw_baselines(axes.axvline, results, results.compared_tasks or [])
    return _finish(figure, figure.supxlabel, results.measure())


def _looks(results: records.BenchmarkResults) -> dict[str, dict[str, Any]]:
    """For the best ten. Those that plan have hollow markers and dashed lines."""
    looks, planners = {}, results.groups().get(records.PLANNING, [])
    for number, algorithm in enumerate(results.best_first()[:COLOURS]):
        kind = {"linestyle": "--", "markerfacecolor": "white"} if algorithm in planners else {}
        label = f" {algorithm.name}"  # matplotlib hides a label that starts with _
        looks[algorithm.name] = {"color": f"C{number}", "marker": MARKERS[number], "label": label} | kind
    return looks


def _draw_point(axes: Any, x: records.Figure, y: records.Figure, look: dict[str, Any]) -> None:
    """With any intervals. matplotlib leaves out an end that is None."""
    axes.plot([x.low, x.high], [y.mean, y.mean], [x.mean, x.mean], [y.low, y.high], color=look["color"])
    axes.plot(x.mean, y.mean, **look | {"linestyle": "none"})


def _draw_baselines(draw_line: Any, results: records.BenchmarkResults, tasks: list[str]) -> None:
    values, known = {reference_of(results): 1.0}, [results.baselines.get(task, {}) for task in tasks]
    if results.ranked_by:
        names = [name for name in known[0] if all(name in rung for rung in known)]
        values = {name: float(np.mean([rung[name] for rung in known])) for name in names}
    for (name, value), dashes in zip(values.items(), (":", "-.")):
        draw_line(value, color="black", linestyle=dashes, label=f" {name}", zorder=1)


def _finish(figure: Any, label_axis: Any, measure: str) -> Figure:
    label_axis(measure[0].upper() + measure[1:].replace("_", " "))
    keys: dict[str, Any] = {}
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
        lines, names = axes.get_legend_handles_labels()
        keys.update(zip(names, lines))
    if keys:
        names = short_names(list(keys), LONGEST_LABEL)
        columns = max(1, min(4, 60 // (max(map(len, names)) + 5)))
        figure.legend(keys.values(), names, loc="outside upper center", ncols=columns)
    return figure
