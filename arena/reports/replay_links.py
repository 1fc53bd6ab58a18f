"""The links from a report to its saved replays, and to the review pages that are written for the first of them."""

import os
import warnings
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from railgym.arena.replay import load_replay
from railgym.arena.reports.content import ResultData
from railgym.utils import files

REVIEWED = 8  # a review takes a few seconds


class ReplayLink(NamedTuple):
    file: str
    names: list[str]
    replay: str | None  # addresses, relative to the report
    review: str | None


def link_replays(data: ResultData, report: files.PathLike) -> list[ReplayLink]:
    """A replay that is no longer where it was saved gets no link."""
    report, links = Path(report), []
    for number, listed in enumerate(data.get("replays") or []):
        file, replay, review = Path(listed["file"]), None, None
        if os.path.isfile(file):
            replay = _address(file, report)
            if number < REVIEWED and not files.is_stream(report):
                review = _write_review(file, report)
        links.append(ReplayLink(file.name, listed["names"], replay, review))
    return links


def _write_review(replay: Path, report: Path) -> str | None:
    page = report.with_name(f"{report.stem}-reviews") / f"{replay.stem}.html"
    try:
        load_replay(replay).save_html(page)
    except (ValueError, OSError) as error:
        warnings.warn(f"{replay.name} gets no review: {error}", stacklevel=4)
        return None
    return _address(page, report)


def _address(target: Path, report: Path) -> str:
    try:
        return "./" + quote(os.fsencode(Path(os.path.relpath(target, report.parent)).as_posix()))
    except ValueError:  # on Windows, it is on another drive
        return target.absolute().as_uri()
