"""How railgym uses Numba: two decorators, and templates that are compiled once per game.

Boards and states are NumPy records of integers. Compiled code receives them as bare pointers, so
named fields cost nothing. No compiled function allocates, which lets us switch reference counting off.
"""

import contextlib
import functools
import hashlib
import importlib.util
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import caching, event
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])
int64: Any = np.int64  # wide(0) is a plain integer to Numba, which would compile a function anew for the constant 0

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (railgym[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_SETTINGS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def rule(function: Function) -> Function:
    """Compile a function that only other compiled code calls."""
    return numba.njit(function, no_cpython_wrapper=True, **_SETTINGS)


def inlined_rule(function: Function) -> Function:
    """A `rule` on a hot path, which is copied into each of its callers."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_SETTINGS)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk.

    Numba only notices changes to the function's own file. The cache entry is therefore named after
    every source file that the function can reach, so that a stale kernel is never found.
    """
    plugged_in = function.__globals__.get("_plugged_in", ())
    function.__qualname__ += "_" + source_digest(function.__module__, *plugged_in)
    compiled = numba.njit(function, nogil=True, **_SETTINGS)
    # A RuntimeError means that neither the package's folder nor the user's cache can be written.
    with contextlib.suppress(RuntimeError, AttributeError):  # or that NUMBA_DISABLE_JIT is set
        compiled.enable_caching()
        if hasattr(caching.FunctionCache, "_load_overload"):
            compiled._cache = _QuickCache(function)
    return compiled


class _QuickCache(caching.FunctionCache):
    """Loads machine code without first importing Numba's whole compiler, and SciPy with it, which takes 0.5 s."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except (OSError, EOFError, pickle.UnpicklingError):  # a damaged entry is compiled again
            with contextlib.suppress(OSError):
                self.flush()
            return None


@functools.cache
def specialise(template: ModuleType, **parts: ModuleType) -> Any:
    """A fresh copy of the module `template` in which each name in `parts` is one game's module."""
    spec = template.__spec__
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    vars(module).update(parts, _plugged_in=tuple(part.__name__ for part in parts.values()))
    spec.loader.exec_module(module)
    return module


@functools.cache
def source_digest(*modules: str) -> str:
    """A hash of these modules, of all that they import from railgym, and of the bounds-check switch."""
    sources: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources[name] = _source(name)
            for parent, names in _IMPORT.findall(sources[name]):
                waiting += [parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))]
    text = repr((modules, sorted(sources.items()), bool(numba.config.BOUNDSCHECK)))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@functools.cache
def _source(module: str) -> str:
    """The text of a railgym module; empty for a package or for a name that is no module."""
    path = _ROOT.joinpath(*module.split(".")[1:]).with_suffix(".py")
    return path.read_text(encoding="utf-8") if path.is_file() else ""


class _Announcer(event.Listener):
    """Explains, once per process, the pause that a cold cache causes."""

    announced = False

    def on_start(self, started: Any) -> None:
        module = getattr(started.data["dispatcher"].py_func, "__module__", None) or ""
        if module.startswith("railgym.") and not self.announced:
            self.announced = True
            print("railgym: compiling with Numba; the result is cached for later runs.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
