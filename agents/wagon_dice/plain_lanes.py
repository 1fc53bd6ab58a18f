"""`lanes` as tuples, in the public interface of Numba. The sums have the same order, and so the same bits."""

from typing import Any

from railgym.envs.core.jit import inlined_rule

WIDTH = 8


@inlined_rule
def load(array: Any, row: Any) -> Any:
    a = array[row]
    return a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]


@inlined_rule
def store(array: Any, row: Any, lanes: Any) -> None:
    for lane in range(WIDTH):
        array[row, lane] = lanes[lane]


@inlined_rule
def add(a: Any, b: Any) -> Any:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4], a[5] + b[5], a[6] + b[6], a[7] + b[7]


@inlined_rule
def larger(a: Any, b: Any) -> Any:
    low = max(b[0], a[0]), max(b[1], a[1]), max(b[2], a[2]), max(b[3], a[3])
    return (*low, max(b[4], a[4]), max(b[5], a[5]), max(b[6], a[6]), max(b[7], a[7]))


@inlined_rule
def sixth(a: Any) -> Any:
    k = 1 / 6
    return a[0] * k, a[1] * k, a[2] * k, a[3] * k, a[4] * k, a[5] * k, a[6] * k, a[7] * k


@inlined_rule
def total(a: Any) -> Any:
    """The sum of all lanes, in every lane."""
    s = ((a[0] + a[4]) + (a[2] + a[6])) + ((a[1] + a[5]) + (a[3] + a[7]))
    return s, s, s, s, s, s, s, s


@inlined_rule
def first_five(a: Any, b: Any) -> Any:
    """Five lanes of `a`, then the rest of `b`."""
    return a[0], a[1], a[2], a[3], a[4], b[5], b[6], b[7]
