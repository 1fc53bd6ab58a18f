"""Finds equal rows of an array in compiled code, with a hash table that the caller provides."""

import numpy as np

from railgym.envs.core.jit import inlined_rule
from railgym.envs.core.rng import random_word
from railgym.utils.arrays import Array

_WEIGHTS = np.random.default_rng(0).integers(2**32, size=256, dtype=np.uint32) | np.uint32(1)


@inlined_rule
def find_or_add(words: Array, table: Array, first: int, new: int) -> int:
    """The row from `first` on that equals row `new` of `words`. If there is none, `new` is added and returned.

    The length of `table` is a power of two. Its entries below `first` count as empty, so it never needs clearing.
    """
    total = np.uint64(0)
    for column in range(min(words.shape[1], len(_WEIGHTS))):
        total += np.uint64(words[new, column]) * np.uint64(_WEIGHTS[column])
    place = np.int64(random_word(total, np.uint64(0)) >> np.uint64(32)) & (len(table) - 1)
    while table[place] >= first:
        known, differences = table[place], 0
        for column in range(words.shape[1]):
            differences |= words[known, column] ^ words[new, column]
        if differences == 0:
            return int(known)
        place = (place + 1) & (len(table) - 1)
    table[place] = new
    return new
