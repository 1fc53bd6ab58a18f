"""The arrays that a batch returns: fresh ones, or the caller's."""

import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from railgym.utils.arrays import Array

# The system takes blocks this large back when they are freed, and faulting them in again costs more than filling
# them: a batch of 100,000 Wagon Dice games would step a third slower. So their memory is used again, but only once
# the array that was handed out, and every view of it, is gone.
_RECYCLE_FROM = 16 << 20
_SPARE_BLOCKS = 2


class Outputs:
    def __init__(self, *kinds: tuple[tuple[int, ...], Any]) -> None:
        self._kinds = [(shape, np.dtype(dtype)) for shape, dtype in kinds]
        self._large = {kind for kind in self._kinds if math.prod(kind[0]) * kind[1].itemsize >= _RECYCLE_FROM}
        self._spare: dict[Any, list[Array]] = {kind: [] for kind in self._large}

    def __reduce__(self) -> tuple[Any, ...]:
        return Outputs, tuple(self._kinds)

    def arrays(self, out: Any) -> Sequence[Array]:
        if out is not None:
            return self._checked(out)
        return [self._recycled(kind) if kind in self._large else np.empty(*kind) for kind in self._kinds]

    def _recycled(self, kind: Any) -> Array:
        spare = self._spare[kind]
        block = spare.pop() if spare else np.empty(*kind)
        root = np.frombuffer(block.data, block.dtype)  # NumPy makes this the base of all later views
        weakref.finalize(root, _keep, spare, block)
        return root.reshape(block.shape)

    def _checked(self, out: Any) -> Sequence[Array]:
        if not isinstance(out, tuple | list) or len(out) != len(self._kinds):
            raise ValueError(f"out must be the {len(self._kinds)} arrays that this method returns")
        for index, (array, (shape, dtype)) in enumerate(zip(out, self._kinds)):
            if not (type(array) is np.ndarray and (array.shape, array.dtype) == (shape, dtype) and array.flags.carray):
                raise ValueError(f"out[{index}] must be a writable, contiguous {dtype} array of the shape {shape}")
        return out


def _keep(spare: list[Array], block: Array) -> None:
    if len(spare) < _SPARE_BLOCKS:
        spare.append(block)
