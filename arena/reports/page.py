"""The parts of an HTML page that needs no other file, no network and no scripts."""

import base64
import html
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from railgym.arena.reports.tables import ReportTable, interval
from railgym.utils.text import printable, short_names

SHOWN_BARS = 10
LONGEST_NAME = 24  # beside a bar, or in a matrix
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Bar(NamedTuple):
    name: str
    mean: float
    low: float | None = None
    high: float | None = None


def text(value: object) -> str:
    return html.escape(printable(value))


def _headers(names: Sequence[str], with_places: bool) -> list[str]:
    shown = short_names(names, LONGEST_NAME)
    if with_places:
        shown = [f"{place}. {name}" for place, name in enumerate(shown, 1)]
    return [f'<th title="{text(name)}">{text(own)}</th>' for name, own in zip(names, shown)]


def table(table: ReportTable) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        classes = [' class="name"' if column < table.name_columns else "" for column in range(len(cells))]
        return "<tr>" + "".join(f"<{tag}{css}>{text(cell)}</{tag}>" for css, cell in zip(classes, cells)) + "</tr>"

    body = "\n".join(row("td", cells) for cells in table.rows)
    return f'<h2>{table.title}</h2>\n<div class="scrolls"><table>{row("th", table.header)}\n{body}</table></div>'


def bars(caption: str, rows: Sequence[Bar], line: float, digits: int = 3, with_places: bool = False) -> str:
    """The first rows as dots with their intervals, beside a dotted line. Unlike a picture, it fits any screen."""
    if len(rows) > SHOWN_BARS:
        caption, rows = f"{caption} These are the first {SHOWN_BARS} of {len(rows):,}.", rows[:SHOWN_BARS]
    ends = [line, *(value for row in rows for value in row[1:] if isinstance(value, float))]

    def percent(value: float) -> float:
        return round(5 + 90 * (value - min(ends)) / (max(ends) - min(ends) or 1), 1)

    lines = []
    for header, row in zip(_headers([row.name for row in rows], with_places), rows):
        marks, span = f'<u style="left:{percent(line)}%"></u>', ""
        if row.low is not None and row.high is not None:
            marks += f'<i style="left:{percent(row.low)}%;right:{100 - percent(row.high):.1f}%"></i>'
            span = interval(row, digits)
        marks += f'<b style="left:{percent(row.mean)}%"></b>'
        figures = f'<td>{row.mean:.{digits}f}</td><td class="quiet">{span}</td>'
        lines.append(f'<tr>{header}<td class="track">{marks}</td>{figures}</tr>')
    return f'<table class="bars"><caption>{text(caption)}</caption>{"".join(lines)}</table>'


def matrix(title: str, names: Sequence[str], cells: Sequence[Sequence[str]]) -> str:
    """Chances that the row beats the column, as text such as "0.62". Blue is above a half, and red below."""

    def cell(figure: str) -> str:
        if figure == "-":
            return "<td></td>"
        lead = float(figure.rstrip("?")) - 0.5
        return f'<td style="background:#{"2563a8" if lead > 0 else "d64038"}{round(250 * abs(lead)):02x}">{figure}</td>'

    header = "".join(f'<th title="{text(name)}">{place}</th>' for place, name in enumerate(names, 1))
    placed = _headers(names, with_places=True)
    rows = "\n".join(f"<tr>{name}{''.join(map(cell, row))}</tr>" for name, row in zip(placed, cells))
    return (
        f'<h2>{title}</h2>\n<div class="scrolls"><table class="matrix"><tr><th></th>{header}</tr>{rows}</table></div>'
    )


def picture(description: str, svg: bytes) -> str:
    return f'<img alt="{text(description)}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'


def plot(description: str, figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return picture(description, svg.getvalue())


def wide_plot(title: str, figure: Figure) -> str:
    """On a phone it scrolls sideways, so that its text stays readable."""
    return f'<h2>{text(title)}</h2>\n<div class="scrolls">{plot(title, figure)}</div>'


def preformatted(lines: Iterable[str]) -> str:
    return "<pre>" + "\n".join(map(text, lines)) + "</pre>"


def listed(title: str, sentences: Iterable[str]) -> str:
    return f"<h2>{title}</h2>\n<ul>{''.join(f'<li>{text(sentence)}</li>' for sentence in sentences)}</ul>"


def html_report(title: str, answer: Sequence[str], sections: Iterable[str], settings: Mapping[str, Any]) -> str:
    """The page opens with the `answer` to its reader's question: a headline, and then a few sentences.

    `sections` are HTML already.
    """
    headline, *sentences = answer
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{text(title)}</title>\n<style>{Path(__file__).with_suffix('.css').read_text('utf-8')}</style>",
        f"<header><h1>{text(headline)}</h1>",
        *(f"<p>{text(sentence)}</p>" for sentence in sentences),
        f'<p class="quiet">{text(title)}</p></header>',
        *sections,
        f"<h2>Settings and versions</h2>\n<pre>{html.escape(json.dumps(settings, sort_keys=True))}</pre>\n</html>\n",
    ]
    return "\n".join(parts)
