"""All that railgym takes from Numba's private interface. It only saves time, so each part may be missing."""

import contextlib
import pickle
import pkgutil
import sys
from collections.abc import Callable, Container
from typing import Any

import numba

from railgym.utils.one_off import one_off_work


def _private(name: str) -> Any:
    """The object called "module:attribute", or None if this Numba has no such thing."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return None


_OPTIONS = _private("numba.core.cpu:CPUTargetOptions")
_start_runtime = _private("numba.core.runtime:rtsys.initialize")
_said: set[str] = set()


def _say_once(topic: str, message: str) -> None:
    if topic not in _said:
        _said.add(topic)
        with contextlib.suppress(OSError):  # the log may be on the same full disk
            print(f"railgym: {message}", file=sys.stderr)


def _say_uncached(error: Exception) -> None:
    advice = "Set NUMBA_CACHE_DIR to a folder with room."
    _say_once("uncached", f"Numba's cache cannot be written ({error}), so each run compiles again. {advice}")


def known_options(**options: bool) -> dict[str, bool]:
    """Those of these compiler options that this Numba has."""
    return {name: value for name, value in options.items() if hasattr(_OPTIONS, name)}


def njit_cached(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit(cache=True)`, which goes on without the cache where that cannot be read or written."""
    try:
        compiled = numba.njit(function, cache=True, **options)
    except (RuntimeError, OSError) as error:  # neither the package's folder nor the user's cache can be written
        _say_uncached(error)
        return numba.njit(function, **options)
    cache = getattr(compiled, "_cache", None)
    if all(hasattr(cache, name) for name in ("load_overload", "save_overload", "flush")):
        compiled._cache = _TolerantCache(cache)
    return compiled


class _TolerantCache:
    """Stands in front of one function's cache."""

    def __init__(self, cache: Any) -> None:
        self._inner = cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        load = self._inner.load_overload
        if _start_runtime and hasattr(self._inner, "_load_overload"):
            # This way does not import Numba's whole compiler, and SciPy with it, which doubles the start-up.
            _start_runtime(context)
            load = self._inner._load_overload
        try:
            return load(signature, context)
        except (OSError, EOFError, pickle.UnpicklingError):  # a damaged entry is compiled again
            self._forget()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            self._inner.save_overload(signature, compiled)
        except OSError as error:
            self._forget()  # the index is written first, and may now point at older machine code
            _say_uncached(error)

    def _forget(self) -> None:
        with contextlib.suppress(OSError):
            self._inner.flush()


def as_one_off_work(compiled: Any) -> Any:
    """Mark a kernel's first call, which compiles it or loads it from the cache."""
    if hasattr(compiled, "_compile_for_args"):
        compiled._compile_for_args = one_off_work()(compiled._compile_for_args)
    return compiled


def announce_compiling(kernels: Container[Callable[..., Any]]) -> None:
    """Explain, once per process, the pause that a cold cache causes."""
    listener, register = _private("numba.core.event:Listener"), _private("numba.core.event:register")
    if listener is None or register is None:
        return

    class Announcer(listener):  # type: ignore[misc, valid-type]
        def on_start(self, started: Any) -> None:
            with contextlib.suppress(AttributeError, KeyError):
                if started.data["dispatcher"].py_func in kernels:
                    kept = "" if "uncached" in _said else "; the result is cached for later runs"
                    _say_once("compiling", f"compiling with Numba{kept}.")

        def on_end(self, ended: Any) -> None:
            pass

    register("numba:compile", Announcer())
