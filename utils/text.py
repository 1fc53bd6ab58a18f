"""Users' text, made safe to show."""

import os
from pathlib import Path


def printable(text: object) -> str:
    """Users' text with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def without_folder(text: str, folder: Path) -> str:
    """The text with every path inside `folder` made relative to it."""
    return text.replace(f"{folder}{os.sep}", "")
