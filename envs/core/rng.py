"""Hashes: the random numbers of the games, and a table that finds equal rows.

A stream's key is a hash of (seed, slot, game number). Its counter restarts from the turn number as each
turn opens, so two games on one key keep meeting the same luck even after their players choose differently.
"""

import numpy as np

from railgym.envs.core.game import Array, Record, record
from railgym.envs.core.jit import inlined_rule
from railgym.utils import derive_seed

RNG = record(seed=np.uint64, slot=np.uint64, game=np.uint64, key=np.uint64, counter=np.uint64)
DRAWS_PER_TURN = 256

# The constants of the SplitMix64 generator.
_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)


def new_rngs(seed: int, slots: Array) -> Array:
    """One stream for each slot number, before its first game."""
    rng = np.zeros(len(slots), RNG)
    rng["seed"] = derive_seed("dice", seed)
    rng["slot"] = slots
    return rng


@inlined_rule
def random_word(key: np.uint64, counter: np.uint64) -> np.uint64:
    """The random word number `counter` of the stream `key`."""
    word = key + (counter + np.uint64(1)) * _STRIDE
    word = (word ^ (word >> np.uint64(30))) * _FIRST
    word = (word ^ (word >> np.uint64(27))) * _SECOND
    return word ^ (word >> np.uint64(31))


@inlined_rule
def to_range(word: np.uint64, limit: int) -> int:
    """Turn a random word into a number from 0 to `limit` - 1."""
    return int((np.int64(word >> np.uint64(32)) * limit) >> 32)


@inlined_rule
def start_game(rng: Record) -> None:
    rng.key = random_word(random_word(rng.seed, rng.slot), rng.game)
    rng.game += np.uint64(1)
    rng.counter = 0


@inlined_rule
def start_turn(rng: Record, turn: int) -> None:
    rng.counter = (turn + 1) * DRAWS_PER_TURN


@inlined_rule
def random_int(rng: Record, limit: int) -> int:
    """The stream's next number, from 0 to `limit` - 1."""
    rng.counter += np.uint64(1)
    return to_range(random_word(rng.key, rng.counter), limit)


@inlined_rule
def agent_noise(rng: Record) -> np.uint64:
    """A word for agents to break ties with: fixed by the stream's state, unrelated to its other draws."""
    return random_word(random_word(~rng.key, rng.counter), rng.slot)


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
