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
import pkgutil
import sys
from collections.abc import Callable, Container, Iterator
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numba
import numpy as np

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


Function = TypeVar("Function", bound=Callable[..., Any])

# To Numba, int64(0) is a plain integer. For the constant 0 it would compile the called function a second time.
int64: Any = np.int64

KERNELS: list[Callable[..., Any]] = []  # the Python function of every kernel
_SETTINGS = {"error_model": "numpy", **known_options(_nrt=False, no_cfunc_wrapper=True)}


def rule(function: Function) -> Function:
    """Compile a function that only other compiled code calls."""
    return numba.njit(function, **known_options(no_cpython_wrapper=True), **_SETTINGS)


def inlined_rule(function: Function) -> Function:
    """A `rule` on a hot path, which is copied into each of its callers."""
    return numba.njit(function, **known_options(no_cpython_wrapper=True, forceinline=True), **_SETTINGS)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk. Define it below all that it calls.

    Numba only notices changes to the function's own file. The cache entry is therefore named after all the code
    that the function can reach, so that a stale kernel is never found.
    """
    function.__qualname__ += "_" + fingerprint(function)
    KERNELS.append(function)
    return as_one_off_work(njit_cached(function, nogil=True, **_SETTINGS))


@functools.cache
def specialise(template: ModuleType, rules: Any) -> Any:
    """A fresh copy of the module `template`, in which the global `rules` holds one game's `Rules`."""
    spec = template.__spec__
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    # Numba can look up functions in a module while it compiles, but not in other objects.
    vars(module)["rules"] = ModuleType("rules")
    vars(module.rules).update(rules._asdict())
    spec.loader.exec_module(module)
    return module


announce_compiling(KERNELS)
