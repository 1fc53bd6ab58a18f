"""Running a job of the arena, and its outcome: a plain, versioned JSON document with a few conveniences."""

import contextlib
import copy
import importlib
import os
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from railgym.arena.execution.workers import Workers
from railgym.arena.reports.report import as_html, as_text, csv_report
from railgym.arena.tournament.report import MAX_BYTES, RESULTS_VERSION
from railgym.envs.core.game import Array
from railgym.utils import check_choice, error_context, files, printable
from railgym.utils.progress import counting, progress_bar

# For each format: the folder whose report.py has its record and its report, and the name of the record.
_JOBS = {
    "results": ("tournament", "TournamentResults"),
    "benchmark": ("benchmarking", "BenchmarkResults"),
    "exploitability": ("exploitation", "ExploitabilityResults"),
    "marks": ("classroom", "MarkingResults"),
}
FIGURES = ("ranking", "curves", "cross-play")  # of a benchmark


class Results(Mapping[str, Any]):
    """The results of a tournament, a benchmark, marking, or a measure of exploitability. Printing gives the report.

    They read like their JSON, as in `results["agents"][0]["score"]`.

    In a tournament, `agents` is in the order of entry, and other keys name an agent by its index there, from 0. Each
    agent has these keys:

    - `score`, `low` and `high` are its mean share of the win, with the 95% interval. `seats` has its figures by seat.
    - `wins` and `ties` count the games that it won alone, and those in which it shared the win.
    - `points` is its mean points at the end of a game.
    - `rating` is its strength on the Elo scale. The ratings of all who played have a mean of 0.
    - `not_told_apart_from` lists the agents whose ratings do not differ from its own at the 95% level.
    - `versus` says for each rival how often it finished `ahead`. A tie counts half.
    - `truncated` and `forfeits` count games. Those still count in the score.
    - `feedback` has its first fault, with the file, the line, the position and a likely fix.
    - `luck_adjusted` can lie a little outside 0 to 1. Only the text and the page cut it to that range, because a mean
      of cut numbers is biased. There is none by seat, since the luck of the set-up cancels only within a deal.
    - `regret` and `estimated_regret` have a `mean`, the five `worst_moves`, and parts `by_kind`. The kinds are `switch`
      and `station` in Choo Choo. In Wagon Dice, `tile` is taking one tile when another was better, and `keep` is every
      other choice.

    With a folder of submissions, `skipped` lists each skipped item with its reason, `submissions` has the indices of
    the students, and `walkovers` has those that cannot play. The totals count only games that were played.

    In a benchmark, each of the `algorithms` has its `runs`, and each run has its `settings` and its `curve`. A run's
    `games` is 0 where its score is exact. `baselines` has the exploitability of `greedy-v0` and `equilibrium` on each
    rung.

    Args:
        data: The JSON document. `evaluate`, `benchmark` and `load_results` make it for you.
    """

    def __init__(self, data: dict[str, Any]) -> None:
        named = data.get("format") if isinstance(data, dict) else None
        self._kind = next((kind for kind in _JOBS if named == f"railgym-{kind}"), "results")
        files.check_format(data, self._kind, RESULTS_VERSION)
        folder, record = _JOBS[self._kind]
        job = importlib.import_module(f"railgym.arena.{folder}.report")
        self._data, self._record = data, files.from_plain(data, getattr(job, record))
        self._report = job.report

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
        """Save a CSV file with a row for each agent, or for each run of a benchmark.

        In a tournament, `number` counts the rows from 1, in the order of entry, and `place` and `group` are those of
        the standings. The benchmark of one agent has a row for each task, and a column for each measure. A name that
        a spreadsheet would run as a formula gets an apostrophe.

        Args:
            path: The file to write. Missing folders are made, and an existing file is replaced.
        """
        files.write_text(path, csv_report(self._report(self._record).rows))

    def save_html(self, path: files.PathLike) -> None:
        """Save the report, with any figures, as one page that needs no other file.

        If the tournament saved replays, the page links to reviews of twelve games of the best agents. For
        `report.html`, those reviews are written into the folder `report-reviews`.

        Args:
            path: The file to write. Missing folders are made, and an existing file is replaced.
        """
        files.write_text(path, as_html(self._report(self._record), Path(path)))

    def save_marks(self, path: files.PathLike) -> None:
        """Save the marks sheet of `mark` as CSV, with a row for each student.

        - `student`, `id`, `late`, `attempt` and `files` are what the download says.
        - `score`, `low` and `high` are the score with its 95% interval.
        - `rank` is the place by that score, and `points` is the mark. Work that finished no game has neither.
        - `forfeits` counts games. `cause` is the first fault, with the file and the line, or says why nothing played.
        - `file` is the file that played, and `doubt` is what you should look at.

        Args:
            path: The file to write. Missing folders are made, and an existing file is replaced.
        """
        self._check_marks()
        self.save_csv(path)

    def save_feedback(self, folder: files.PathLike) -> None:
        """Save a text file for each submission and each skipped item, named `feedback-NAME.txt`.

        Canvas names a feedback file after the file that it answers. So a student who handed in only `work.zip` must
        rename the feedback to `work.txt` to read it.

        Args:
            folder: Where to write them. It is made if it is missing, and earlier files of those names are replaced.
                A name that ends in .zip gets one zip instead. That is the one that the platform takes.
        """
        from railgym.arena.classroom.report import letters, save_letters

        self._check_marks()
        save_letters(letters(self._record), folder)

    def save_gradebook(
        self,
        export: files.PathLike,
        path: files.PathLike,
        *,
        column: str | None = None,
        feedback_column: str | None = None,
    ) -> list[str]:
        """Save a copy of the platform's gradebook with the points filled in. Returns sentences on who was left out.

        Save it first: the report, the JSON and the feedback then include what the gradebook showed. They name the
        students whose cells stay as they were, and the feedback for a Moodle group goes to each member.

        Args:
            export: The gradebook or grading worksheet, as Moodle, Canvas or Blackboard exported it.
            path: The file to write, and then to upload.
            column: The heading of the column for the points. It is needed where several could take them.
            feedback_column: The heading of a column that is to get a few sentences of feedback too.
        """
        from railgym.arena.classroom.platforms import Gradebook
        from railgym.arena.classroom.report import label

        record = self._record
        if self._kind != "marks" or record.points is None:
            raise ValueError("a gradebook needs the results of mark(), with points")
        if os.path.exists(path) and os.path.exists(export) and os.path.samefile(export, path):
            raise ValueError(f"{path} is the export itself; give the new file another name")
        gradebook = Gradebook(export, record.students, column, feedback_column)
        gradebook.fill(record)
        self._data = results_of(record)._data
        with files.atomic_write(path) as file:
            file.write(gradebook.sheet.as_bytes())
        lists = {"Without a mark": [label(student) for student in record.students if student.points is None]}
        left_out = [f"{cause}: {'; '.join(names)}." for cause, names in (lists | record.unfilled).items() if names]
        return list(map(printable, record.gradebook_notes + left_out))

    def save_curves(self, path: files.PathLike) -> None:
        """Save a CSV file with a row for each measurement in the training of each run of a benchmark.

        Args:
            path: The file to write. Missing folders are made, and an existing file is replaced.
        """
        from railgym.arena.benchmarking.report import run_rows

        if not (rows := list(run_rows(self._record, measurements=True))):
            raise ValueError("none of these runs was measured in its training")
        files.write_text(path, csv_report(rows))

    def save_plot(self, path: files.PathLike, figure: str = "ranking") -> str:
        """Save a figure of a benchmark of runs, as wide as one column of a paper. Returns its caption, with the notes.

        Args:
            path: The file to write, which ends in .png, .svg or .pdf. An existing file is replaced.
            figure: "ranking"; "curves", with a panel for each task; or "cross-play", which sets the measure that
                ranks against the score in cross-play.
        """
        from railgym.arena.benchmarking.plots import draw
        from railgym.arena.benchmarking.report import captions

        caption = captions(self._record).get(check_choice("figure", figure, FIGURES))
        if caption is None:
            needed = "--cross-play" if self._record.compared_tasks else "a task that every algorithm was trained on"
            raise ValueError(f"the figure {figure} needs {needed}")
        with files.atomic_write(path) as file:
            file.write(draw(self._record, figure, plot_format(path)))
        return printable(" ".join([caption, *self._record.notes]))

    def score_matrices(self, measure: str | None = None) -> dict[str, Array]:
        """For rliable: each algorithm's figures, as an array of the shape (runs, tasks).

        The tasks are in the order of `results["compared_tasks"]`. An uneven grid of runs raises a ValueError.

        Args:
            measure: "normalised_score" or "exploitability". By default it is the one that ranks the algorithms.
        """
        from railgym.arena.benchmarking.runs import score_matrices

        return score_matrices(self._record, measure)

    def save_marl_eval(self, path: files.PathLike) -> None:
        """Save the benchmark of a sweep by steps as marl-eval's JSON, with the one metric "normalised_score".

        All runs must have the same budget of steps. marl-eval needs them measured at the same steps too, so each of its
        steps is one by which every run had a further measurement, and a run's value is its last by then.

        Args:
            path: The file to write. Missing folders are made, and an existing file is replaced.
        """
        from railgym.arena.benchmarking.runs import as_marl_eval

        files.write_json(path, as_marl_eval(self._record))

    def _check_marks(self) -> None:
        if self._kind != "marks":
            raise ValueError("only the results of mark() have marks and feedback")

    def __repr__(self) -> str:
        return as_text(self._report(self._record))


