"""A report, and its three renderers: the terminal's text, the page and the CSV.

Each job has one function `report(record) -> Report`. `as_text`, `as_html` and `csv_report` show it.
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

import base64
import csv
import io
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import quote

import jinja2
import rich.table
from rich.console import Console
from rich.rule import Rule
from rich.text import Text

from railgym.utils.text import listing, printable, short_names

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
    beside: Sequence[float | None] = ()  # its figure in each further column
    group: str = ""  # a heading, which the rows that follow each other share


class Bars(NamedTuple):
    """The first ten rows as dots with their intervals, beside a dotted line. Unlike a plot, it fits any screen."""

    caption: str
    rows: Sequence[Bar]
    line: float
    digits: int = 3
    with_places: bool = False
    columns: Sequence[str] = ()  # the headings of any further columns


class Plot(NamedTuple):
    description: str
    draw: "Callable[[], Figure | str]"  # gives a figure of matplotlib, or the text of an SVG file
    captioned: bool = False  # the description stands under it, and it is as narrow as a column of a paper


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
    folded: bool = False  # on the page, until the reader opens it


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


def csv_report(items: Iterable[Mapping[str, Any]]) -> str:
    """With a byte-order mark, without which Excel misreads names that are not ASCII."""
    rows, text = [_columns(item) for item in items], io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows(rows)
    return ("" if text.getvalue().isascii() else "\ufeff") + text.getvalue()


def _columns(item: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for key, value in item.items():
        name = prefix.rstrip("_") if key == "mean" and prefix else prefix + key
        if isinstance(value, Mapping):
            columns |= _columns(value, f"{name}_")
        elif key == "seats" and not prefix:
            for seat, figures in enumerate(value):
                columns |= _columns(figures, f"seat_{seat}_")
        elif not isinstance(value, list):
            columns[as_cell(name)] = as_cell(value) if isinstance(value, str) else value
    return columns


def as_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


MATRIX_UP_TO = 12  # names; more would flood the terminal
TERMINAL_WIDTH = 80  # the columns of a wider matrix are numbered


def as_text(report: Report) -> str:
    lines = [report.title, "", *_lines(report.parts), report.headline, *(note.text for note in report.notes)]
    return "\n".join(map(printable, lines))


def _lines(parts: Iterable[Part]) -> Iterator[str]:
    for part in parts:
        match part:
            case Section(page_only=False):
                yield from _lines(part.parts)
            case Table() if part.rows:
                yield from [f"{part.title}:", *_lay_out(part), ""]
            case Matrix() if len(part.names) <= MATRIX_UP_TO:
                yield from _lines([_as_table(part)])
            case Matrix():
                yield from [f"{part.title}: see the page from --html.", ""]
            case Listing():
                yield from [part.caption, *(f"    {line}" for line in part.lines), ""]


def _as_table(matrix: Matrix) -> Table:
    columns, names = matrix.names, matrix.names
    if max(map(len, names)) + sum(max(len(name), 5) + 2 for name in names) > TERMINAL_WIDTH:
        columns = [str(number) for number in range(1, len(names) + 1)]
        names = [f"{number} {name}" for number, name in zip(columns, names)]
    rows = []
    for name, row in zip(names, matrix.cells):
        cells = [f"{cell.value:.{matrix.digits}f}{'' if cell.sure else '?'}" if cell else "-" for cell in row]
        rows.append([name, *cells])
    return Table(matrix.title, ["", *columns], rows, 1)


def _lay_out(table: Table) -> list[str]:
    """Each cell is a `Text`, in which rich reads no markup, and the console is so wide that nothing wraps."""
    grid = rich.table.Table(box=None, pad_edge=False)
    for column, heading in enumerate(table.header):
        grid.add_column(Text(printable(heading)), justify="left" if column < table.name_columns else "right")
    grid.add_row(*(Rule(characters="-") for _ in table.header))
    for row in table.rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    text = io.StringIO()
    Console(file=text, width=10**9, height=1, color_system=None, force_jupyter=False).print(grid)
    return [line.rstrip() for line in text.getvalue().splitlines()]


def fill(template: str, **values: Any) -> str:
    """Fill a template, whose path is given from arena/. Every value is escaped, with control characters spelt out."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("railgym.arena", ""),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"kind": lambda part: type(part).__name__, "interval": interval, "short": short_names}
    return environment.get_template(template).render(values).lstrip()


def as_html(report: Report, path: Path) -> str:
    """`path` is where the page will lie. Its reviews are written beside it."""

    def write_review(review: Review) -> str | None:
        address = f"{path.stem}-reviews/{review.name}.html"
        try:
            review.save(path.parent / address)
        except (ValueError, OSError) as error:
            warnings.warn(f"{review.name} gets no review: {error}", stacklevel=2)
            return None
        return "./" + quote(os.fsencode(address))

    return fill("reports/page.html", report=report, write_review=write_review, image=_image)


def _image(draw: Callable[[], Any], for_paper: bool = False) -> str:
    from railgym.arena.reports.plots import drawing

    with drawing(for_paper):
        drawn, svg = draw(), io.StringIO()
        if isinstance(drawn, str):
            svg.write(drawn)
        else:
            drawn.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue().encode()).decode()}"
