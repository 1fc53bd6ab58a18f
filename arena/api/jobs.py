"""What the public functions and the command do with every job."""

import contextlib
from collections.abc import Callable
from typing import Protocol

from railgym.arena.api.results import Record, Results, results_of
from railgym.arena.execution.workers import Workers
from railgym.utils.unused import Unused


class Job(Protocol):
    num_games: int

    def unused(self) -> Unused:
        """The arguments and flags that can have no effect on this job."""

    def solve(self) -> None:
        """Do any long solve, before workers start."""

    def play(self, workers: Workers, resume: bool, progress: Callable[[int], None]) -> Record:
        """`progress` is told of each number of new games."""

    def remove_journal(self) -> None: ...


def run(job: Job, workers: Workers) -> Results:
    job.solve()
    with workers if job.num_games else contextlib.nullcontext():
        results = results_of(job.play(workers, True, lambda games: None))
    job.remove_journal()
    return results
