"""What the public functions and the command do with every job."""

import contextlib
from collections.abc import Callable
from typing import Protocol

from railgym.arena.api.results import Record, Results, results_of
from railgym.arena.execution.workers import Workers
from railgym.utils.progress import counting, progress_bar


class Job(Protocol):
    num_games: int  # or other work that takes as long, for the progress bar
    may_change: list[str]  # the agents with a user's code, whose games no journal keeps

    def announcement(self) -> str:
        """What it is about to do, for the command to say."""

    def solve(self) -> None:
        """Do any long solve, before workers start."""

    def play(self, workers: Workers, resume: bool, progress: Callable[[int], None]) -> Record:
        """`progress` is told of each number of new games."""

    def remove_journal(self) -> None: ...


def play(job: Job, workers: Workers, resume: bool, title: str | None) -> Results:
    """With a `title`, a progress bar is shown."""
    with contextlib.ExitStack() as stack:
        if job.num_games:
            stack.enter_context(workers)
        show = stack.enter_context(progress_bar(title)) if title else lambda fraction: None
        return results_of(job.play(workers, resume, counting(show, job.num_games)))


def run(job: Job, workers: Workers, title: str | None = None) -> Results:
    job.solve()
    results = play(job, workers, True, title)
    job.remove_journal()
    return results
