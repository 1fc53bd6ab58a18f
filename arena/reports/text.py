"""Reports as plain text."""

from rich.cells import cell_len

from railgym.arena.reports.algorithms import algorithm_tables
from railgym.arena.reports.content import ReportTable, ResultData, report_tables, report_title, worst_moves
from railgym.arena.reports.marks import feedback_lines, marks_tables
from railgym.utils.text import printable

SHOWN_MOVES = 2  # of each agent's worst
SHOWN_FEEDBACK = 3  # agents; more would flood the terminal
SHOWN_LINES = 30  # of each


def lay_out(table: ReportTable) -> list[str]:
    """Columns that are never cut or wrapped."""
    cells = [[printable(cell) for cell in row] for row in [table.header, *table.rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * width for width in widths])

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return cell + gap if column < table.name_columns else gap + cell

    return ["  ".join(padded(column, cell) for column, cell in enumerate(row)).rstrip() for row in cells]


def as_text(data: ResultData) -> str:
    first, *others = report_tables(data) + marks_tables(data) + algorithm_tables(data)
    lines = [report_title(data), "", *lay_out(first), ""]
    for table in others:
        lines += [f"{table.title}:", *lay_out(table), ""]
    for sentence, position in worst_moves(data, SHOWN_MOVES):
        lines += [sentence, *(f"    {line}" for line in position), ""]
    return "\n".join(map(printable, [*lines, *_feedback(data), *data["notes"]]))


def _feedback(data: ResultData) -> list[str]:
    told = [agent for agent in data.get("agents", []) if agent.get("feedback")]
    if len(told) > SHOWN_FEEDBACK:
        return [f"{len(told)} entries failed or printed. The files from --feedback and --html tell about each.", ""]
    lines = []
    for agent in told:
        own = feedback_lines(agent)
        rest = [f"    ({len(own) - SHOWN_LINES} more lines are in the HTML report)"] if len(own) > SHOWN_LINES else []
        lines += [f"About {agent['name']}:", *own[:SHOWN_LINES], *rest, ""]
    return lines
