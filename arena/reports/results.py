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
    """The results of a tournament or a benchmark. Printing them gives the report.

    They read like their JSON, as in `results["agents"][0]["score"]`.

    Args:
        data: The JSON document. `evaluate`, `benchmark` and `load_results` make it for you.
    """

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
        """A tournament's agents in the order given, with `name`, `score`, `low`, `high` and the rest as attributes."""
        return [SimpleNamespace(**agent) for agent in self._data.get("agents", [])]

    def to_dict(self) -> dict[str, Any]:
        """A copy of the JSON document, which you are free to change."""
        return copy.deepcopy(self._data)

    def save_json(self, path: files.PathLike) -> None:
        """Save everything as JSON, which `load_results` reads.

        Args:
            path: The file to write. Missing folders are made, and an existing file is replaced.
        """
        files.write_json(path, self._data, indent=1 if len(self._data.get("agents", [])) <= 100 else None)

    def save_csv(self, path: files.PathLike) -> None:
        """Save a CSV file with a row for each agent, or for each line of a benchmark.

        Args:
            path: The file to write. Missing folders are made, and an existing file is replaced.
        """
        files.write_text(path, as_csv(self._data))

    def save_html(self, path: files.PathLike) -> None:
        """Save the report, with its plots, as one page that needs no other file.

        Args:
            path: The file to write. Missing folders are made, and an existing file is replaced.
        """
        from railgym.arena.reports.html import as_html

        files.write_text(path, as_html(self._data))

    def __repr__(self) -> str:
        return as_text(self._data)


def load_results(path: files.PathLike) -> Results:
    """Read the results of a tournament or a benchmark. A damaged file raises a ValueError.

    Args:
        path: A file that `Results.save_json` or `--json` wrote.
    """
    with error_context(path):
        data = files.read_json(path, MAX_BYTES)
        if isinstance(data, dict) and data.get("format") == "railgym-benchmark":
            files.check_format(data, "benchmark", RESULTS_VERSION)
            schema.check_benchmark(data)
        else:
            files.check_format(data, "results", RESULTS_VERSION)
            schema.check_tournament(data)
        return Results(data)
