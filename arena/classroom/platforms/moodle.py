"""Moodle: `<name>_<participant id>_assignsubmission_file/<original>`, or all of that as one flat name."""

import re
from collections.abc import Sequence
from pathlib import Path

from railgym.arena.classroom.platforms.base import Platform, Upload

_NAME = re.compile(r"(?P<student>.+?)_(?P<id>\d+)_assignsubmission_(?P<kind>[a-z]+)_?(?P<original>.*)", re.DOTALL)


class Moodle(Platform):
    name, marks_columns = "Moodle", re.compile("Grade")

    def recognises(self, names: Sequence[str]) -> bool:
        return any(map(_NAME.fullmatch, names))

    def uploads(self, item: Path) -> list[Upload]:
        if not (found := _NAME.fullmatch(item.name)):
            return []
        # Moodle's import takes the id from between the first two underscores.
        reply_to = f"{found['student'].replace('_', ' ')}_{found['id']}_assignsubmission_file/feedback.txt"
        original = found["original"] if item.is_dir() else found["original"] or item.name
        return [Upload(found["student"], item, original, found["id"], self.name, reply_to=reply_to)]

    def id_column(self, headings: Sequence[str]) -> int | None:
        """The headings are in the site's language, but the worksheet always starts with the identifier."""
        if "Identifier" in headings:
            return headings.index("Identifier")
        return 0 if sum(map(bool, headings)) > 3 else None

    def id_in(self, cell: str) -> str:
        found = re.fullmatch(r"\D+(\d+)", cell)  # such as "Participant 4821"
        return found[1] if found else ""

    def most_points(self, rows: Sequence[Sequence[str]], column: int) -> str:
        has_it = len(rows) > 1 and [heading.lower() for heading in rows[0][column + 1 : column + 2]] == [
            "maximum grade"
        ]
        return "".join(rows[1][column + 1 : column + 2]) if has_it else ""
