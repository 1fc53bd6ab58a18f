"""The plots of a report."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from railgym.arena.reports.content import ResultData, ranked
from railgym.utils.text import printable

FIGURE_WIDTH = 8.5  # inches
LONGEST_LABEL = 32
BLUE = "#2563a8"


@contextlib.contextmanager
def names_as_text() -> Iterator[None]:
    """No formulas between dollar signs; in an SVG file, the browser's fonts draw the names."""
    style = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none", "svg.hashsalt": "railgym"}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _axes(height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(FIGURE_WIDTH, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def label(name: object) -> str:
    text = printable(name)
    return text if len(text) <= LONGEST_LABEL else f"…{text[1 - LONGEST_LABEL :]}"


def _name_rows(axes: Axes, agents: Sequence[tuple[int, ResultData]]) -> None:
    axes.set_yticks(range(len(agents)), [f"{label(agent['name'])}  #{number}" for number, agent in agents])
    axes.set_ylim(len(agents) - 0.5, -0.5)


def _error_bars(axes: Axes, rows: Sequence[float], figures: Sequence[ResultData], centre: str, **style: object) -> None:
    middle = np.array([figure[centre] for figure in figures])
    errors = np.abs(np.array([[figure["low"], figure["high"]] for figure in figures]).T - middle)
    axes.errorbar(middle, rows, xerr=errors, fmt="o", markersize=4, capsize=2, **style)  # type: ignore[arg-type]
    axes.grid(axis="x", alpha=0.3)


def ratings(data: ResultData) -> Figure:
    agents = sorted(ranked(data), key=lambda pair: -pair[1]["rating"]["mean"])
    figure, axes = _axes(1 + 0.25 * len(agents))
    _error_bars(axes, range(len(agents)), [agent["rating"] for _, agent in agents], "mean", color=BLUE)
    _name_rows(axes, agents)
    axes.set_xlabel("Rating on the Elo scale, with its 95% interval")
    return figure


def matrix(data: ResultData) -> Figure:
    agents = ranked(data)
    size = len(agents)
    row_of = {number - 1: row for row, (number, _) in enumerate(agents)}
    ahead = np.full((size, size), np.nan)
    for row, (_, agent) in enumerate(agents):
        for rival in agent["versus"]:
            ahead[row, row_of[rival["agent"]]] = rival["ahead"]["mean"]
    figure, axes = _axes(min(1.4 + 0.45 * size, 1.4 + 0.15 * max(size, 36)))
    image = axes.imshow(ahead, cmap="RdBu", vmin=0, vmax=1, aspect="auto", interpolation="none")
    figure.colorbar(image, label="Row ahead of column")
    _name_rows(axes, agents)
    axes.set_xticks(range(size), [f"#{number}" for number, _ in agents], rotation=90 if size > 16 else 0)
    axes.tick_params("x", labelsize=min(10, 400 / size))
    if size <= 12:  # more leave no room for numbers in the cells
        for row, column in np.argwhere(~np.isnan(ahead)):
            colour = "white" if abs(ahead[row, column] - 0.5) > 0.3 else "black"
            axes.text(column, row, f"{ahead[row, column]:.2f}", ha="center", va="center", color=colour)
    return figure


def seats(data: ResultData) -> Figure:
    agents = ranked(data)
    players = len(agents[0][1]["seats"])
    figure, axes = _axes(1.4 + (0.16 + 0.08 * players) * len(agents))
    for seat in range(players):
        rows = [row + 0.7 * ((seat + 0.5) / players - 0.5) for row in range(len(agents))]
        _error_bars(axes, rows, [agent["seats"][seat] for _, agent in agents], "score", label=f"player_{seat}")
    axes.axvline(1 / players, color="grey", linestyle=":")
    _name_rows(axes, agents)
    axes.set_xlabel("Score in each seat, with its 95% interval; the dotted line is a fair share")
    figure.legend(loc="outside upper right", ncols=players, frameon=False)
    return figure


def curves(runs: Sequence[ResultData]) -> Figure:
    figure, axes = _axes(3.6)
    lines = []
    for run in runs:
        scores = [point["score"] if point.get("greedy") is None else point["greedy"] for point in run["curve"]]
        lines += axes.plot([point["steps"] / 1e6 for point in run["curve"]], scores, marker=".")
    axes.set(xlabel="Million steps of training", ylabel="Score against greedy")
    axes.grid(alpha=0.3)
    if len(runs) <= 10:
        figure.legend(lines, [f" {label(run['name'])}" for run in runs], loc="outside right upper", frameon=False)
    return figure
