"""How railgym uses Numba: three decorators, and a template that is compiled once for each game.

Parameters and states are NumPy records of integers. Compiled code receives them as bare pointers, so named fields
cost nothing. No compiled function allocates, which lets us switch reference counting off.
"""

import functools
import importlib.util
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

import numba
import numpy as np

from railgym.envs.core.fingerprint import fingerprint
from railgym.envs.core.numba_extras import announce_compiling, as_one_off_work, known_options, njit_cached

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
