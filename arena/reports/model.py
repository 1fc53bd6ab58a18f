"""What a report holds, apart from how it looks.

Each job has one function `report(record) -> Report`. `text.as_text`, `html.as_html` and `csv.csv_report` show it.
Give them numbers and plain text: the renderers escape it. The class of a part is its kind.

    def report(results):
        def curves():  # called only for a page, so matplotlib is imported here
            from railgym.arena.reports.plots import learning_curves

            return learning_curves([(run.name, run.curve) for run in results.runs])

        return Report(
            title="choo_choo: 1,000 games, seed 0",
            headline="Ada won, and that is sure.",
            parts=[
                Bars("Scores. The dotted line is a fair share.", [Bar("Ada", 0.62, 0.59, 0.65)], line=0.5),
                Table("Standings", ["agent", "score"], [["Ada", "0.620"], ["Bo", "0.380"]], name_columns=1),
                Matrix("Row beats column", ["Ada", "Bo"], [[None, Chance(0.62)], [Chance(0.38), None]]),
                Section("Each task", [Section("wishes-2p", [Plot("Learning curves", curves)])], cards=True),
            ],
            notes=[Note("Ada scored 0.620.", "answer"), Note("A fair share is 0.500.")],
            settings={"versions": results.versions},
            rows=[{"name": "Ada", "score": {"mean": 0.62, "low": 0.59, "high": 0.65}}],
        )

The page shows every part in order, with the remarks after the first two. The terminal shows the tables, the matrices
and the listings. A table, bars or a section with nothing in it is left out.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from railgym.utils.text import listing, short_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    name_columns: int = 2  # this many columns on the left hold names; the others hold numbers


class Chance(NamedTuple):
    value: float
    sure: bool = True  # else it is shown with a question mark


class Matrix(NamedTuple):
    """A row and a column for each name. On the page, a cell is blue above `even` and red below."""

    title: str
    names: Sequence[str]
    cells: Sequence[Sequence[Chance | None]]
    digits: int = 2
    even: float = 0.5


class Bar(NamedTuple):
    name: str
    mean: float
    low: float | None = None
    high: float | None = None


class Bars(NamedTuple):
    """The first ten rows as dots with their intervals, beside a dotted line. Unlike a plot, it fits any screen."""

    caption: str
    rows: Sequence[Bar]
    line: float
    digits: int = 3
    with_places: bool = False


class Plot(NamedTuple):
    description: str
    draw: "Callable[[], Figure | str]"  # gives a figure of matplotlib, or the text of an SVG file
    wide: bool = False  # it then has a heading, and scrolls sideways on a phone, so that its text stays readable


class Listing(NamedTuple):
    """A sentence, and under it any lines whose spacing matters, such as a board."""

    caption: str
    lines: Sequence[str] = ()
    folded: bool = False  # on the page, until the reader opens it
    picture: Callable[[], str] | None = None  # gives an SVG file, which the page shows in place of the lines


class Review(NamedTuple):
    """A link to a page that is written beside the report's."""

    text: str
    name: str  # of its file, without the ending
    save: Callable[[Path], None]


class Section(NamedTuple):
    title: str  # only the page shows it, and it may be empty
    parts: "Sequence[Part]"
    cards: bool = False  # its parts lie side by side, where there is room
    page_only: bool = False


Part = Table | Matrix | Bars | Plot | Listing | Review | Section


class Note(NamedTuple):
    text: str
    kind: Literal["answer", "remark"] = "remark"  # an answer stands under the headline, and a remark under "Notes"


class Report(NamedTuple):
    title: str  # what was played
    headline: str  # the answer to the reader's question
    parts: Sequence[Part]
    notes: Sequence[Note]
    settings: Mapping[str, Any]  # at the foot of the page
    rows: Iterable[Mapping[str, Any]]  # of the CSV; a generator costs the other renderers nothing


def interval(figure: Any, digits: int = 3) -> str:
    """Of any record with a `low` and a `high`."""
    if figure.low is None or figure.high is None:
        return "-"
    return f"{figure.low:.{digits}f} to {figure.high:.{digits}f}"


def as_share(mean: float, figure: Any) -> list[str]:
    """A mean and its interval. A luck-adjusted score can lie a little outside 0 to 1; only what is shown is cut."""
    ends = [mean] if figure.low is None or figure.high is None else [mean, figure.low, figure.high]
    shown = [f"{min(max(value, 0.0), 1.0):.4f}" for value in ends]
    return [shown[0], " to ".join(shown[1:]) or "-"]


def mention(names: Sequence[str], most: int = 3) -> str:
    """Names for a sentence that must stay short."""
    return listing(short_names(names, 64), most)
