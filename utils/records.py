"""Typed records, which msgspec checks when they are read and turns into plain data when they are written."""

from typing import Annotated, Any, TypeVar

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0)]
Real = Annotated[float, msgspec.Meta(ge=-1e18, le=1e18)]  # so it is no NaN and no infinity
Whole = Annotated[int, msgspec.Meta(ge=-(10**18), le=10**18)]

Kind = TypeVar("Kind")


class Struct(msgspec.Struct, omit_defaults=True):
    """A field with a default is optional: a file has it only where it differs from that default."""


def from_plain(data: Any, kind: type[Kind]) -> Kind:
    """Raises a ValueError that names the first value that does not fit."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)[:500]) from None


def to_plain(value: Any) -> Any:
    """As JSON can hold it. NumPy's numbers become Python's."""
    return msgspec.to_builtins(value, enc_hook=lambda number: number.item())
