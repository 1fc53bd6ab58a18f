"""Gives each distinct position a number, by a 64-bit hash of it."""

import numpy as np

from railgym.envs.core.jit import inlined_rule, kernel
from railgym.envs.core.rng import random_word
from railgym.utils.arrays import Array

_WEIGHTS = np.random.default_rng(0).bit_generator.random_raw(4096) | np.uint64(1)
_EMPTY = -1


def hash_rows(rows: Array, extra: Array) -> Array:
    """A key for each row of an array, such as an observation, together with one more whole number."""
    keys = np.empty(len(rows), np.uint64)
    words = rows.view(np.uint32).reshape(len(rows), -1)
    _hash_rows(words, np.resize(_WEIGHTS, words.shape[1]), extra.astype(np.uint64), keys)
    return keys


@kernel
def _hash_rows(words: Array, weights: Array, extra: Array, keys: Array) -> None:
    for row in range(len(words)):
        total = np.uint64(0)
        for column in range(words.shape[1]):
            word = np.uint64(words[row, column])
            # Floats differ mostly in their high bits, which a product would push out. So those are also copied down.
            total += (word ^ word >> np.uint64(16) ^ word >> np.uint64(23)) * weights[column]
        keys[row] = random_word(total, extra[row])


def grown(array: Array, size: int) -> Array:
    """The array, or a longer copy of it if it has fewer than `size` rows."""
    if len(array) >= size:
        return array
    longer = np.zeros((max(size, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


class Table:
    def __init__(self) -> None:
        self.size = 0
        self._keys = np.empty(0, np.uint64)  # by number
        self._slots = np.full(1024, _EMPTY, np.int32)

    def add(self, keys: Array) -> tuple[Array, Array]:
        """The number of each key, and the indices of those keys that are new, in the order of their numbers."""
        self._keys = grown(self._keys, self.size + len(keys))
        if 2 * (self.size + len(keys)) > len(self._slots):
            self._fill_slots(2 ** (2 * (self.size + len(keys))).bit_length())
        numbers, new = np.empty(len(keys), np.int32), np.empty(len(keys), np.int64)
        count = _add(keys, self._slots, self._keys, self.size, numbers, new)
        self.size += count
        return numbers, new[:count]

    def cut_back(self, size: int) -> None:
        """Forget all but the first `size` keys."""
        self.size = size
        self._fill_slots(len(self._slots))

    def _fill_slots(self, length: int) -> None:
        self._slots = np.full(length, _EMPTY, np.int32)
        _fill(self._slots, self._keys, self.size)


@inlined_rule
def _place(slots: Array, known: Array, key: np.uint64) -> int:
    """The slot that has this key, or else the empty one where it belongs."""
    place = np.int64(key >> np.uint64(24)) & (len(slots) - 1)
    while slots[place] != _EMPTY and known[slots[place]] != key:
        place = (place + 1) & (len(slots) - 1)
    return int(place)


@kernel
def _add(keys: Array, slots: Array, known: Array, size: int, numbers: Array, new: Array) -> int:
    count = 0
    for index in range(len(keys)):
        place = _place(slots, known, keys[index])
        if slots[place] == _EMPTY:
            slots[place], known[size + count], new[count] = size + count, keys[index], index
            count += 1
        numbers[index] = slots[place]
    return count


@kernel
def _fill(slots: Array, known: Array, size: int) -> None:
    for number in range(size):
        slots[_place(slots, known, known[number])] = number
