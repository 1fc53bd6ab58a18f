"""Distances on the track."""

from railgym.envs.choo_choo.rules import HOLES, open_platform
from railgym.envs.core import bits
from railgym.envs.core.jit import inlined_rule


@inlined_rule
def flips_to_a_tile(empty: int, switches: int) -> int:
    """The fewest flips that open a platform which is not in the set `empty`."""
    fewest = HOLES
    for target in range(1 << HOLES):
        if not bits.has(empty, open_platform(target)):
            fewest = min(fewest, bits.count(target ^ switches))
    return fewest
