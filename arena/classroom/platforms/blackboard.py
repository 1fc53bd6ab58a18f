"""Blackboard Original: flat names, `<assignment>_<username>_attempt_<time>_<original>`, and a receipt for each."""

import contextlib
import os
import re
from collections.abc import Sequence
from datetime import datetime
from itertools import takewhile
from pathlib import Path

from railgym.arena.classroom.platforms.base import Platform, Upload
from railgym.utils import files

_NAME = re.compile(r"(?P<start>.+?_.+?)_attempt_(?P<time>\d{4}(?:-\d\d){5})(?:\.txt|_(?P<original>.+))")
_SENDER = re.compile(r"[^:\n]+: *(?P<student>.+) \((?P<id>[^()\n]+)\)")  # a receipt's first line


class Blackboard(Platform):
    name, marks_columns = "Blackboard", re.compile(r".*\|\d+")

    def recognises(self, names: Sequence[str]) -> bool:
        return any(map(_NAME.fullmatch, names))

    def uploads(self, item: Path) -> list[Upload]:
        if not (found := _NAME.fullmatch(item.name)):
            return []
        student, username = _sender(item.with_name(f"{found['start']}_attempt_{found['time']}.txt"), found["start"])
        upload = Upload(student, item, found["original"] or item.name, username, self.name, found["time"])
        upload.is_work = bool(found["original"])
        with contextlib.suppress(ValueError):
            upload.handed_in = datetime.strptime(found["time"], "%Y-%m-%d-%H-%M-%S").astimezone()
        return [upload]

    def id_column(self, headings: Sequence[str]) -> int | None:
        return headings.index("Username") if "Username" in headings else None

    def most_points(self, rows: Sequence[Sequence[str]], column: int) -> str:
        found = re.search(r"Total Pts: ([\d.,]+)", rows[0][column])
        return found[1] if found else ""


def _sender(receipt: Path, start: str) -> tuple[str, str]:
    """The name and the username. Both a title and a username may hold underscores, so the receipt is asked first."""
    with contextlib.suppress(ValueError):
        found = _SENDER.match(files.decode(files.read_bytes(receipt, files.MEGABYTE)))
        if found and start.endswith(f"_{found['id']}"):
            return found["student"], found["id"]
    starts = [own["start"].split("_")[:-1] for own in map(_NAME.fullmatch, os.listdir(receipt.parent)) if own]
    title = list(takewhile(lambda words: len(set(words)) == 1, zip(*starts)))  # which all the names share
    username = start.split("_", max(len(title), 1))[-1]
    return username, username
