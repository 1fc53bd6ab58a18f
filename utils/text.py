"""Users' text, made safe to show."""

import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path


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
