"""A review as one HTML page that needs no other file and no network."""

import base64
import gzip
import hashlib
import html
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from railgym.arena.replay.analysis import DECIDED, FORCED, GRADES, Move, Played, Review, review_game
from railgym.arena.replay.verdict import verdict
from railgym.envs.rendering.canvas import COLOURS, FAINT, INK, MUTED, WIDTH
from railgym.envs.rendering.renderer import draw
from railgym.envs.rendering.svg import SvgCanvas, hex_colour, pack
from railgym.utils.text import number_repeats, short_names

MAX_STEPS = 2000
MAX_BYTES = 1_000_000
LONGEST_NAME = 40
_FOLDER = Path(__file__).parent
_PLAYER_COLOURS = [*COLOURS, INK]
_GRAPH_HEIGHT = 330
_SERIOUS = ("mistake", "blunder", "forfeit")  # these get a dot in the graph


def review_page(replay: Played) -> str:
    """Without scripts, the page still shows the first position, the graph, the table and the moves."""
    if len(replay.actions) > MAX_STEPS:
        raise ValueError(f"a review has at most {MAX_STEPS:,} steps, but this game has {len(replay.actions):,}")
    review, seated = review_game(replay), number_repeats(replay.names)
    names = short_names(seated, LONGEST_NAME)
    boards = [SvgCanvas() for _ in replay.states]
    for board, state in zip(boards, replay.states):
        draw(board, replay.game, state[0], seated, (), 0)
    script, last = _asset("page.js"), len(replay.actions)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    title = html.escape(f"{replay.game.title}: {' against '.join(names)}")
    headline, moments = verdict(replay, review, short_names(seated, 24))
    buttons = "".join(f'<button value="{moment.step}">{html.escape(moment.text)}</button>' for moment in moments)
    page = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{_asset("page.css")}</style>
