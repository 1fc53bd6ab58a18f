"""What the plots of all reports share."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence

from railgym.utils.text import short_names

# Reports need no back end, but matplotlib cannot be imported while MPLBACKEND names one that it does not know.
_backend = None if "matplotlib" in sys.modules else os.environ.pop("MPLBACKEND", None)
try:
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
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
}


@contextlib.contextmanager
def drawing(for_paper: bool) -> Iterator[None]:
    """No formulas between dollar signs; in an SVG file, the browser's fonts draw the names."""
    style = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none", "svg.hashsalt": "railgym"}
    with matplotlib.rc_context(style | (_PAPER if for_paper else {})), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def style(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)


def labels(names: Sequence[str]) -> list[str]:
    return short_names(names, LONGEST_LABEL)


def learning_curves(runs: Sequence[tuple[str, Sequence[Mapping[str, float]]]]) -> Figure:
    """`runs` has each run's name, and the points of its curve."""
    figure = Figure(figsize=(5.2, 2.7), layout="constrained")  # it fits a phone
    axes = figure.subplots()
    style(axes)
    lines = []
    for _, curve in runs:
        scores = [point.get("greedy", point["score"]) for point in curve]
        lines += axes.plot([point["steps"] / 1e6 for point in curve], scores, marker=".")
    axes.set(xlabel="Million steps of training", ylabel="Score against greedy")
    if len(runs) <= COLOURS:
        names = [f" {name}" for name in short_names([name for name, _ in runs], 18)]  # else a leading _ hides a label
        figure.legend(lines, names, loc="outside right upper", frameon=False)
    return figure
