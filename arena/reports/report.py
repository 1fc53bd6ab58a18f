"""A report, and its three renderers: the terminal's text, the page and the CSV.

Each job has one function `report(record) -> Report`. `as_text`, `as_html` and `csv_report` show it.
Give them numbers and plain text: the renderers escape it. The class of a part is its kind.

    def report(results):
        return Report(
            title="choo_choo: 1,000 games, seed 0",
            answer=["Ada won, and that is sure at the 95% level.", "Ada scored 0.620."],
            parts=[
                Bars("Scores. The dotted line is a fair share.", [Bar("Ada", 0.62, 0.59, 0.65)], line=0.5),
                Table("Standings", ["agent", "score"], [["Ada", "0.620"], ["Bo", "0.380"]], name_columns=1),
            ],
            notes=["A fair share is 0.500."],
            rows=[{"name": "Ada", "score": {"mean": 0.62, "low": 0.59, "high": 0.65}}],
        )

The page shows every part in order, with the notes after the first two. The terminal shows the tables and the listings.
A table, bars or a section with nothing in it is left out. A phone shows only the first number of a row without
scrolling, so put the one that matters most right after the names.
"""

import base64
import csv
import io
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from string import ascii_lowercase
from typing import Any, NamedTuple
from urllib.parse import quote

import jinja2
import rich.table
from rich.console import Console
from rich.rule import Rule
from rich.text import Text

from railgym.utils import listing, printable, short_names


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    name_columns: int = 2  # this many columns on the left hold names; the others hold numbers
    caption: str = ""  # what the reader needs to know to read it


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
    columns: Sequence[str] = ()  # the headings of any further columns


class Plot(NamedTuple):
    """As narrow as a column of a paper."""

    caption: str
    picture: Callable[[], str]  # gives an SVG file. It is called only for a page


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


Part = Table | Bars | Plot | Listing | Review | Section


class Report(NamedTuple):
    title: str  # what was played
    answer: Sequence[str]  # to the reader's question: the headline, and the sentences under it
    parts: Sequence[Part]
    notes: Sequence[str]
    rows: Iterable[Mapping[str, Any]]  # of the CSV; a generator costs the other renderers nothing


GROUP = "group"  # the heading of a column of letters
MOST_PAIRED = 10  # names in a table of pairs


def group_letters(alike: Sequence[set[int]]) -> tuple[list[str], str]:
    """A compact letter display: a cell for each row, and the sentence that explains the cells.

    `alike` has for each row, best first, the rows that it cannot be told apart from, itself included. That is not
    transitive, so a row can be in several groups. Each letter has its own position in the cells, so that they line up.
    """
    groups: list[set[int]] = []
    for row, others in enumerate(alike):
        for other in sorted(others):
            if not any(row in group and other in group for group in groups):
                group = {row, other}
                for third in sorted(others):
                    if group <= alike[third]:
                        group.add(third)
                groups.append(group)
            if len(groups) > len(ascii_lowercase):
                spans = [f"#{min(rows) + 1}-{max(rows) + 1}" if rows else "" for rows in alike]
                return spans, "Each can be told apart, at the 95% level, from all whose places lie outside its group."
    letters = list(zip(ascii_lowercase, sorted(groups, key=sorted)))
    cells = ["".join(letter if row in group else " " for letter, group in letters) for row in range(len(alike))]
    return cells, "Two that share a letter cannot be told apart at the 95% level, and two that share none can."


def pairs_table(title: str, names: Sequence[str], cells: Sequence[Sequence[str]]) -> Table:
    """A row and a column for each name, best first."""
    short = short_names(names[:MOST_PAIRED], 20)
    caption = f"These are the first {MOST_PAIRED} of {len(names)}. The JSON has all." if names[MOST_PAIRED:] else ""
    return Table(title, ["", *short], [[name, *row[:MOST_PAIRED]] for name, row in zip(short, cells)], 1, caption)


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


def as_text(report: Report) -> str:
    lines = [report.title, "", *_lines(report.parts), *report.answer, *report.notes]
    return "\n".join(map(printable, lines))


def _lines(parts: Iterable[Part]) -> Iterator[str]:
    for part in parts:
        match part:
            case Section(page_only=False):
                yield from _lines(part.parts)
            case Table() if part.rows:
                yield from [f"{part.title}:", *_lay_out(part), *filter(None, [part.caption]), ""]
            case Listing():
                yield from [part.caption, *(f"    {line}" for line in part.lines), ""]


def _lay_out(table: Table) -> list[str]:
    """Each cell is a `Text`, in which rich reads no markup, and the console is so wide that nothing wraps."""
    grid = rich.table.Table(box=None, pad_edge=False)
    for column, heading in enumerate(table.header):
        is_text = column < table.name_columns or heading == GROUP
        grid.add_column(Text(printable(heading)), justify="left" if is_text else "right")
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


def _image(picture: Callable[[], str]) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(picture().encode()).decode()}"
