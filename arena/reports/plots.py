"""What the plots of all reports share."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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


def new_axes(height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(FIGURE_WIDTH, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def label(name: object) -> str:
    text = printable(name)
    return text if len(text) <= LONGEST_LABEL else f"…{text[1 - LONGEST_LABEL :]}"


def learning_curves(runs: Sequence[tuple[str, Sequence[Mapping[str, float]]]]) -> Figure:
    """`runs` has each run's name, and the points of its curve."""
    figure, axes = new_axes(3.6)
    lines = []
    for _, curve in runs:
        scores = [point.get("greedy", point["score"]) for point in curve]
        lines += axes.plot([point["steps"] / 1e6 for point in curve], scores, marker=".")
    axes.set(xlabel="Million steps of training", ylabel="Score against greedy")
    axes.grid(alpha=0.3)
    if len(runs) <= 10:
        figure.legend(lines, [f" {label(name)}" for name, _ in runs], loc="outside right upper", frameon=False)
    return figure
