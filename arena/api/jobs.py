"""What the public functions do with every job."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Protocol

from railgym.arena.api.results import Results, results_of
from railgym.arena.execution.workers import Workers
from railgym.utils.progress import counting, progress_bar


class Job(Protocol):
    num_games: int  # or other work that takes as long, for the progress bar

    def solve(self) -> None:
        """Do any long solve, before workers start."""

    def play(self, workers: Workers, resume: bool, progress: Callable[[int], None]) -> Any:
        """Returns the record of its results. `progress` is told of each number of new games."""

    def remove_journal(self) -> None: ...


_watched: ContextVar[tuple[bool, list[Job]] | None] = ContextVar("watched", default=None)


@contextlib.contextmanager
def watching(resume: bool) -> Iterator[list[Job]]:
    """For a command: the next job shows a progress bar, and its journal stays unless this block ends well."""
    jobs: list[Job] = []
    token = _watched.set((resume, jobs))
    try:
        yield jobs
    finally:
        _watched.reset(token)
    for job in jobs:
        job.remove_journal()


def run(job: Job, workers: Workers, title: str | None = None) -> Results:
    """With a `title`, a progress bar is always shown."""
    resume, watched = _watched.get() or (True, None)
    if watched is not None:
        _watched.set(None)  # an agent may run jobs of its own
        watched.append(job)
        title = title or "playing"
    job.solve()
    with contextlib.ExitStack() as stack:
        if job.num_games:
            stack.enter_context(workers)
        show = stack.enter_context(progress_bar(title)) if title else lambda fraction: None
        results = results_of(job.play(workers, resume, counting(show, job.num_games)))
    if watched is None:
        job.remove_journal()
    return results
