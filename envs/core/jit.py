"""How railgym uses Numba: three decorators, and a template that is compiled once for each game.

Parameters and states are NumPy records of integers. Compiled code receives them as bare pointers, so named fields
cost nothing. No compiled function allocates, which lets us switch reference counting off.
"""

import contextlib
import functools
import importlib.util
import pickle
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import caching, event
from numba.core.runtime import rtsys

from railgym.envs.core.fingerprint import fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])

# To Numba, int64(0) is a plain integer. For the constant 0 it would compile the called function a second time.
int64: Any = np.int64

KERNELS: list[Callable[..., Any]] = []  # the Python function of every kernel
_SETTINGS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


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
    KERNELS.append(function)
    compiled = numba.njit(function, nogil=True, **_SETTINGS)
    # A RuntimeError means that neither the package's folder nor the user's cache can be written.
    with contextlib.suppress(RuntimeError, AttributeError):  # or that NUMBA_DISABLE_JIT is set
        compiled.enable_caching()
        if hasattr(caching.FunctionCache, "_load_overload"):
            compiled._cache = _QuickCache(function)
    return compiled


class _QuickCache(caching.FunctionCache):
    """Loads machine code without importing Numba's whole compiler, and SciPy with it, which doubles the start-up."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except (OSError, EOFError, pickle.UnpicklingError):  # a damaged entry is compiled again
            with contextlib.suppress(OSError):
                self.flush()
            return None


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


class _Announcer(event.Listener):
    """Explains, once per process, the pause that a cold cache causes."""

    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].py_func in KERNELS:
            self.announced = True
            print("railgym: compiling with Numba; the result is cached for later runs.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
