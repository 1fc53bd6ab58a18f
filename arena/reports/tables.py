"""Tables of text cells, which the terminal and the page both show."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rich.cells import cell_len

from railgym.utils.text import listing, printable, short_names

TERMINAL_WIDTH = 80


class ReportTable(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    name_columns: int = 2  # this many columns on the left hold names; the others hold numbers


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


def square_table(title: str, names: Sequence[str], cells: Sequence[Sequence[str]]) -> ReportTable:
    """A row and a column for each name. If that is too wide for a terminal, the columns are numbered."""
    table = ReportTable(title, ["", *names], [[name, *row] for name, row in zip(names, cells)], 1)
    if max(map(cell_len, lay_out(table))) <= TERMINAL_WIDTH:
        return table
    room = max(TERMINAL_WIDTH - len(names) * (2 + max(len(cell) for row in cells for cell in row)) - 3, 12)
    short = short_names(names, room)
    rows = [[f"{number} {name}", *row] for number, (name, row) in enumerate(zip(short, cells), 1)]
    return ReportTable(title, ["", *map(str, range(1, len(names) + 1))], rows, 1)


def lay_out(table: ReportTable) -> list[str]:
    """Columns that are never cut or wrapped."""
    cells = [[printable(cell) for cell in row] for row in [table.header, *table.rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * width for width in widths])

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return cell + gap if column < table.name_columns else gap + cell

    return ["  ".join(padded(column, cell) for column, cell in enumerate(row)).rstrip() for row in cells]


def text_report(title: str, tables: Sequence[ReportTable], closing_lines: Sequence[str]) -> str:
    first, *others = tables
    lines = [title, "", *lay_out(first), ""]
    for table in others:
        lines += [f"{table.title}:", *lay_out(table), ""]
    return "\n".join(map(printable, [*lines, *closing_lines]))


def mention(names: Sequence[str], most: int = 3) -> str:
    """Names for a sentence that must stay short."""
    return listing(short_names(names, 64), most)