def results_of(record: files.Struct) -> Results:
    kind = next(kind for kind, (_, name) in _JOBS.items() if name == type(record).__name__)
    return Results(files.format_header(kind, RESULTS_VERSION) | files.to_plain(record))


def plot_format(path: files.PathLike) -> str:
    return check_choice(f"the ending of {path}", Path(path).suffix.lower(), (".png", ".svg", ".pdf"))[1:]


def load_results(path: files.PathLike) -> Results:
    """Read saved results of any kind. A damaged file raises a ValueError.

    It may have up to 256 MB. It has no checksum, so a number that someone changed is read as it stands.

    Args:
        path: A file that `Results.save_json` or `--json` wrote.
    """
    with error_context(path):
        results = Results(files.read_json(path, MAX_BYTES))
        try:
            str(results)
        except LookupError as error:
            raise ValueError(f"its parts do not fit together ({error!r})") from error
    return results


_watched: ContextVar[tuple[bool, list[Any]] | None] = ContextVar("watched", default=None)


@contextlib.contextmanager
def watching(resume: bool) -> Iterator[list[Any]]:
    """For a command: the next job shows a progress bar, and its tournaments' journals stay unless this ends well."""
    tournaments: list[Any] = []
    token = _watched.set((resume, tournaments))
    try:
        yield tournaments
    finally:
        _watched.reset(token)
    for tournament in tournaments:
        tournament.remove_journal()


def run(job: Any, workers: Workers, title: str | None = None) -> Results:
    """Run a tournament or another job. With a `title`, a progress bar is always shown.

    A job has `num_games` for that bar. Its `play(workers, resume, progress)` returns the record of its results, and
    tells `progress` of each number of new games. Any `tournaments` of it do their long solves before workers start, and
    lose their journals once the results are safe.
    """
    resume, watched = _watched.get() or (True, None)
    tournaments = getattr(job, "tournaments", [])
    if watched is not None:
        _watched.set(None)  # an agent may run jobs of its own
        watched += tournaments
        title = title or "playing"
    for tournament in tournaments:
        tournament.solve()
    with contextlib.ExitStack() as stack:
        if job.num_games:
            stack.enter_context(workers)
        show = stack.enter_context(progress_bar(title)) if title else lambda fraction: None
        results = results_of(job.play(workers, resume, counting(show, job.num_games)))
    if watched is None:
        for tournament in tournaments:
            tournament.remove_journal()
    return results
