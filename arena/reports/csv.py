"""Reports as CSV: a row for each agent and skipped item, or for each line of a benchmark; and the marks sheet."""

import csv
import io
from collections.abc import Mapping
from typing import Any

from railgym.arena.reports.content import ResultData, is_benchmark
from railgym.arena.reports.marks import marks_rows
from railgym.utils.text import printable

_NOT_COLUMNS = ("feedback", "against_greedy")  # they have reports of their own


def as_csv(data: ResultData) -> str:
    items = data["lines" if is_benchmark(data) else "agents"]
    if not items:  # only stored benchmarks were compared
        items = [{"algorithm": own["name"], **run} for own in data["algorithms"] for run in own["runs"]]
    rows = [{"number": number, **_columns(item)} for number, item in enumerate(items, 1)]
    rows += [_columns({"name": own["name"], "fault": f"skipped: {own['reason']}"}) for own in data.get("skipped") or []]
    return _write(rows)


def marks_as_csv(data: ResultData) -> str:
    return _write([_columns(row) for row in marks_rows(data)])


def _write(rows: list[dict[str, Any]]) -> str:
    """With a byte-order mark, without which Excel misreads names that are not ASCII."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows(rows)
    return ("" if text.getvalue().isascii() else "\ufeff") + text.getvalue()


def _columns(item: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for key, value in item.items():
        name = prefix.rstrip("_") if key == "mean" and prefix else prefix + key
        if key in _NOT_COLUMNS:
            continue
        if isinstance(value, Mapping):
            columns |= _columns(value, f"{name}_")
        elif key == "seats" and not prefix:
            for seat, figures in enumerate(value):
                columns |= _columns(figures, f"seat_{seat}_")
        elif not isinstance(value, list):
            columns[_as_text(name)] = _as_text(value) if isinstance(value, str) else value
    return columns


def _as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
