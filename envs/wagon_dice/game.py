"""Wagon Dice as a `Game`: its options, its tiles, its positions, its words and its picture."""

import functools
import inspect
from collections.abc import Callable, Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np

from railgym.envs.core import bits
from railgym.envs.core import game as common
from railgym.envs.core.bits import MAX_TILES
from railgym.envs.core.game import LIVE, MAX_PLAYERS, NONE, Array, Field, Game, Option, Position, Record, Tile
from railgym.envs.rendering import canvas as drawing
from railgym.envs.rendering.canvas import ACCENT, ALARM, COLOURS, FAINT, INK, MUTED, WHITE, Box, Canvas, Scene, tint
from railgym.envs.wagon_dice import rules
from railgym.envs.wagon_dice.rules import COLOUR_NAMES, DICE, FACES, MAX_ROLLS, STOP, STOP_DIE, fields, trains
from railgym.utils import brief, check_int, check_ints, check_list, check_mapping

SHORTEST, LONGEST = 2, 4


def _same_in_every_colour(lengths: Sequence[int]) -> list[dict[str, Any]]:
    return [
        {"colour": colour, "length": length, "letter": ascii_uppercase[(index + colour) % len(lengths)]}
        for colour in range(len(COLOUR_NAMES))
        for index, length in enumerate(lengths)
    ]


TILE_SETS = {
    "standard": _same_in_every_colour([2, 2, 2, 3, 3, 4]),
    "mini": _same_in_every_colour([2, 3]),
    "small": [
        {"colour": colour, "length": length, "letter": letter}
        for colour, length, letter in zip([0, 0, 0, 1, 1, 2], [2, 2, 2, 2, 2, 4], "ABCDEF")
    ],
}


def _check_tile(name: str, tile: object, need_letter: bool) -> dict[str, Any]:
    required = ("colour", "length", "letter") if need_letter else ("colour", "length")
    given = check_mapping(name, tile, required, () if need_letter else ("letter",))
    checked: dict[str, Any] = {
        "colour": common.check_colour(f"{name}: colour", given["colour"], COLOUR_NAMES),
        "length": check_int(f"{name}: length", given["length"], SHORTEST, LONGEST),
    }
    if "letter" in given:
        letter = given["letter"]
        if not (isinstance(letter, str) and len(letter) == 1 and letter.isascii() and letter.isalpha()):
            raise ValueError(f"{name}: letter must be one of A to Z, not {brief(letter)}")
        checked["letter"] = letter.upper()
    return checked


def tile_name(tile: dict[str, Any]) -> str:
    return f"{COLOUR_NAMES[tile['colour']]} {tile['length']}{tile['letter']}"


def face_name(die: int, face: int) -> str:
    if face < rules.COLOURS:
        return COLOUR_NAMES[face]
    return "Stop" if die == rules.STOP_DIE else "joker"


MAX_BONUS = 100


