"""Reports as CSV: a row for each agent, or for each line of a benchmark."""

import csv
import io
from collections.abc import Mapping
from typing import Any

from railgym.arena.reports.content import ResultData, is_benchmark
from railgym.utils.text import printable


def as_csv(data: ResultData) -> str:
    """With a byte-order mark, without which Excel misreads names that are not ASCII."""
    items = data["lines" if is_benchmark(data) else "agents"]
    if not items:  # only stored benchmarks were compared
        items = [{"algorithm": own["name"], **run} for own in data["algorithms"] for run in own["runs"]]
    rows = [{"number": number, **_columns(item)} for number, item in enumerate(items, 1)]
    text = io.StringIO()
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
            columns[_as_text(name)] = _as_text(value) if isinstance(value, str) else value
    return columns


def _as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
