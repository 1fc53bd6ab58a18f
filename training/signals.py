"""Ctrl-C and SIGTERM during training: stop soon, and where nothing is half done."""

import _thread
import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run. Its last checkpoint is whole."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


class StopSignal:
    """A context in which a signal is only noted in `number`. A second Ctrl-C stops the program at once."""

    def __init__(self) -> None:
        self.number: int | None = None
        self._grace: float | None = None  # the seconds that the current work may go on after a signal
        self._timer: threading.Timer | None = None
        self._is_overdue = False
        self._old_handlers: dict[Any, Any] = {}

    def __enter__(self) -> "StopSignal":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._old_handlers[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *error: object) -> None:
        self._cancel_timer()
        for number, handler in self._old_handlers.items():
            signal.signal(number, handler)

    @contextlib.contextmanager
    def interruptible(self, grace: float) -> Iterator[None]:
        """Raise `Interrupted` inside this block, if it runs for `grace` seconds once a signal has come."""
        try:
            self._grace = grace
            if self.number is not None:
                self._start_timer()
            yield
        finally:
            self._grace = None

    def raise_if_noted(self) -> None:
        if self.number is not None:
            raise Interrupted(self.number)

    def _handle(self, number: int, frame: object) -> None:
        if self.number is None:
            self.number = number
            self._start_timer()
        elif self._is_overdue:
            if self._grace is not None:
                self.raise_if_noted()
        elif number == signal.SIGINT:
            raise KeyboardInterrupt

    def _start_timer(self) -> None:
        self._cancel_timer()
        if self._grace is not None:
            self._timer = threading.Timer(self._grace, self._time_is_up)
            self._timer.start()

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer.join()

    def _time_is_up(self) -> None:
        self._is_overdue = True
        _thread.interrupt_main(signal.SIGTERM)  # only the handler can raise in the main thread
