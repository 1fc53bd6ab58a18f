"""Feedback for each student, as text files in a folder or as the zip that a course platform takes."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from railgym.utils import files
from railgym.utils.text import printable


class Letter(NamedTuple):
    name: str
    text: str  # for that student alone
    reply_to: str | None  # its name in the platform's zip


def write_letter(name: str, lines: Sequence[str], reply_to: str | None = None) -> Letter:
    return Letter(name, "\n".join(map(printable, [f"Feedback for {name}", "", *lines])).rstrip() + "\n", reply_to)


def save_letters(letters: Sequence[Letter], path: files.PathLike) -> None:
    names = _file_names(letters)
    if not is_for_upload(path):
        for name, letter in zip(names, letters):
            files.write_text(Path(path, name), letter.text)
        return
    has_platform = any(letter.reply_to for letter in letters)
    with files.atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, letter in zip(names, letters):
            if letter.reply_to or not has_platform:
                member = PureWindowsPath(letter.reply_to or name)
                if member.anchor or ".." in member.parts:
                    raise ValueError(f"the feedback for {letter.name} would lie outside the zip")
                archive.writestr(member.as_posix(), letter.text.encode("utf-8", "backslashreplace"))


def is_for_upload(path: files.PathLike) -> bool:
    return Path(path).suffix.lower() == ".zip" and not Path(path).is_dir()


def _file_names(letters: Sequence[Letter]) -> list[str]:
    """They are safe on every system, and differ in more than letter case."""
    names: dict[str, str] = {}
    for letter in letters:
        safe = re.sub(r'[<>:"/\\|?*]', "_", printable(letter.name)).encode()[:150].decode(errors="ignore")
        choices = (f"feedback-{safe}{f'-{count}' if count > 1 else ''}.txt" for count in range(1, len(names) + 2))
        name = next(name for name in choices if name.casefold() not in names)
        names[name.casefold()] = name
    return list(names.values())
