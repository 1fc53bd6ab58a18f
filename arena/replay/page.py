"""A review as one HTML page that needs no other file and no network. Its layout is in page.html."""

import base64
import gzip
import hashlib
import json
from pathlib import Path

from railgym.arena.replay.analysis import GRADES, Played, review_game
from railgym.arena.replay.verdict import verdict
from railgym.arena.reports.html import fill
from railgym.envs.rendering.canvas import COLOURS, INK
from railgym.envs.rendering.renderer import draw
from railgym.envs.rendering.svg import SvgCanvas, hex_colour, pack
from railgym.utils.text import number_repeats, short_names

MAX_STEPS = 2000


def review_page(replay: Played) -> str:
    """Without scripts, the page still shows the first position, the graph, the table and the moves."""
    if len(replay.actions) > MAX_STEPS:
        raise ValueError(f"a review has at most {MAX_STEPS:,} steps, but this game has {len(replay.actions):,}")
    review, names = review_game(replay), number_repeats(replay.names)
    boards = [SvgCanvas() for _ in replay.states]
    for board, state in zip(boards, replay.states):
        draw(board, replay.game, state[0], names, (), 0)
    elements, frames = pack(boards)
    steps = json.dumps({"elements": elements, "frames": frames, "chances": review.chances.round(3).tolist()})
    script = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    return fill(
        "replay/page.html",
        replay=replay,
        review=review,
        verdict=verdict(replay, review, short_names(names, 24)),
        names=short_names(names, 40),
        colours=[hex_colour(colour) for colour in (*COLOURS, INK)],
        grades=GRADES,
        first_board=boards[0].svg(),
        frames=base64.b64encode(gzip.compress(steps.encode(), mtime=0)).decode(),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