class WagonDice(Game):
    name = "wagon_dice"
    title = "Wagon Dice"
    max_players = MAX_PLAYERS
    known_options = (
        *common.common_options(max_players),
        Option("letters", "off", "which joins of letters earn a bonus", ("off", "next", "ascending"), weight=100),
        Option(
            "letter_bonus",
            1,
            "points for each such join",
            within=(0, MAX_BONUS),
            only_with=("letters", ("next", "ascending")),
        ),
    )
    tile_sets = TILE_SETS
    position_keys = ("rolls", "dice", "trains")
    variant_options = ("letters", "num_players")
    decision_kinds = ("keep", "tile")
    compiled_rules = common.Rules.from_module(rules)

    @property
    def with_letters(self) -> bool:
        return self.options["letters"] != "off"

    @property
    def alphabet(self) -> list[str]:
        """The letters that this tile set uses."""
        return sorted({tile["letter"] for tile in self.tiles if "letter" in tile})

    @functools.cached_property
    def shown_tiles(self) -> Sequence[Tile]:
        """The tiles for text and pictures, where they have letters only if those count."""
        return self.tiles if self.with_letters else [tile | {"letter": ""} for tile in self.tiles]

    def check_tiles(self, tiles: Sequence[Any]) -> list[Tile]:
        if not 1 <= len(tiles) <= MAX_TILES:
            raise ValueError(f"Wagon Dice needs 1 to {MAX_TILES} tiles, not {len(tiles):,}")
        return [_check_tile(f"tile {number}", tile, self.with_letters) for number, tile in enumerate(tiles)]

    def set_up(self, params: Record, initial_state: Record) -> None:
        alphabet = self.alphabet
        kinds: dict[tuple[int, int], list[int]] = {}
        for number, tile in enumerate(self.tiles):
            kinds.setdefault((tile["colour"], tile["length"]), []).append(number)
            params["colour"][number], params["length"][number] = tile["colour"], tile["length"]
            if self.with_letters:
                params["letter"][number] = ord(tile["letter"]) - ord("A")
                params["letter_rank"][number] = alphabet.index(tile["letter"])
        for (colour, length), numbers in kinds.items():
            params["exactly"][colour, length] = bits.pack(numbers)
            params["shorter"][colour, length + 1 :] |= bits.pack(numbers)
            params["alike"][numbers] = 0 if self.with_letters else bits.pack(numbers)
        params["num_tiles"], params["num_letters"] = len(self.tiles), len(alphabet)
        if not self.with_letters:
            params["letter_bonus"] = 0
        params["total_points"] = sum(tile["length"] + params["letter_bonus"] for tile in self.tiles)
        initial_state["pool"] = bits.pack(range(len(self.tiles)))
        initial_state["offered"] = initial_state["pool"] if self.with_letters else bits.pack(map(min, kinds.values()))
        initial_state["last_tile"] = NONE

    def observed_fields(self) -> list[Field]:
        return fields(len(self.tiles), len(self.alphabet))

    def most_points(self) -> int:
        return sum(tile["length"] + MAX_BONUS for tile in self.tiles)

    def name_actions(self) -> list[str]:
        kept = [bits.unpack(action) for action in range(1, rules.GIVE_UP)]
        return [
            "roll all",
            *(f"keep {'die' if len(dice) == 1 else 'dice'} {' '.join(map(str, dice))}" for dice in kept),
            "give up",
            *(f"take {tile_name(tile)} (tile {number})" for number, tile in enumerate(self.shown_tiles)),
        ]

    def bonus(self, before: int, tile: int) -> int:
        """The points that a tile earns for its letter behind the tile `before`, which may be NONE."""
        if not self.with_letters:  # a picture asks this of every tile
            return 0
        params = self.params.view(np.recarray)[0]
        return int(params.letter_bonus) if inspect.unwrap(rules.joins)(params, before, tile) else 0  # not compiled

    def describe_action(self, state: Record, action: int) -> str:
        if action >= rules.FIRST_TAKE:
            tile = action - rules.FIRST_TAKE
            extra = self.bonus(state["last_tile"][state["player"]], tile)
            return f"take {tile_name(self.shown_tiles[tile])}" + (f" (bonus {extra})" if extra else "")
        if action in (rules.ROLL_ALL, rules.GIVE_UP):
            return self.action_names[action]
        faces = [face_name(die, state["dice"][die]) for die in bits.unpack(action)]
        if rules.STOP_DIE in bits.unpack(action):
            faces[-1] += " (Stop die)"
        return f"keep {' '.join(faces)}"

    def kind_of_decision(self, played: Array, better: Array) -> Array:
        return ((played >= rules.FIRST_TAKE) & (better >= rules.FIRST_TAKE)).astype(int)

    def write_position(self, state: Record) -> Position:
        dice = state["dice"].tolist() if state["rolls"] else []
        return {"rolls": int(state["rolls"]), "dice": dice, "trains": trains(state, self.num_players)}

    def read_position(self, position: Position, state: Record) -> None:
        rolls = state["rolls"] = check_int("rolls", position["rolls"], 0, MAX_ROLLS)
        dice = check_ints(f"dice (with rolls={rolls})", position["dice"], DICE if rolls else 0, 0, FACES - 1)
        if dice:
            if dice[STOP_DIE] == STOP:
                raise ValueError("the last of the dice shows Stop, which would have ended the turn")
            if dice[:STOP_DIE] != sorted(dice[:STOP_DIE]):
                raise ValueError(f"the first three dice must be in ascending order, not {dice[:STOP_DIE]}")
            state["dice"] = dice
        won = [
            (player, check_int("each tile in trains", tile, 0, len(self.tiles) - 1))
            for player, train in enumerate(check_list("trains", position["trains"], self.num_players, self.num_players))
            for tile in check_list("each of trains", train, 0, len(self.tiles))
        ]
        common.check_no_repeats({"trains": [tile for _, tile in won]})
        state["num_won"] = len(won)
        for index, (player, tile) in enumerate(won):
            state["won"][index] = tile
            state["owner"][tile] = player

    def check_has_move(self, state: Array) -> None:
        if not self.legal_actions(state):
            raise ValueError("three rolls are made and the dice can take nothing, so the turn would be over")

    def describe_board(self, state: Record) -> list[str]:
        lines = []
        if state["rolls"]:
            faces = [f"[{die}] {face_name(die, face)}" for die, face in enumerate(state["dice"])]
            lines.append(f"dice      {'  '.join(faces)}  (rolls left: {rules.MAX_ROLLS - state['rolls']})")
        pool = [self.shown_tiles[tile] for tile in bits.unpack(state["pool"])]
        for colour, name in enumerate(COLOUR_NAMES):
            left = [tile_name(tile).split()[1] for tile in pool if tile["colour"] == colour]
            lines.append(f"{'' if colour else 'pool':10}{name:7}{' '.join(left) or '-'}")
        for player, train in enumerate(trains(state, self.num_players)):
            wagons = ", ".join(tile_name(self.shown_tiles[tile]) for tile in train)
            lines.append(f"player_{player}  {state['scores'][player]:2} points  {wagons}".rstrip())
        return lines

    def describe_event(self, state: Record) -> str:
        last = f"player_{(state['player'] - 1) % self.num_players}"
        match int(state["event"]):
            case rules.ROLLED:
                return f"player_{state['player']} made roll {state['rolls']} of {rules.MAX_ROLLS}"
            case rules.STOPPED:
                return f"{last} rolled Stop: no tile"
            case rules.MISSED:
                return f"{last} missed on the last roll: no tile"
            case rules.GAVE_UP:
                return f"{last} gave up: no tile"
            case rules.TOOK:
                tile = self.shown_tiles[state["won"][state["num_won"] - 1]]
                bonus = state["gain"] - tile["length"]
                return f"{last} took {tile_name(tile)}" + (f", bonus {bonus}" if bonus > 0 else "")
        return ""

    def describe_roll(self, state: Record) -> str:
        if state["event"] not in (rules.ROLLED, rules.STOPPED, rules.MISSED):
            return ""
        *alike, last = (face_name(die, face) for die, face in enumerate(state["dice"]))
        return f"The dice show {', '.join(alike)}, and {last} on the Stop die."

    def explain_rules(self) -> list[str]:
        letters, bonus = self.options["letters"], self.options["letter_bonus"]
        sentences = [
            "On your turn you roll four dice. You may roll twice more, and keep any dice each time.",
            "Three dice have a joker, which counts for every colour. The last die has Stop in its place.",
            "If you roll Stop, your turn ends with no tile. Keeping the Stop die avoids that risk.",
            "To take a tile, count the dice of its colour and the jokers. The tile must have that many wagons.",
            "If the pool has no such tile, you may take a shorter one of that colour. Taking a tile ends your turn.",
            "After the third roll you must take a tile if you can. Each wagon is a point.",
        ]
        if letters != "off":
            which = "is the very next one after" if letters == "next" else "comes later in the alphabet than"
            sentences.append(f"A tile earns a bonus of {bonus} if its letter {which} the letter of your last tile.")
        return [*sentences, "When the pool is empty, the player with the most points wins."]

    def subtitle(self) -> str:
        return f"{self.options['letters']} letters" if self.with_letters else ""

    def draw(self, canvas: Canvas, state: Record, scene: Scene) -> None:
        _dice(canvas, state, scene)
        _pool(canvas, self.shown_tiles, state, scene, self.bonus)
        for seat in range(self.num_players):
            _train(canvas, self.shown_tiles, self.num_players, state, seat, scene, self.bonus)

    def tiles_left(self, state: Record) -> Any:
        return len(self.tiles) - state["num_won"].astype(int)

    def may_be_decided_within(self, turns: int) -> bool:
        # One player takes a longest tile; the others take the longest that do not exceed some cap.
        longest, *rest = sorted((tile["length"] for tile in self.tiles), reverse=True)
        bonus, total = int(self.params["letter_bonus"][0]), int(self.params["total_points"][0])
        for cap in range(LONGEST + 1):
            others = [length for length in rest if length <= cap][: turns - 1]
            left = total - sum(length + bonus for length in [longest, *others])
            if longest - max(others, default=0) > left:
                return True
        return False


Tiles = Sequence[Tile]
Bonus = Callable[[int, int], int]  # the points that the second tile earns behind the first


_DIE = 76
_POOL = (432, 108, 644, 268)
_TRAINS_TOP, _TRAINS_WIDTH, _TRAINS_HEIGHT = 388, 1052, 300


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
