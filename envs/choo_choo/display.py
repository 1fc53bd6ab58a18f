"""The picture of Choo Choo."""

from typing import Any

import numpy as np

from railgym.envs.choo_choo import rules
from railgym.envs.core import bits
from railgym.envs.core.game import Game
from railgym.envs.core.state import LIVE, NONE
from railgym.envs.rendering.canvas import ACCENT, COLOURS, FAINT, INK, MUTED, WHITE, Box, Canvas, Scene, regular, tint
from railgym.utils.arrays import Record

_ROWS = (180, 320, 460, 600)
_HOLES = ((205, 390), (365, 250), (365, 530))
_PLATFORM_X, _STATION_X = 515, 830
_SWITCHES = (
    ((240, 130, 30), regular(5, size=1.1)),
    ((150, 105, 200), regular(6)),
    (WHITE, regular(8, 0.5)),
)


def draw(canvas: Canvas, game: Game, state: Record, scene: Scene, route: int) -> None:
    """`route` is the open platform."""
    _track(canvas, route)
    for hole in range(rules.HOLES):
        _switch(canvas, state, hole, scene)
    for platform in range(rules.PLATFORMS):
        _platform(canvas, game, state, platform, platform == route, scene)
    for colour in range(rules.STATIONS):
        _station(canvas, game, state, colour, scene)
    _train(canvas, game, state, scene)


