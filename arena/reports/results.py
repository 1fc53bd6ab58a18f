"""The outcome of a tournament or a benchmark: a plain, versioned JSON document with a few conveniences."""

import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from railgym.arena.reports import schema
from railgym.arena.reports.algorithms import grid_of
from railgym.arena.reports.csv import as_csv, marks_as_csv
from railgym.arena.reports.marks import feedback_files
from railgym.arena.reports.text import as_text
from railgym.arena.stats import grid
from railgym.utils import files
from railgym.utils.arrays import Array
from railgym.utils.validation import check_choice, error_context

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

        If the tournament saved replays, the page links to them, and to reviews of the first few. For `report.html`,
        those reviews are written into the folder `report-reviews`.

        Args:
            path: The file to write. Missing folders are made, and an existing file is replaced.
        """
        from railgym.arena.reports.html import as_html
        from railgym.arena.reports.replay_links import link_replays

        files.write_text(path, as_html(self._data, link_replays(self._data, path)))

    def save_marks(self, path: files.PathLike) -> None:
        """Save the marks sheet of a tournament with `marks=True`, as a CSV file with a row for each student.

        Args:
            path: The file to write. Missing folders are made, and an existing file is replaced.
        """
        files.write_text(path, marks_as_csv(self._data))

    def save_feedback(self, folder: files.PathLike) -> None:
        """Save a text file for each submission and each skipped item, named `feedback-NAME.txt`.

        Args:
            folder: Where to write them. It is made if it is missing, and earlier files of those names are replaced.
        """
        for name, text in feedback_files(self._data).items():
            files.write_text(Path(folder, name), text)

    def save_plot(self, path: files.PathLike) -> None:
        """Save the plot that compares the algorithms of a benchmark of runs.

        Args:
            path: The file to write, which ends in .png, .svg or .pdf. An existing file is replaced.
        """
        from railgym.arena.reports.comparison_plot import comparison
        from railgym.arena.reports.plots import names_as_text

        grid_of(self._data)
        with names_as_text(), files.atomic_write(path) as file:
            comparison(self._data).savefig(file, format=plot_format(path), dpi=130)

    def score_matrices(self) -> dict[str, Array]:
        """For rliable: each algorithm's normalised scores, as an array of the shape (runs, tasks).

        The tasks are in the order of `results["compared_tasks"]`. An uneven grid of runs raises a ValueError.
        """
        return grid.score_matrices(grid_of(self._data))

    def save_marl_eval(self, path: files.PathLike) -> None:
        """Save the benchmark of a sweep by steps as marl-eval's JSON, with the one metric "normalised_score".

        Args:
            path: The file to write. Missing folders are made, and an existing file is replaced.
        """
        files.write_json(path, grid.as_marl_eval(grid_of(self._data)))

    def __repr__(self) -> str:
        return as_text(self._data)


def plot_format(path: files.PathLike) -> str:
    return check_choice(f"the ending of {path}", Path(path).suffix.lower(), (".png", ".svg", ".pdf"))[1:]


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
