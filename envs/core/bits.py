"""Sets of up to 64 tiles or actions, held as the bits of a signed 64-bit integer."""

from collections.abc import Iterable
from typing import Any

from numba import extending, types

from railgym.envs.core.jit import inlined_rule

MAX_TILES = 64


@extending.intrinsic
def _count_by_instruction(typing_context: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit


@inlined_rule
def count(bits: int) -> int:
    return _count_by_instruction(bits)


@inlined_rule
def has(bits: int, member: int) -> int:
    """1 if `member` is in the set, else 0."""
    return (bits >> member) & 1


@inlined_rule
def lowest(bits: int) -> int:
    """The lowest member of a set that is not empty."""
    return count(~bits & (bits - 1))


@inlined_rule
def nth(bits: int, index: int) -> int:
    """The member that has `index` members below it."""
    for _ in range(index):
        bits &= bits - 1
    return lowest(bits)


def pack(members: Iterable[int]) -> int:
    bits = sum(1 << member for member in set(members))
    return bits - (1 << 64) if bits >> 63 else bits


def unpack(bits: int) -> list[int]:
    members, left = [], int(bits) % (1 << MAX_TILES)
    while left:
        members.append((left & -left).bit_length() - 1)
        left &= left - 1
    return members
