"""A progress bar on standard error or, where that is no terminal, a line at each tenth of slow work."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

QUIET_SECONDS = 2.0


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[..., None]]:
    """Gives a function to call with the fraction done and, optionally, a remark."""
    if not sys.stderr.isatty():
        yield _Lines(title)
        return
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    columns = (*Progress.get_default_columns(), TextColumn("{task.fields[remark]}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(title, total=1.0, remark="")
        yield lambda fraction, remark="": bar.update(task, completed=fraction, remark=remark)


def counting(show: Callable[[float], None], total: int) -> Callable[[int], None]:
    """A function to call with each number of newly finished items, out of `total`."""
    done = 0

    def add(count: int) -> None:
        nonlocal done
        done += count
        show(done / total if total else 1)

    return add


class _Lines:
    def __init__(self, title: str) -> None:
        self.title, self.tenths, self.printed = title, 0, time.monotonic()

    def __call__(self, fraction: float, remark: str = "") -> None:
        if int(fraction * 10) > self.tenths and time.monotonic() - self.printed > QUIET_SECONDS:
            self.tenths, self.printed = int(fraction * 10), time.monotonic()
            print(f"{self.title} {fraction:4.0%}  {remark}".rstrip(), file=sys.stderr, flush=True)
