"""A report as text for the terminal. It is the same at every width, and has no colours."""

import io
from collections.abc import Iterable, Iterator

import rich.table
from rich.console import Console
from rich.rule import Rule
from rich.text import Text

from railgym.arena.reports.model import Listing, Matrix, Part, Report, Section, Table
from railgym.utils.text import printable

MATRIX_UP_TO = 12  # names; more would flood the terminal
SHOWN_LINES = 30  # of a listing
NAMED_COLUMNS_UP_TO = 50  # letters in all the names of a matrix; past that, its columns are numbered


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
                yield from [part.caption, *(f"    {line}" for line in part.lines[:SHOWN_LINES])]
                if len(part.lines) > SHOWN_LINES:
                    yield f"    ({len(part.lines) - SHOWN_LINES} more lines are in the HTML report)"
                yield ""


def _as_table(matrix: Matrix) -> Table:
    columns, names = matrix.names, matrix.names
    if len("".join(names)) > NAMED_COLUMNS_UP_TO:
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
