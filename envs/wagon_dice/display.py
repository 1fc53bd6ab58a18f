"""The picture of Wagon Dice."""

from collections.abc import Callable, Sequence

from railgym.envs.core import bits
from railgym.envs.core.state import LIVE, NONE
from railgym.envs.core.tiles import Tile
from railgym.envs.rendering import canvas as drawing
from railgym.envs.rendering.canvas import ACCENT, ALARM, COLOURS, FAINT, INK, MUTED, WHITE, Box, Canvas, Scene, tint
from railgym.envs.wagon_dice import rules
from railgym.envs.wagon_dice.rules import trains
from railgym.utils.arrays import Record

Tiles = Sequence[Tile]
Bonus = Callable[[int, int], int]  # the points that the second tile earns behind the first


_DIE = 76
_POOL = (432, 108, 644, 268)
_TRAINS_TOP, _TRAINS_WIDTH, _TRAINS_HEIGHT = 388, 1052, 300


def draw(canvas: Canvas, tiles: Tiles, num_players: int, state: Record, scene: Scene, bonus: Bonus) -> None:
    _dice(canvas, state, scene)
    _pool(canvas, tiles, state, scene, bonus)
    for seat in range(num_players):
        _train(canvas, tiles, num_players, state, seat, scene, bonus)


def _face(canvas: Canvas, box: Box, die: int, face: int | None) -> None:
    """The Stop die is named even while it is blank."""
    centre = (box[0] + _DIE / 2, box[1] + _DIE / 2)
    if die == rules.STOP_DIE:
        canvas.box((box[0] + 3, box[1] - 20, _DIE - 6, 19), ALARM, radius=6)
        canvas.text("Stop die", (centre[0], box[1] - 11), 14, WHITE, "center")
    if face is None:
        return
    if face < rules.COLOURS:
        canvas.symbol(face, centre, 23)
    elif die == rules.STOP_DIE:
        canvas.polygon(drawing.regular(8, 0.5), centre, 34, ALARM)
        canvas.text("STOP", centre, 18, WHITE, "center")
    else:
        for colour, (x, y) in enumerate(drawing.regular(rules.COLOURS, size=22)):
            canvas.symbol(colour, (centre[0] + x, centre[1] + y + 2), 8)
        canvas.text("J", (centre[0], centre[1] + 2), 19, INK, "center")


def _dice(canvas: Canvas, state: Record, scene: Scene) -> None:
    """Between turns, the last turn's dice stay on the table."""
    rolls, choosing = int(state["rolls"]), 1 in scene.legal and canvas.takes_clicks
    canvas.box((24, _POOL[1], 392, _POOL[3]), WHITE, FAINT)
    left_to_roll = rules.MAX_ROLLS - rolls if state["status"] == LIVE else 0
    canvas.text(f"rolls left: {left_to_roll}", (40, 134), 18)
    for pip in range(rules.MAX_ROLLS):
        canvas.disc((160 + 22 * pip, 134), 8, INK if pip < left_to_roll else FAINT)
    shown = bool(rolls or state["event"] != rules.NOTHING)
    if shown and not rolls:
        canvas.text("last turn's dice", (400, 134), 15, MUTED, "midright")
    for die, face in enumerate(state["dice"].tolist()):
        box = (42 + 93 * die, 172, _DIE, _DIE)
        kept = canvas.takes_clicks and (scene.selected if choosing else state["kept"]) >> die & 1
        fill, edge = (WHITE, INK) if rolls else ((236, 234, 228), FAINT)
        canvas.box(box, fill, ACCENT if kept else edge, 14, 5 if kept else 2)
        _face(canvas, box, die, face if shown else None)
        if kept:
            canvas.text("keep" if choosing else "kept", (box[0] + _DIE / 2, 266), 16, ACCENT, "center")
        if choosing:
            canvas.toggles[die] = box
        for action in scene.legal:
            if action < rules.GIVE_UP and action >> die & 1 and not canvas.takes_clicks:
                canvas.offer(action, drawing.grow(box, -8), 8)
    if scene.selected < rules.GIVE_UP and scene.selected in scene.legal:
        canvas.button(scene.selected, (42, 312, 170, 46), "Roll the others" if scene.selected else "Roll all", True)
    if rules.GIVE_UP in scene.legal:
        canvas.button(rules.GIVE_UP, (228, 312, 170, 46), "Give up")
    if choosing:
        canvas.text("Click the dice to keep.", (400, 134), 15, MUTED, "midright")


def _letter_width(tile: Tile) -> float:
    return 0.6 if tile["letter"] else 0.0


def _width(tile: Tile) -> float:
    """In wagons, with its margins and its letter."""
    return tile["length"] + 0.2 + _letter_width(tile)