def _track(canvas: Canvas, route: int) -> None:
    pieces = [((0, _HOLES[0][1]), _HOLES[0], True)]
    pieces += [(_HOLES[0], _HOLES[1 + branch], branch == route // 2) for branch in range(2)]
    pieces += [(_HOLES[1 + row // 2], (_PLATFORM_X, y), row == route) for row, y in enumerate(_ROWS)]
    for start, end, is_open in sorted(pieces, key=lambda piece: piece[2]):
        along = np.linspace(0, 1, 61)
        points = np.array(start) + np.stack([along, along**2 * (3 - 2 * along)], axis=1) * np.subtract(end, start)
        step = np.gradient(points, axis=0)
        across = step[:, ::-1] * (1, -1) / np.linalg.norm(step, axis=1, keepdims=True)
        for point, (x, y) in zip(points[::4].tolist(), across[::4].tolist()):
            sleeper = [(a * x + b * y, a * y - b * x) for a, b in ((-14, -2.5), (14, -2.5), (14, 2.5), (-14, 2.5))]
            canvas.polygon(sleeper, point, 1, (176, 132, 84) if is_open else FAINT)
        half, fill = (2, INK) if is_open else (1, tint(MUTED, 0.5))
        for rail in (points - 8 * across, points + 8 * across):
            canvas.polygon((rail + half * across).tolist() + (rail - half * across).tolist()[::-1], (0, 0), 1, fill)


def _switch(canvas: Canvas, state: Record, hole: int, scene: Scene) -> None:
    (x, y), (fill, outline) = _HOLES[hole], _SWITCHES[state["holes"][hole]]
    canvas.polygon(outline, (x, y), 33, INK)
    canvas.polygon(outline, (x, y), 29, fill)
    down = 1 if state["switches"] >> hole & 1 else -1
    arrow = [(-16, -4), (2, -4), (2, -11), (19, 0), (2, 11), (2, 4), (-16, 4)]
    canvas.polygon([(0.77 * a - 0.64 * down * b, 0.64 * down * a + 0.77 * b) for a, b in arrow], (x, y), 1, INK)
    canvas.text(f"switch {hole}", (x - 14, y + (54 if hole == 2 else -54)), 15, MUTED, "center")
    if rules.FIRST_FLIP + hole in scene.legal:
        canvas.offer(rules.FIRST_FLIP + hole, (x - 36, y - 36, 72, 72), radius=40)


def _person(canvas: Canvas, centre: tuple[float, float], size: float) -> None:
    canvas.disc((centre[0], centre[1] - 0.55 * size), 0.36 * size, INK)
    canvas.box((centre[0] - 0.42 * size, centre[1] - 0.12 * size, 0.84 * size, size), INK, radius=0.3 * size)


def _tile(canvas: Canvas, box: Box, tile: dict[str, Any] | None) -> None:
    left, top, width, height = box
    middle = left + width / 2
    canvas.box(box, WHITE if tile else (88, 104, 128), INK)
    if tile is None:
        canvas.text("?", (middle, top + height / 2), 38, WHITE, "center")
        return
    count, gap = tile["passengers"], min(24, (width - 14) / tile["passengers"])
    for person in range(count):
        _person(canvas, (middle + (person - (count - 1) / 2) * gap, top + 26), 0.8 * gap)
    for index, colour in enumerate(tile["tickets"]):
        canvas.symbol(colour, (middle + (index - (len(tile["tickets"]) - 1) / 2) * 29, top + height - 19), 11)


def _platform(canvas: Canvas, game: Game, state: Record, platform: int, is_open: bool, scene: Scene) -> None:
    y, height, top = _ROWS[platform], int(state["heights"][platform]), state["tops"][platform]
    box = (_PLATFORM_X, y - 60, 275, 120)
    canvas.box(box, (232, 222, 200) if is_open else (236, 232, 224), INK if is_open else FAINT, width=2)
    canvas.text(f"platform {platform}", (_PLATFORM_X + 12, y - 38), 17)
    label = {0: "empty", 1: "1 tile"}.get(height, f"{height} tiles")
    canvas.text(label, (_PLATFORM_X + 12, y - 12), 16, MUTED)
    if is_open:
        canvas.text("open", (_PLATFORM_X + 12, y + 38), 17, ACCENT)
    for layer in range(height):
        shift = (height - 1 - layer) * min(4, 22 / height)
        card = (_PLATFORM_X + 120 + shift, y - 50 + shift, 126, 80)
        _tile(canvas, card, None if top == NONE else game.tiles[top])
    if rules.FIRST_WISH + platform in scene.legal:
        canvas.offer(rules.FIRST_WISH + platform, box)


def _station(canvas: Canvas, game: Game, state: Record, colour: int, scene: Scene) -> None:
    y, owned = _ROWS[colour], colour < game.num_players
    moving = state["status"] == LIVE and state["player"] == colour
    box = (_STATION_X, y - 40, 246, 100)
    roof = [(18, -62), (228, -62), (250, -36), (-4, -36)]
    fill = tint(COLOURS[colour], 0.2 if owned else 0.07)
    canvas.box(box, fill, INK if moving else FAINT, radius=4, width=3 if moving else 1.5)
    canvas.polygon(roof, (_STATION_X, y), 1, tint(COLOURS[colour], 1 if owned else 0.5))
    if moving:
        canvas.text("to move", (_STATION_X + 123, y - 49), 16, INK if colour == 3 else WHITE, "center")
    canvas.symbol(colour, (_STATION_X + 26, y - 12), 14)
    name = scene.names[colour] if owned else "nobody"
    canvas.text(name, (_STATION_X + 50, y - 12), 18, INK if owned else MUTED, room=135)
    arrived = sum(game.tiles[tile]["passengers"] for tile in bits.unpack(state["stations"][colour]))
    canvas.text(str(arrived), (_STATION_X + 234, y - 12), 28, INK if owned else MUTED, "midright")
    for person in range(min(arrived, 50)):
        _person(canvas, (_STATION_X + 15 + person % 25 * 9, y + 22 + person // 25 * 20), 9)
    if state["delivered"] != NONE and state["delivered_to"] == colour:
        canvas.disc((_STATION_X + 228, y - 58), 18, INK)
        canvas.text(f"+{game.tiles[state['delivered']]['passengers']}", (_STATION_X + 228, y - 58), 17, WHITE, "center")
    action = rules.FIRST_DELIVERY - 1 + game.params[0]["stations_from"][state["player"]].tolist().index(colour)
    if action >= rules.FIRST_DELIVERY and action in scene.legal:
        canvas.offer(action, (_STATION_X - 4, y - 62, 254, 122))


def _train(canvas: Canvas, game: Game, state: Record, scene: Scene) -> None:
    ground = _HOLES[0][1] + 6
    canvas.locomotive(30, ground, 110, COLOURS[state["player"]] if state["status"] == LIVE else MUTED)
    if state["carrying"] != NONE:
        canvas.text("aboard", (87, ground - 196), 16, MUTED, "center")
        _tile(canvas, (24, ground - 180, 126, 80), game.tiles[state["carrying"]])
    if state["rolled"] != NONE:
        fill, outline = _SWITCHES[state["holes"][state["rolled"]]]
        canvas.box((56, 470, 62, 62), WHITE, INK, radius=12)
        canvas.polygon(outline, (87, 501), 21, INK)
        canvas.polygon(outline, (87, 501), 18, fill)
        canvas.text("last roll", (87, 548), 15, MUTED, "center")
    if rules.ROLL in scene.legal:
        canvas.button(rules.ROLL, (24, 572, 126, 44), "Roll the die", is_default=True)
    if game.options["mode"] == "switcher" and state["idle"]:
        limit = game.options["idle_limit"]
        canvas.text(f"empty trips: {state['idle']}" + (f" of {limit}" if limit else ""), (24, 650), 16, MUTED)
