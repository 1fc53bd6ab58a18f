"""Rows of plain data as CSV. A table inside a row becomes several columns, and a list is left out."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

from railgym.utils.text import printable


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
            columns[as_text(name)] = as_text(value) if isinstance(value, str) else value
    return columns


def as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
