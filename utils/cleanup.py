"""Leaves nothing behind, and nothing half done, when a program is ended by Ctrl-C, SIGTERM or SIGHUP."""

import contextlib
import os
import shutil
import signal
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

GRACE_SECONDS = 5.0  # for unwinding, which an agent that catches every exception would never let end
_SIGNALS = [signal.SIGTERM, signal.SIGHUP] if os.name == "posix" else [signal.SIGTERM]


class TemporaryFolder:
    """It is deleted when it is no longer in use, and at the latest when Python exits."""

    def __init__(self) -> None:
        self.path, self.owner = Path(tempfile.mkdtemp(prefix="railgym-")), os.getpid()
        self.remove = weakref.finalize(self, _remove, self.path)
        _folders.add(self)


def _remove(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.chmod(0o700)  # its user may have forbidden listing it
    shutil.rmtree(folder, ignore_errors=True)


_folders: weakref.WeakSet[TemporaryFolder] = weakref.WeakSet()
_deferred: list[threading.Event] = []  # one for each open block of `interrupts_deferred`


@contextlib.contextmanager
def cleanup_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind this block as Ctrl-C does, and then end the process as they would have.

    A signal that the program handles or ignores is left alone. Python lets only the main thread handle any.
    """
    owner = os.getpid()
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        if os.getpid() != owner:  # a fork inherits the handler
            _die(number)
        if not received:  # a shell or `timeout` may send it twice
            received.append(number)
            threading.Timer(GRACE_SECONDS, _die, [number]).start()
            _interrupt(number, frame)

    taken = [number for number in _SIGNALS if _in_main_thread() and signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        if received:
            _die(received[0])
        for number in taken:
            if signal.getsignal(number) is unwind:
                signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[threading.Event]:
    """Inside this block a signal only sets the event, and it interrupts at the end. A second Ctrl-C does not wait."""
    interrupted = threading.Event()
    with contextlib.ExitStack() as stack:
        if _in_main_thread():
            _deferred.append(interrupted)
            stack.callback(_deferred.pop)
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, _interrupt))
        yield interrupted
    if interrupted.is_set():
        raise KeyboardInterrupt


def _interrupt(number: int, frame: object) -> None:
    if not _deferred or _deferred[-1].is_set():
        raise KeyboardInterrupt
    _deferred[-1].set()


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _die(number: int) -> None:
    for folder in list(_folders):
        if folder.owner == os.getpid():
            folder.remove()
    if _in_main_thread():
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives its own signal