def _tile(canvas: Canvas, tile: Tile, left: float, top: float, unit: float) -> Box:
    box = (left, top, _width(tile) * unit, 1.15 * unit)
    colour = COLOURS[tile["colour"]]
    canvas.box(box, tint(colour, 0.16), tint(colour, 0.6), radius=unit / 7, width=1)
    if tile["letter"]:
        canvas.text(tile["letter"], (left + 0.38 * unit, top + 0.58 * unit), max(round(0.62 * unit), 4), INK, "center")
    for wagon in range(tile["length"]):
        x = left + (0.15 + _letter_width(tile) + wagon) * unit
        canvas.box((x, top + 0.14 * unit, 0.9 * unit, 0.7 * unit), colour, radius=unit / 10)
        canvas.symbol(tile["colour"], (x + 0.45 * unit, top + 0.47 * unit), 0.23 * unit, WHITE)
        for wheel in (0.22, 0.68):
            canvas.disc((x + wheel * unit, top + 0.92 * unit), 0.12 * unit, INK)
    return box


def _show_bonus(canvas: Canvas, tile: Box, points: int) -> None:
    """A badge on the tile's corner, above its letter."""
    if points:
        left, top, _, height = tile
        canvas.box((left - 0.1 * height, top - 0.2 * height, 0.66 * height, 0.44 * height), INK, radius=height)
        centre = (left + 0.23 * height, top + 0.02 * height)
        canvas.text(f"+{points}", centre, max(round(0.38 * height), 4), WHITE, "center", room=0.62 * height)


def _lay_out_pool(tiles: Sequence[Tile], unit: float) -> dict[int, tuple[float, float]] | None:
    """A fixed place for every tile, each colour starting a row; None if wagons of this size do not fit."""
    places, y = {}, -1.6 * unit
    for colour in range(rules.COLOURS):
        x = float("inf")
        for number, tile in enumerate(tiles):
            if tile["colour"] == colour:
                if x + _width(tile) * unit > _POOL[2] - 28:
                    x, y = 0, y + 1.6 * unit
                places[number] = (_POOL[0] + 14 + x, _POOL[1] + 16 + y)
                x += (_width(tile) + 0.35) * unit
    return places if y + 1.15 * unit <= _POOL[3] - 28 else None


def _pool(canvas: Canvas, tiles: Sequence[Tile], state: Record, scene: Scene, bonus: Bonus) -> None:
    """A tile that would earn the mover a bonus shows it."""
    canvas.box(_POOL, WHITE, FAINT)
    unit, places = next((unit, places) for unit in range(31, 0, -1) if (places := _lay_out_pool(tiles, unit)))
    pool, takeable = bits.unpack(state["pool"]), bits.unpack(state["takeable"])
    for number, (left, top) in places.items():
        if number not in pool:
            gap = (left, top, _width(tiles[number]) * unit, 1.15 * unit)
            canvas.box(gap, None, (236, 232, 224), unit / 7, 1)
            continue
        box = _tile(canvas, tiles[number], left, top, unit)
        if rules.FIRST_TAKE + number in scene.legal:
            canvas.offer(rules.FIRST_TAKE + number, box, radius=8)
        elif number in takeable:
            canvas.box(box, None, INK, unit / 7, 2.5)
        _show_bonus(canvas, box, bonus(state["last_tile"][state["player"]], number))


def _train(canvas: Canvas, tiles: Tiles, players: int, state: Record, seat: int, scene: Scene, bonus: Bonus) -> None:
    train = trains(state, players)[seat]
    height = min(_TRAINS_HEIGHT / players, 150)
    top, moving = _TRAINS_TOP + seat * height, state["status"] == LIVE and state["player"] == seat
    middle = top + height / 2 - 2
    canvas.box((24, top, _TRAINS_WIDTH, height - 5), WHITE, ACCENT if moving else FAINT, width=3 if moving else 1.5)
    canvas.text(scene.names[seat], (38, middle), 18, ACCENT if moving else INK, room=112)
    canvas.text(str(state["scores"][seat]), (205, middle), 26, INK, "midright")
    canvas.locomotive(218, middle + 17, 46, ACCENT if moving else MUTED, facing=-1)
    length = sum(_width(tiles[number]) + 0.1 for number in train)
    # Take the number of rows that gives the largest wagons, and the fewest rows in a tie.
    units = [min(28, 790 * rows / (length + 5 * (rows - 1) + 0.1), (height - 12) / rows / 1.3) for rows in (1, 2, 3)]
    unit = max(units)
    rows = 1 + units.index(unit)
    x, y = 270.0, middle - rows * 0.65 * unit + 0.07 * unit
    for before, number in zip([NONE, *train], train):
        if x + _width(tiles[number]) * unit > 1064:
            x, y = 270.0, y + 1.3 * unit
        box = _tile(canvas, tiles[number], x, y, unit)
        x += box[2] + 0.1 * unit
        if state["event"] == rules.TOOK and number == state["won"][state["num_won"] - 1]:
            canvas.box(box, None, INK, unit / 7, 2.5)
        _show_bonus(canvas, box, bonus(before, number))
