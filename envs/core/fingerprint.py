"""A hash of everything that goes into a kernel's machine code, wherever its source files are."""

import functools
import hashlib
import linecache
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np


def fingerprint(function: Callable[..., Any]) -> str:
    """Covers the source file of each function that `function` can reach, and each constant that they read."""
    digest = hashlib.sha256(repr(bool(numba.config.BOUNDSCHECK)).encode())
    reached = [function]
    for caller in reached:  # the list grows as we go
        digest.update(caller.__code__.co_name.encode() + _source_hash(caller.__code__))
        for value in _values_read_by(caller):
            value = getattr(value, "__wrapped__", value)  # Numba's decorators keep the Python function there
            if isinstance(value, FunctionType) and value not in reached:
                reached.append(value)
            elif isinstance(value, int | float | str | tuple | np.generic | np.ndarray):
                digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
    return digest.hexdigest()[:12]


def _values_read_by(function: Callable[..., Any]) -> Iterator[Any]:
    """Its closure, the globals that it names, and what it names inside modules, as in `bits.count`."""
    names, own = function.__code__.co_names, function.__globals__
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    scopes = [own]
    for scope in scopes:
        for value in (scope[name] for name in names if name in scope):
            if not isinstance(value, ModuleType):
                yield value
            elif value is not np and not any(vars(value) is known for known in scopes):
                scopes.append(vars(value))


@functools.cache
def _source_hash(code: Any) -> bytes:
    linecache.checkcache(code.co_filename)
    return hashlib.sha256("".join(linecache.getlines(code.co_filename)).encode() + code.co_code).digest()
