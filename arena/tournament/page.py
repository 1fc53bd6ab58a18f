"""A tournament's results as a page, with links to its replays and to reviews of the first of them."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from railgym.arena.replay.record import load_replay
from railgym.arena.reports.page import html_report, plot, preformatted, text
from railgym.arena.reports.plots import learning_curves, names_as_text
from railgym.arena.reports.tables import ReportTable
from railgym.arena.tournament import plots
from railgym.arena.tournament.records import TournamentResults
from railgym.arena.tournament.report import feedback_lines, tables, title, worst_moves
from railgym.utils import files

PLOTTED_AGENTS = 200
REVIEWED = 8  # replays; a review takes a few seconds


def as_html(results: TournamentResults, path: Path, first_tables: Sequence[ReportTable] = ()) -> str:
    """`path` is where the page will lie. The reviews are written beside it."""
    with names_as_text():
        figures = _plots(results)
    moves = [f"<p>{text(sentence)}</p>{preformatted(board)}" for sentence, board in worst_moves(results, each=5)]
    faults = [
        f"<details><summary>{text(agent.name)}</summary>{preformatted(lines)}</details>"
        for agent in results.agents
        if (lines := feedback_lines(agent))
    ]
    sections = []
    for heading, parts in (("Worst moves", moves), ("Faults and prints", faults), ("Replays", _replays(results, path))):
        sections += [f"<h2>{heading}</h2>", *parts] if parts else []
    settings = {"options": results.options, "versions": results.versions}
    return html_report(title(results), [*first_tables, *tables(results)], results.notes, figures, sections, settings)


def _plots(results: TournamentResults) -> list[str]:
    if len(results.agents) > PLOTTED_AGENTS:
        return [f"<p>Plots are drawn for up to {PLOTTED_AGENTS} agents.</p>"]
    drawn = {"Ratings": plots.ratings, "Head to head": plots.matrix, "Seat effects": plots.seats}
    sections = [plot(heading, draw(results)) for heading, draw in drawn.items()]
    if trained := [(agent.name, agent.curve) for agent in results.agents if agent.curve]:
        sections.append(plot("Learning curves", learning_curves(trained)))
    return sections


def _replays(results: TournamentResults, report: Path) -> list[str]:
    """A replay that is no longer where it was saved gets no link."""
    items = []
    for number, listed in enumerate(results.replays or []):
        file = Path(listed.file)
        links = text(file.name)
        if os.path.isfile(file):
            links = f'<a href="{_address(file, report)}">{links}</a>'
            if number < REVIEWED and not files.is_stream(report) and (review := _write_review(file, report)):
                links += f', <a href="{review}">its review</a>'
        items.append(f"<li>{text(' against '.join(listed.names))}: {links}</li>")
    advice = "<p>To review any replay, run <code>railgym-play --replay FILE --html OUT</code>.</p>"
    return [advice, "<ul>", *items, "</ul>"] if items else []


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
