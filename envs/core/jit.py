"""How railgym uses Numba: three decorators, a template that is compiled once for each game, and the cache on disk.

Parameters and states are NumPy records of integers. Compiled code receives them as bare pointers, so named fields
cost nothing. No compiled function allocates, which lets us switch reference counting off.
"""

import contextlib
import functools
import hashlib
import importlib.util
import linecache
import pickle
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

listeners: list[Callable[[int], None]] = []  # each is called with 1 as such work starts, and with -1 as it ends


@contextlib.contextmanager
def one_off_work() -> Iterator[None]:
    for listener in listeners:
        listener(1)
    try:
        yield
    finally:
        for listener in listeners:
            listener(-1)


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
    names = function.__code__.co_names
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    scopes = [function.__globals__]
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


_COMPILING = "compiling with Numba; the result is cached for later runs."
_UNCACHED = "Numba's cache cannot be written, so each run compiles again. Set NUMBA_CACHE_DIR to a folder with room."


@functools.cache
def _say_once(message: str) -> None:
    with contextlib.suppress(OSError):  # the log may be on the same full disk
        print(f"railgym: {message}", file=sys.stderr)


class _Cache(FunctionCache):
    """One function's cache, which survives a damaged entry and a full disk."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method imports its whole compiler, and SciPy with it, which doubles the start-up.
        rtsys.initialize(context)
        try:
            compiled = self._load_overload(signature, context)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._forget()
            compiled = None
        if compiled is None:
            _say_once(_COMPILING)
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            self._forget()  # the index is written first, and may now point at older machine code
            _say_once(_UNCACHED)

    def _forget(self) -> None:
        with contextlib.suppress(OSError):
            self.flush()


Function = TypeVar("Function", bound=Callable[..., Any])

# To Numba, int64(0) is a plain integer. For the constant 0 it would compile the called function a second time.
int64: Any = np.int64

_SETTINGS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def rule(function: Function) -> Function:
    """Compile a function that only other compiled code calls."""
    return numba.njit(function, no_cpython_wrapper=True, **_SETTINGS)


def inlined_rule(function: Function) -> Function:
    """A `rule` on a hot path, which is copied into each of its callers."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_SETTINGS)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk. Define it below all that it calls.

    Numba only notices changes to the function's own file. The cache entry is therefore named after all the code
    that the function can reach, so that a stale kernel is never found.
    """
    function.__qualname__ += "_" + fingerprint(function)
    compiled = numba.njit(function, nogil=True, **_SETTINGS)
    compiled._compile_for_args = one_off_work()(compiled._compile_for_args)  # a first call compiles or loads
    try:
        compiled._cache = _Cache(function)
    except (RuntimeError, OSError):  # neither the package's folder nor the user's cache can be written
        _say_once(_UNCACHED)
    return compiled


@functools.cache
def specialise(template: str, rules: Any) -> Any:
    """A fresh copy of the module with this name, in which the global `rules` holds one game's `Rules`."""
    spec = importlib.util.find_spec(template)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    # Numba can look up functions in a module while it compiles, but not in other objects.
    vars(module)["rules"] = ModuleType("rules")
    vars(module.rules).update(rules._asdict())
    spec.loader.exec_module(module)
    return module
