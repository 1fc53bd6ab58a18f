"""Reports as one HTML page that needs no other file, no network and no scripts."""

import base64
import html
import io
import json
from collections.abc import Sequence

from matplotlib.figure import Figure

from railgym.arena.reports import plots
from railgym.arena.reports.algorithms import algorithm_tables
from railgym.arena.reports.comparison_plot import comparison
from railgym.arena.reports.content import (
    ReportTable,
    ResultData,
    is_benchmark,
    report_tables,
    report_title,
    worst_moves,
)
from railgym.arena.reports.marks import feedback_lines, marks_tables
from railgym.arena.reports.replay_links import ReplayLink
from railgym.utils.text import printable

PLOTTED_AGENTS = 200
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2933; background: white; max-width: 62rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.4rem; } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem; }
img { max-width: 100%; } pre { background: #f3f5f7; padding: .6rem; white-space: pre-wrap; }
.scrolls { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #d9dee3; text-align: right; white-space: nowrap; }
.name { text-align: left; white-space: normal; overflow-wrap: break-word; max-width: 26rem; }
"""


def _text(value: object) -> str:
    return html.escape(printable(value))


def _table(table: ReportTable) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        classes = [' class="name"' if column < table.name_columns else "" for column in range(len(cells))]
        return "<tr>" + "".join(f"<{tag}{css}>{_text(cell)}</{tag}>" for css, cell in zip(classes, cells)) + "</tr>"

    body = "\n".join(row("td", cells) for cells in table.rows)
    return f'<h2>{table.title}</h2>\n<div class="scrolls"><table>{row("th", table.header)}\n{body}</table></div>'


def _plot(title: str, figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return f'<h2>{_text(title)}</h2>\n<img alt="{_text(title)}" src="{source}">'


def _subject(line: ResultData) -> str:
    return f"{line['task']}, {line['group']}" if line.get("group") else line["task"]


def _plots(data: ResultData) -> list[str]:
    if is_benchmark(data):
        groups = {f"Learning curves: {_subject(line)}": line["runs"] for line in data["lines"]}
        sections = [_plot("Algorithms compared", comparison(data))] if data.get("compared_tasks") else []
    elif len(data["agents"]) > PLOTTED_AGENTS:
        return [f"<p>Plots are drawn for up to {PLOTTED_AGENTS} agents.</p>"]
    else:
        groups = {"Learning curves": data["agents"]}
        drawn = {"Ratings": plots.ratings, "Head to head": plots.matrix, "Seat effects": plots.seats}
        sections = [_plot(title, draw(data)) for title, draw in drawn.items()]
    trained = {title: [run for run in runs if run["curve"]] for title, runs in groups.items()}
    return sections + [_plot(title, plots.curves(runs)) for title, runs in trained.items() if runs]


def _feedback(data: ResultData) -> list[str]:
    sections = [
        f"<details><summary>{_text(agent['name'])}</summary><pre>" + "\n".join(map(_text, lines)) + "</pre></details>"
        for agent in data.get("agents", [])
        if (lines := feedback_lines(agent))
    ]
    return ["<h2>Faults and prints</h2>", *sections] if sections else []


def _replays(links: Sequence[ReplayLink]) -> list[str]:
    items = []
    for link in links:
        file = f'<a href="{link.replay}">{_text(link.file)}</a>' if link.replay else _text(link.file)
        review = f', <a href="{link.review}">its review</a>' if link.review else ""
        items.append(f"<li>{_text(' against '.join(link.names))}: {file}{review}</li>")
    advice = "<p>To review any replay, run <code>railgym-play --replay FILE --html OUT</code>.</p>"
    return ["<h2>Replays</h2>", advice, "<ul>", *items, "</ul>"] if items else []


def as_html(data: ResultData, replays: Sequence[ReplayLink] = ()) -> str:
    with plots.names_as_text():
        figures = _plots(data)
    title = _text(report_title(data))
    first, *others = map(_table, algorithm_tables(data) + marks_tables(data) + report_tables(data))
    notes = "".join(f"<li>{_text(note)}</li>" for note in data["notes"])
    moves = [
        f"<p>{_text(sentence)}</p><pre>" + "\n".join(map(_text, position)) + "</pre>"
        for sentence, position in worst_moves(data, each=5)
    ]
    if moves:
        moves.insert(0, "<h2>Worst moves</h2>")
    settings = json.dumps(
        {key: data[key] for key in ("options", "opponents", "versions") if key in data}, sort_keys=True
    )
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>",
        *(first, f"<ul>{notes}</ul>", *figures, *others, *moves),
        *_feedback(data),
        *_replays(replays),
        f"<h2>Settings and versions</h2>\n<pre>{html.escape(settings)}</pre>\n</html>\n",
    ]
    return "\n".join(parts)
