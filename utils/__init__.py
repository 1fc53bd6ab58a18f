"""Checks of what users pass in, and their text made safe to show.

A check returns the plain value, or raises a ValueError that names the cause.
"""

import contextlib
import difflib
import hashlib
import math
import os
import reprlib
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np


def brief(value: object) -> str:
    """A value as one short line."""
    if isinstance(value, np.number):
        return str(value)
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge number"
    shortener = reprlib.Repr()
    shortener.maxstring = shortener.maxother = 80
    return " ".join(shortener.repr(value).split())


def is_int(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool | np.timedelta64)


def check_int(name: str, value: Any, low: int, high: int) -> int:
    if not is_int(value) or not low <= int(value) <= high:
        top = f"2**{high.bit_length() - 1}" if high >= 2**62 else f"{high:,}"
        raise ValueError(f"{name} must be a whole number from {low:,} to {top}, not {brief(value)}")
    return int(value)


def check_float(name: str, value: Any, low: float, high: float) -> float:
    is_real = isinstance(value, float | np.floating) and math.isfinite(value)
    if not (is_real or is_int(value)) or not low <= value <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {brief(value)}")
    return float(value)


def check_bool(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {brief(value)}")
    return bool(value)


def check_str(name: str, value: object, longest: int = 1000) -> str:
    if not isinstance(value, str) or len(value) > longest:
        raise ValueError(f"{name} must be text of at most {longest:,} characters, not {brief(value)}")
    return value


def unknown_name(kind: str, value: object, choices: Iterable[str]) -> ValueError:
    """The error for a name that is not among `choices`."""
    choices = list(choices)
    close = difflib.get_close_matches(value[:100].lower(), choices, n=1) if isinstance(value, str) else []
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    return ValueError(f"unknown {kind} {brief(value)}{hint}; choose from {', '.join(choices)}")


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise unknown_name(name, value, choices)
    return str(value)


def check_list(name: str, value: Any, shortest: int, longest: int) -> list[Any]:
    if not isinstance(value, list | tuple) or not shortest <= len(value) <= longest:
        size = f"{shortest}" if shortest == longest else f"{shortest} to {longest:,}"
        raise ValueError(f"{name} must be a list of {size} items, not {brief(value)}")
    return list(value)


def check_ints(name: str, value: object, length: int, low: int, high: int) -> list[int]:
    """A list of exactly `length` whole numbers."""
    return [check_int(f"each of {name}", item, low, high) for item in check_list(name, value, length, length)]


def check_mapping(name: str, value: Any, required: Collection[str], optional: Collection[str] = ()) -> dict[str, Any]:
    """A mapping that has all the `required` keys, and no others but the `optional` ones."""
    if not isinstance(value, Mapping):
        keys = ", ".join([*required, *optional])
        raise ValueError(f"{name} must be a table with the keys {keys}, not {brief(value)}")
    for key in value:
        if key not in required and key not in optional:
            raise ValueError(f"{name} has an {unknown_name('key', key, [*required, *optional])}")
    for key in required:
        if key not in value:
            raise ValueError(f"{name} lacks the key {key!r}")
    return dict(value)


def check_action(value: Any, num_actions: int) -> int:
    """An action inside the space, legal or not."""
    if isinstance(value, np.ndarray) and value.shape == () and value.dtype.kind in "iu":
        value = value.item()
    if not is_int(value):
        raise BadAction(f"an action must be an integer, not {brief(value)}")
    if not 0 <= value < num_actions:
        raise BadAction(f"action {brief(int(value))} is outside the action space, 0 to {num_actions - 1}")
    return int(value)


class BadAction(ValueError, TypeError):
    """An action of the wrong type or shape, or outside the action space."""


@contextlib.contextmanager
def error_context(source: object) -> Iterator[None]:
    """Put the name of a file in front of any ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def check_seed(seed: object) -> int:
    """The user's seed as an int, or a random one for None."""
    return secrets.randbits(64) if seed is None else check_int("seed", seed, 0, 2**128)


def derive_seed(*parts: int | str) -> int:
    """A 64-bit seed made from others in a way that cannot be reversed."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


def printable(text: object) -> str:
    """Users' text with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def without_folder(text: str, folder: Path) -> str:
    """The text with every path inside `folder` made relative to it."""
    return text.replace(f"{folder}{os.sep}", "")


def short_names(names: Sequence[object], longest: int) -> list[str]:
    """Names of at most about `longest` letters. Those that differ stay different."""

    def cut(name: str, start: int = 0) -> str:
        name = f"…{name[start:]}" if start else name
        return name if len(name) <= longest else f"{name[: longest // 2]}…{name[longest // 2 - longest + 1 :]}"

    full = [printable(name) for name in names]
    short, cut_alike = [cut(name) for name in full], defaultdict(set)
    for shortened, name in zip(short, full):
        cut_alike[shortened].add(name)
    for number, name in enumerate(full):
        if len(alike := cut_alike[cut(name)]) > 1:  # so show where they begin to differ
            shared = next(at for at, letters in enumerate(zip_longest(*alike)) if len(set(letters)) > 1)
            word = 1 + max(name.rfind(mark, 0, shared) for mark in "/ ")
            short[number] = cut(name, max(word, shared - longest // 2 + 2))
    if len(set(short)) < len(set(full)):
        return [f"{number} {name}" for number, name in enumerate(short, 1)]
    return short


def number_repeats(names: Sequence[str]) -> list[str]:
    """A name that several seats have gets the number of each, from 1."""
    return [f"{name} {seat}" if names.count(name) > 1 else name for seat, name in enumerate(names, 1)]


def listing(names: Sequence[str], most: int | None = None) -> str:
    """Such as "a, b and c". Past `most`, the rest are only counted."""
    if most is not None and len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def as_list(given: Any) -> list[Any]:
    """One item by itself stands for a list of it."""
    return list(given) if isinstance(given, list | tuple) else [given]
