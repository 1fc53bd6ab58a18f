"""Canvas: flat names, `<lastfirst>[_LATE]_<user id>_<file id>_<original>`, or `[LATE_]anon_<id>_...`."""

import glob
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from railgym.arena.classroom.platforms.base import Platform, Upload

_NAME = re.compile(
    r"(?:(?P<student>(?!LATE_anon_|anon_)\w+?)_)?(?P<late>LATE_)?(?P<id>(?(student)\d+|anon_[^_]+))_"
    r"(?:(?P<file>\d+)_(?P<original>.+)|(?P<page>(?:text|link)\.html))"
)
_HANDED_IN = (".py", ".zip", ".ipynb", ".html")


class Canvas(Platform):
    name, marks_columns = "Canvas", re.compile(r".* \(\d+\)")

    def recognises(self, names: Sequence[str]) -> bool:
        """Anyone may name a file in this way, so most of the work in the folder must have such a name."""
        work = [name for name in names if name.lower().endswith(_HANDED_IN)]
        return 2 * sum(bool(_NAME.fullmatch(name)) for name in work) > len(work)

    def uploads(self, item: Path) -> list[Upload]:
        if item.is_dir() or not (found := _NAME.fullmatch(item.name)):
            return []
        original = found["original"] or found["page"]
        upload = Upload(
            found["student"] or found["id"], item, original, found["id"], self.name, late=bool(found["late"])
        )
        if found["file"]:
            upload.reply_to = f"{item.name.removesuffix(original)}feedback.txt"
        # A file that is handed in again gets a number, as in helper-1.py, of which its script does not know.
        first_name = re.sub(r"-\d{1,2}(?=\.\w+$)", "", original)
        if first_name == original or any(item.parent.glob(f"*_{found['id']}_*_{glob.escape(first_name)}")):
            return [upload]
        restored = replace(upload, original=first_name)
        return [restored] if original.endswith((".py", ".zip")) else [upload, restored]

    def id_column(self, headings: Sequence[str]) -> int | None:
        return headings.index("ID") if "ID" in headings else None

    def most_points(self, rows: Sequence[Sequence[str]], column: int) -> str:
        return next(("".join(row[column : column + 1]) for row in rows if row[:1] == ["Points Possible"]), "")