<header>
<h1>{html.escape(headline)}</h1>
<div id="moments">{buttons or "Nobody made a mistake that mattered."}</div>
</header>
<main>
<section>
<div id="board" data-frames="{_pack(boards, review)}">{boards[0].svg()}</div>
<nav>
<button id="back" aria-label="Step back">&#9664;</button>
<input id="slider" type="range" min="0" max="{last}" value="0" aria-label="Step">
<button id="on" aria-label="Step on">&#9654;</button>
<output id="step">0 / {last}</output>
</nav>
<p id="caption" aria-live="polite">Step with the arrow keys, Home and End, or the slider.</p>
</section>
<section>
<ol id="moves">{"".join(_move(step, move, names) for step, move in enumerate(review.moves))}</ol>
<h2>Chances to win</h2>
<div id="graph">{_graph(review)}</div>
<p>{_legend(names, review)}</p>
</section>
<section>
<h2>Luck and skill</h2>
{_luck_table(names, review, replay.is_over)}
<p class="quiet">{title}. {html.escape(str(replay.game))}.</p>
</section>
<section>
<h2>Grades</h2>
{_grades_table(names, review)}
<p class="quiet">{_method(review)}</p>
</section>
</main>
<script>{script}</script>
</html>
"""
    if len(page.encode()) >= MAX_BYTES:
        raise ValueError(f"a review has less than 1 MB, and that is too little for these {last:,} steps")
    return page


def _asset(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _pack(boards: Sequence[SvgCanvas], review: Review) -> str:
    elements, frames = pack(boards)
    data = {"elements": elements, "frames": frames, "chances": review.chances.round(3).tolist()}
    return base64.b64encode(gzip.compress(json.dumps(data, separators=(",", ":")).encode(), mtime=0)).decode()


def _graph(review: Review) -> str:
    canvas, steps = SvgCanvas(_GRAPH_HEIGHT), max(len(review.moves), 1)
    left, right, top, bottom = 90, WIDTH - 20, 20, _GRAPH_HEIGHT - 20

    def point(step: int, chance: float) -> tuple[float, float]:
        return left + (right - left) * step / steps, bottom + (top - bottom) * chance

    for level in (0, 0.5, 1):
        canvas.line([point(0, level), point(steps, level)], 2, FAINT)
        canvas.text(f"{level:.0%}", (left - 10, point(0, level)[1]), 26, MUTED, "midright")
    for chances, colour in zip(review.chances.T, _PLAYER_COLOURS):
        canvas.line([point(step, chance) for step, chance in enumerate(chances)], 4, colour)
    for step, move in enumerate(review.moves):
        if move.grade in _SERIOUS:
            canvas.disc(point(step, review.chances[step, move.player]), 10, _PLAYER_COLOURS[move.player])
    ends = f'x1="{left}" x2="{left}" y1="0" y2="{_GRAPH_HEIGHT}" data-left="{left}" data-right="{right}"'
    canvas.elements.append(f'<line id="cursor" {ends} stroke="{hex_colour(INK)}" stroke-width="3"/>')
    return canvas.svg()


def _player(seat: int, names: Sequence[str]) -> str:
    swatch = f'<i style="background:{hex_colour(_PLAYER_COLOURS[seat])}"></i>'
    return f"{swatch}<bdi>{html.escape(names[seat])}</bdi>"


def _legend(names: Sequence[str], review: Review) -> str:
    entries = [
        f'<span>{_player(seat, names)} <b class="chance">{chance:.0%}</b></span>'
        for seat, chance in enumerate(review.chances[0])
    ]
    return " ".join([*entries, '<span class="quiet">A dot marks a mistake or a blunder.</span>'])


def _table(names: Sequence[str], columns: Mapping[str, Sequence[str]]) -> str:
    """A row for each player."""
    rows = ["<th></th>" + "".join(f"<th>{title}</th>" for title in columns)]
    for seat in range(len(names)):
        rows.append(f"<th>{_player(seat, names)}</th>" + "".join(f"<td>{own[seat]}</td>" for own in columns.values()))
    return f'<div class="scrolls"><table>{"".join(f"<tr>{row}</tr>" for row in rows)}</table></div>'


def _luck_table(names: Sequence[str], review: Review, is_over: bool) -> str:
    def signed(values: Iterable[float]) -> list[str]:
        return [f"{round(100 * value):+d}%" for value in values]

    columns = {
        "Chance at start": [f"{chance:.0%}" for chance in review.chances[0]],
        "Luck": signed(review.luck),
        "Own mistakes": signed(-review.own_losses),
        "Others' mistakes": signed(review.gifts),
        "Result" if is_over else "Chance at end": [f"<b>{chance:.0%}</b>" for chance in review.chances[-1]],
    }
    return _table(names, columns)


def _grades_table(names: Sequence[str], review: Review) -> str:
    counts, seats = Counter((move.player, move.grade) for move in review.moves), range(len(names))
    return _table(names, {f'<b class="{own}">{own}</b>': [str(counts[seat, own]) for seat in seats] for own in GRADES})


def _move(step: int, move: Move, names: Sequence[str]) -> str:
    words = f'{_player(move.player, names)}: {html.escape(move.played)} <b class="{move.grade}">[{move.grade}]</b>'
    if move.better:
        words += f"<br>It loses {move.loss:.2%}. Better: {html.escape(move.better)}."
    style = ' class="quiet"' if move.grade in (FORCED, DECIDED) else ""
    return f'<li value="{step}"{style}>{words}</li>'


def _method(review: Review) -> str:
    if review.sources == ["optimal"]:
        values = "The chances are exact, for perfect play."
    else:
        values = f"The chances are estimates, by {' and '.join(review.sources)}. Their errors count as luck."
    *limited, worst = GRADES
    limits = ", ".join(f"{grade} up to {100 * GRADES[grade]:g}%" for grade in limited)
    grades = f"A move's grade is by the chance that it loses: {limits}, and {worst} beyond that."
    return f"{values} {grades} Once no move can change the mover's result, its moves count as {DECIDED}."
