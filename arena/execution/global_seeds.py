"""Seeds the global generators of `random`, NumPy and torch, so that entrants that draw from them are repeatable."""

import contextlib
import functools
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np


class TorchSeeder:
    """Seeds torch's CPU generator without importing torch. On `sys.meta_path`, it does so once an entrant has."""

    def __init__(self) -> None:
        self._seed = 0
        self._state_before: Any = None

    def seed(self, seed: int) -> None:
        self._seed = seed
        generator = getattr(sys.modules.get("torch"), "default_generator", None)
        if generator is not None:
            if self._state_before is None:
                self._state_before = generator.get_state()
            generator.manual_seed(seed)

    def restore(self) -> None:
        if self._state_before is not None:
            sys.modules["torch"].default_generator.set_state(self._state_before)

    def find_spec(self, *arguments: Any) -> None:
        """Python calls this for each import. Torch imports much after it has made its generator, and draws nothing."""
        if self._state_before is None:
            self.seed(self._seed)


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[Callable[[], None]]:
    """Seed the global generators, and leave the caller's state as it was.

    Call the function that this yields once the entrants are loaded. It seeds torch anew, so that their moves do not
    depend on what an import drew, which happens only once in each process.
    """
    before, torch_seeder = (random.getstate(), np.random.get_state()), TorchSeeder()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch_seeder.seed(seed)
    sys.meta_path.insert(0, torch_seeder)
    try:
        yield lambda: torch_seeder.seed(seed ^ 1)
    finally:
        sys.meta_path.remove(torch_seeder)
        torch_seeder.restore()
        random.setstate(before[0])
        np.random.set_state(before[1])


@contextlib.contextmanager
def seed_unseeded_generators(seed: int) -> Iterator[None]:
    """`random.seed()`, `random.Random()` and `np.random.default_rng()` then follow this seed, and not the system."""
    seeds, seed_generator = random.Random(seed), random.Random.seed

    def seed_instead(generator: random.Random, a: Any = None, version: int = 2) -> None:
        seed_generator(generator, seeds.getrandbits(64) if a is None else a, version)

    with (
        mock.patch.object(random.Random, "seed", seed_instead),
        mock.patch.object(random, "seed", functools.partial(seed_instead, random.seed.__self__)),  # type: ignore[attr-defined]
        mock.patch("numpy.random.bit_generator.randbits", seeds.getrandbits),
    ):
        yield
