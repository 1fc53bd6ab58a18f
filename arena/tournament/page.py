"""A tournament's results as a page. It opens with who won, and links to reviews of some of its games."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from railgym.arena.replay.record import load_replay
from railgym.arena.reports.page import Bar, bars, html_report, listed, matrix, plot, preformatted, table, text
from railgym.arena.reports.plots import learning_curves, names_as_text
from railgym.arena.reports.tables import ReportTable
from railgym.arena.tournament import report
from railgym.arena.tournament.records import ListedReplay, TournamentResults

MATRIX_UP_TO = 200  # agents
REVIEWED = 12  # replays; a review takes about a second


def as_html(results: TournamentResults, path: Path, first_tables: Sequence[ReportTable] = ()) -> str:
    """`path` is where the page will lie. The reviews are written beside it."""
    ranked = report.ranked(results)
    scores = [Bar(own.name, own.score, own.low, own.high) for _, own in ranked]
    caption = "Scores with their 95% intervals, in the order of the ratings. The dotted line is a fair share."
    first, *others = map(table, [*first_tables, *report.tables(results, ranked, "place")])
    # The matrix marks those pairs, and their notes have numbers of entry, which mean nothing on this page.
    notes = [note for note in results.notes if not note.endswith("cannot be told apart by these games.")]
    fair_share = 1 / len(results.agents[0].seats)
    sections = [bars(caption, scores, fair_share, with_places=True), first, listed("Notes", notes)]
    if len(results.agents) <= MATRIX_UP_TO:
        sections.append(matrix(report.HEAD_TO_HEAD, *report.head_to_head(results, 2)))
    else:
        sections.append(f"<p>For more than {MATRIX_UP_TO} agents, only the JSON has the head-to-head figures.</p>")
    with names_as_text():
        trained = [(agent.name, agent.curve) for agent in results.agents if agent.curve]
        curves = [plot("Learning curves", learning_curves(trained))] if trained else []
    moves = [f"<p>{text(sentence)}</p>{preformatted(board)}" for sentence, board in report.worst_moves(results, each=5)]
    faults = [
        f"<details><summary>{text(agent.name)}</summary>{preformatted(lines)}</details>"
        for agent in results.agents
        if (lines := report.feedback_lines(agent))
    ]
    sections += others
    later = {"Learning curves": curves, "Worst moves": moves, "Faults and prints": faults}
    for heading, parts in (later | {"Replays": _replays(results, path)}).items():
        sections += [f"<h2>{heading}</h2>", *parts] if parts else []
    settings = {"options": results.options, "versions": results.versions}
    return html_report(report.title(results), report.verdict(results), sections, settings)


def _to_review(results: TournamentResults) -> list[ListedReplay]:
    """The games of the best agents, among those that are still where they were saved."""
    places = {agent.name: place for place, agent in report.ranked(results)}
    found = [replay for replay in results.replays or [] if os.path.isfile(replay.file)]
    return sorted(found, key=lambda replay: sum(places.get(name, 0) for name in replay.names))[:REVIEWED]


def _replays(results: TournamentResults, page: Path) -> list[str]:
    """Only reviews get a link, since a replay's own file is not for reading."""
    if not results.replays:
        return []
    links = []
    for replay in _to_review(results):
        if address := _write_review(Path(replay.file), page):
            links.append(f'<li><a href="{address}">{text(" against ".join(replay.names))}</a></li>')
    saved = f"{results.saved_replays:,}" if results.saved_replays else f"At least {len(results.replays):,}"
    folder = text(Path(results.replays[0].file).parent)
    names = [f"{Path(replay.file).name}: {' against '.join(replay.names)}" for replay in results.replays]
    return [
        f"<p>{saved} games were saved in <code>{folder}</code>. These {len(links)} have a review:</p>",
        f"<ul>{''.join(links)}</ul>",
        "<p>To review any other, run <code>railgym-play --replay FILE --html OUT</code>.</p>",
        f"<details><summary>The files of the first {len(names):,}</summary>{preformatted(names)}</details>",
    ]


def _write_review(replay: Path, page: Path) -> str | None:
    """Returns the review's address, as seen from the page."""
    review = f"{page.stem}-reviews/{replay.stem}.html"
    try:
        load_replay(replay).save_html(page.parent / review)
    except (ValueError, OSError) as error:
        warnings.warn(f"{replay.name} gets no review: {error}", stacklevel=4)
        return None
    return "./" + quote(os.fsencode(review))
