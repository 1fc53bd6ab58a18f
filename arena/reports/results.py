"""The outcome of a tournament or a benchmark: a plain, versioned JSON document with a few conveniences."""

import copy
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from railgym.arena.reports import schema
from railgym.arena.reports.csv import as_csv
from railgym.arena.reports.text import as_text
from railgym.utils import files
from railgym.utils.validation import error_context

RESULTS_VERSION = 1
MAX_BYTES = 256 * files.MEGABYTE


class Results(Mapping[str, Any]):
    """Reads like its JSON, as in `results["agents"][0]["score"]`; printing it gives the tables."""

    def __init__(self, data: dict[str, Any]) -> None:
        self._data = data

    def __getitem__(self, key: str) -> Any:
        return self._data[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    @property
    def agents(self) -> list[SimpleNamespace]:
        """A tournament's, in the order given, each with `name`, `score`, `low`, `high` and the rest as attributes."""
        return [SimpleNamespace(**agent) for agent in self._data.get("agents", [])]

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._data)

    def save_json(self, path: files.PathLike) -> None:
        files.write_json(path, self._data, indent=1 if len(self._data.get("agents", [])) <= 100 else None)

    def save_csv(self, path: files.PathLike) -> None:
        files.write_text(path, as_csv(self._data))

    def save_html(self, path: files.PathLike) -> None:
        from railgym.arena.reports.html import as_html

        files.write_text(path, as_html(self._data))

    def __repr__(self) -> str:
        return as_text(self._data)


def load_results(path: files.PathLike) -> Results:
    """Read what `save_json` or `--json` wrote."""
    with error_context(path):
        data = files.read_json(path, MAX_BYTES)
        kind = "benchmark" if isinstance(data, dict) and data.get("format") == "railgym-benchmark" else "results"
        files.check_format(data, kind, RESULTS_VERSION)
        (schema.check_benchmark if kind == "benchmark" else schema.check_tournament)(data)
        return Results(data)
