"""The parts of an HTML page that needs no other file, no network and no scripts."""

import base64
import html
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from railgym.arena.reports.tables import ReportTable
from railgym.utils.text import printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2933; background: white; max-width: 62rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.4rem; } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem; }
img { max-width: 100%; } pre { background: #f3f5f7; padding: .6rem; white-space: pre-wrap; }
.scrolls { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #d9dee3; text-align: right; }
td { white-space: nowrap; }
.name { text-align: left; white-space: normal; overflow-wrap: break-word; max-width: 26rem; }
"""


def text(value: object) -> str:
    return html.escape(printable(value))


def table(table: ReportTable) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        classes = [' class="name"' if column < table.name_columns else "" for column in range(len(cells))]
        return "<tr>" + "".join(f"<{tag}{css}>{text(cell)}</{tag}>" for css, cell in zip(classes, cells)) + "</tr>"

    body = "\n".join(row("td", cells) for cells in table.rows)
    return f'<h2>{table.title}</h2>\n<div class="scrolls"><table>{row("th", table.header)}\n{body}</table></div>'


def plot(title: str, figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return f'<h2>{text(title)}</h2>\n<img alt="{text(title)}" src="{source}">'


def preformatted(lines: Iterable[str]) -> str:
    return "<pre>" + "\n".join(map(text, lines)) + "</pre>"


def html_report(
    title: str,
    tables: Sequence[ReportTable],
    notes: Sequence[str],
    plots: Sequence[str],
    sections: Sequence[str],
    settings: Mapping[str, Any],
) -> str:
    """The first table and the notes stand above the plots. `plots` and `sections` are HTML already."""
    first, *others = map(table, tables)
    listed = "".join(f"<li>{text(note)}</li>" for note in notes)
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{text(title)}</title>\n<style>{_STYLE}</style>\n<h1>{text(title)}</h1>",
        *(first, f"<ul>{listed}</ul>", *plots, *others, *sections),
        f"<h2>Settings and versions</h2>\n<pre>{html.escape(json.dumps(settings, sort_keys=True))}</pre>\n</html>\n",
    ]
    return "\n".join(parts)
