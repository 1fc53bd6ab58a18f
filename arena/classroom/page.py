"""The results of marking as a page. It opens with whether the marks are ready to upload."""

from statistics import quantiles

from railgym.arena.classroom.records import MarkingResults
from railgym.arena.classroom.report import OPEN_POINTS, label, summary, tables, title, to_look_at
from railgym.arena.reports.page import Bar, bars, html_report, listed, table
from railgym.arena.reports.tables import mention


def as_html(results: MarkingResults) -> str:
    in_order = sorted(tables(results), key=lambda own: own.title != OPEN_POINTS)
    sections = [*_spread(results), *map(table, in_order), listed("Notes", results.notes)]
    settings = {name: getattr(results, name) for name in ("options", "move_seconds", "memory_gb", "versions")}
    return html_report(title(results), _answer(results), sections, settings)


def _answer(results: MarkingResults) -> list[str]:
    waiting = [label(own) for own in to_look_at(results)]
    skipped = f" Skipped items, which may be somebody's work: {len(results.skipped):,}." if results.skipped else ""
    if not waiting:
        return ["Every student has a mark, and none is in doubt.", summary(results) + skipped]
    headline = f"Look at {len(waiting):,} of the {len(results.students):,} marks before you upload them."
    return [headline, f"In doubt, or without a mark: {mention(waiting, 4)}.", summary(results) + skipped]


def _spread(results: MarkingResults) -> list[str]:
    """The class among the anchors of the scale."""
    scores = sorted(own.score for own in results.students if own.score is not None)
    if len(scores) < 2:
        return []
    lower, middle, upper = quantiles(scores, method="inclusive")
    rows = [Bar("the best", scores[-1]), Bar("the median", middle, lower, upper), Bar("the lowest", scores[0])]
    rows += [Bar(f"{own.name}: {own.part:.0%} points", own.score) for own in results.scale]
    caption = "The scores of the class. The bar holds its middle half, and the dotted line is a fair share."
    return [bars(caption, sorted(rows, key=lambda row: -row.mean), 1 / results.options.get("num_players", 2))]
