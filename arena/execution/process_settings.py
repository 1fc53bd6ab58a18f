"""Entrants share one process, so each gets its own copy of the settings that scripts often change for all of it.

Without this, a student's `os.chdir` or `sys.stdout.close()` would make a classmate forfeit.
"""

import contextlib
import io
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np


class _Settings(NamedTuple):
    streams: tuple[Any, Any, Any]
    folder: str | None  # None if it has been deleted
    recursion_limit: int
    numpy_errors: Any
    torch_dtype: Any  # None until torch is imported
    torch_gradients: bool


class ProcessSettings:
    """Those of one entrant. They start as those of a new process."""

    def __init__(self) -> None:
        # They are kept even if the entrant replaces them, since Python closes the file of a stream that it collects.
        self._streams = (_stream(0, "r"), _stream(1, "w"), _stream(2, "w"))
        self._settings = _read()._replace(streams=self._streams)
        self._warning_filters = list(warnings.filters)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Whatever the block changes is kept for the next such block, and undone for everyone else."""
        outside = _read()
        with warnings.catch_warnings():
            warnings.filters[:] = self._warning_filters  # type: ignore[index]
            _write(self._settings)
            try:
                yield
            finally:
                self._settings, self._warning_filters = _read(), list(warnings.filters)
                _write(outside)


def _stream(descriptor: int, mode: str) -> io.TextIOWrapper:
    """It is unbuffered, and closing it leaves the descriptor open."""
    file = io.FileIO(descriptor, mode, closefd=False)
    return io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", write_through=True)


def _torch() -> Any:
    """torch, if an entrant has imported it."""
    module = sys.modules.get("torch")
    return module if hasattr(module, "get_default_dtype") else None


def _read() -> _Settings:
    torch, folder = _torch(), None
    with contextlib.suppress(OSError):
        folder = os.getcwd()
    return _Settings(
        streams=(sys.stdin, sys.stdout, sys.stderr),
        folder=folder,
        recursion_limit=sys.getrecursionlimit(),
        numpy_errors=np.geterr(),
        torch_dtype=torch.get_default_dtype() if torch else None,
        torch_gradients=torch.is_grad_enabled() if torch else True,
    )


def _write(settings: _Settings) -> None:
    sys.stdin, sys.stdout, sys.stderr = settings.streams
    if settings.folder is not None:
        with contextlib.suppress(OSError):
            os.chdir(settings.folder)
    sys.setrecursionlimit(settings.recursion_limit)
    np.seterr(**settings.numpy_errors)
    if torch := _torch():
        torch.set_default_dtype(settings.torch_dtype or torch.float32)
        torch.set_grad_enabled(settings.torch_gradients)
