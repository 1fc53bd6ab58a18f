"""Reports as plain text."""

from collections.abc import Sequence

from rich.cells import cell_len

from railgym.arena.tables import Data, Table, worst_moves

SHOWN_MOVES = 2  # of each agent's worst


def printable(text: object) -> str:
    """Users' text with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def lay_out(table: Table) -> list[str]:
    """Columns that are never cut or wrapped."""
    cells = [[printable(cell) for cell in row] for row in [table.header, *table.rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * width for width in widths])

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return cell + gap if column < table.names else gap + cell

    return ["  ".join(padded(column, cell) for column, cell in enumerate(row)).rstrip() for row in cells]


def report(title: str, tables: Sequence[Table], data: Data) -> str:
    lines = [title, "", *lay_out(tables[0]), ""]
    for table in tables[1:]:
        lines += [f"{table.title}:", *lay_out(table), ""]
    for sentence, position in worst_moves(data, SHOWN_MOVES):
        lines += [sentence, *(f"    {line}" for line in position), ""]
    return "\n".join(map(printable, [*lines, *data["notes"]]))
