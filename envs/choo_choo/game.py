"""Choo Choo as a `Game`: its options, its tiles, its positions, its words and its picture."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from railgym.envs.choo_choo import rules
from railgym.envs.choo_choo.rules import COLOUR_NAMES, HOLES, NOTHING, PLATFORMS, STATIONS, SWITCH_NAMES, fields, kinds
from railgym.envs.core import bits
from railgym.envs.core import game as common
from railgym.envs.core.bits import MAX_TILES
from railgym.envs.core.game import LIVE, MAX_TURNS, NONE, Array, Field, Game, Option, Position, Record, Tile
from railgym.envs.rendering.canvas import ACCENT, COLOURS, FAINT, INK, MUTED, WHITE, Box, Canvas, Scene, regular, tint
from railgym.utils import brief, check_int, check_ints, check_list, check_mapping

_PASSENGERS_BY_TICKETS = {1: [2], 2: [1, 3], 3: [2], 4: [1, 2, 3, 4]}
_STANDARD = [
    {"passengers": passengers, "tickets": list(tickets)}
    for size, groups in _PASSENGERS_BY_TICKETS.items()
    for tickets in combinations(range(len(COLOUR_NAMES)), size)
    for passengers in groups
]
TILE_SETS = {
    "standard": _STANDARD,
    "mini": [_STANDARD[tile] for tile in (4, 5, 6, 7, 12, 13, 21, 23)],
    "small": [{"passengers": 2, "tickets": tickets} for tickets in ([0, 1], [1, 2], [2, 3], [0, 3]) for _ in range(2)],
}


def _check_tile(name: str, tile: object) -> dict[str, Any]:
    given = check_mapping(name, tile, ("passengers", "tickets"))
    listed = check_list(f"{name}: tickets", given["tickets"], 1, len(COLOUR_NAMES))
    tickets = [common.check_colour(f"{name}: each of tickets", colour, COLOUR_NAMES) for colour in listed]
    if len(set(tickets)) < len(tickets):
        raise ValueError(f"{name}: tickets names a colour twice in {brief(listed)}")
    passengers = check_int(f"{name}: passengers", given["passengers"], 1, rules.MAX_PASSENGERS)
    return {"passengers": passengers, "tickets": sorted(tickets)}


def _check_tops(tops: list[int], heights: list[int], face_down: bool) -> None:
    for platform, (top, height) in enumerate(zip(tops, heights)):
        if (top != NONE) != (height > 0 and not face_down):
            wanted = "a tile" if top == NONE else "null"
            why = f"heights[{platform}] is {height} and face_down is {face_down}"
            raise ValueError(f"tops[{platform}] must be {wanted}, since {why}")


def _check_tickets(stations: list[list[int]], carrying: int, player: int, tiles: Sequence[Any]) -> None:
    for colour, station in enumerate(stations):
        for number in station:
            if colour not in tiles[number]["tickets"]:
                raise ValueError(f"stations[{colour}] holds tile {number}, which has no ticket for it")
    if carrying != NONE and (player in tiles[carrying]["tickets"] or len(tiles[carrying]["tickets"]) == 1):
        raise ValueError(f"carrying is tile {carrying}, which leaves player_{player} no choice of station")


def _passengers(tile: dict[str, Any]) -> str:
    return "1 passenger" if tile["passengers"] == 1 else f"{tile['passengers']} passengers"


def _tile_name(tile: dict[str, Any]) -> str:
    return f"{_passengers(tile)} for {'/'.join(COLOUR_NAMES[colour] for colour in tile['tickets'])}"


class ChooChoo(Game):
    name = "choo_choo"
    title = "Choo Choo"
    max_players = STATIONS
    known_options = (
        *common.common_options(max_players),
        Option("mode", "die", "who sets the switches", ("die", "wishes", "switcher"), always_shown=True, weight=100),
        Option("face_down", False, "the tiles lie face down", weight=10),
        Option(
            "idle_limit",
            8,
            "empty trips before the die takes over",
            within=(1, 1000),
            may_be_none=True,
            only_with=("mode", ("switcher",)),
        ),
    )
    tile_sets = TILE_SETS
    position_keys = ("idle", "holes", "switches", "heights", "tops", "carrying", "stations")
    variant_options = ("mode",)
    decision_kinds = ("switch", "station")
    compiled_rules = common.Rules.from_module(rules)

    def check_tiles(self, tiles: Sequence[Any]) -> list[Tile]:
        if not 4 <= len(tiles) <= MAX_TILES or len(tiles) % 4:
            raise ValueError(f"Choo Choo needs 4 to {MAX_TILES} tiles, a multiple of four, not {len(tiles):,}")
        return [_check_tile(f"tile {number}", tile) for number, tile in enumerate(tiles)]

    def stations_from(self, seat: int) -> list[int]:
        """A seat's own station, the other players' in turn order, then the unowned ones."""
        players = self.num_players
        return [*((seat + steps) % players for steps in range(players)), *range(players, STATIONS)]

    def set_up(self, params: Record, initial_state: Record) -> None:
        if self.options["components"] == "mini" and self.num_players != 2:
            raise ValueError(f"components='mini' is for two players, not num_players={self.num_players}; use 'small'")
        size = params["num_tiles"] = len(self.tiles)
        tile_kinds = {kind: index for index, kind in enumerate(kinds(self.tiles))}
        params["passengers"][:size] = [tile["passengers"] for tile in self.tiles]
        params["tickets"][:size] = [bits.pack(tile["tickets"]) for tile in self.tiles]
        for seat in range(self.num_players):
            order = params["stations_from"][seat] = self.stations_from(seat)
            for number, tile in enumerate(self.tiles):
                tickets = bits.pack(map(order.index, tile["tickets"]))
                params["tickets_from"][seat, number] = tickets
                params["kind_from"][seat, number] = tile_kinds[tickets, tile["passengers"]]
        params["total_points"] = self.most_points()
        params["stack"] = initial_state["heights"] = size // PLATFORMS
        initial_state["unseen"] = bits.pack(range(size))
        initial_state["pending"] = rules.SETTING_UP
        for field in ("tops", "carrying", "rolled", "visited", "delivered", "delivered_to"):
            initial_state[field] = NONE

    def observed_fields(self) -> list[Field]:
        return fields(self.tiles)

    def most_points(self) -> int:
        return sum(tile["passengers"] for tile in self.tiles)

    def name_actions(self) -> list[str]:
        return [
            "roll the die",
            *(f"flip switch {hole}" for hole in range(HOLES)),
            *(f"go to platform {platform}" for platform in range(PLATFORMS)),
            *(f"deliver to {order} other station" for order in ("first", "second", "third")),
        ]

    def describe_action(self, state: Record, action: int) -> str:
        if action >= rules.FIRST_DELIVERY:
            station = self.stations_from(int(state["player"]))[1 + action - rules.FIRST_DELIVERY]
            return f"deliver to {COLOUR_NAMES[station]}"
        if rules.FIRST_FLIP <= action < rules.FIRST_WISH:
            flipped = np.array([state])
            flipped["switches"] ^= 1 << (action - rules.FIRST_FLIP)
            return f"{self.action_names[action]} (to platform {self.open_platform(flipped[0])})"
        return self.action_names[action]

    def kind_of_decision(self, played: Array, better: Array) -> Array:
        return (better >= rules.FIRST_DELIVERY).astype(int)

    def write_position(self, state: Record) -> Position:
        return {
            "idle": int(state["idle"]),
            "holes": state["holes"].tolist(),
            "switches": [int(state["switches"]) >> hole & 1 for hole in range(HOLES)],
            "heights": state["heights"].tolist(),
            "tops": [None if tile == NONE else tile for tile in state["tops"].tolist()],
            "carrying": None if state["carrying"] == NONE else int(state["carrying"]),
            "stations": [bits.unpack(tiles) for tiles in state["stations"].tolist()],
        }

    def read_position(self, position: Position, state: Record) -> None:
        def tile(key: str, value: object) -> int:
            return check_int(f"a tile in {key}", value, 0, len(self.tiles) - 1)

        def tile_or_none(key: str, value: object) -> int:
            return NONE if value is None else tile(key, value)

        idle = check_int("idle", position["idle"], 0, MAX_TURNS)
        holes = check_ints("holes", position["holes"], HOLES, 0, HOLES - 1)
        switches = check_ints("switches", position["switches"], HOLES, 0, 1)
        heights = check_ints("heights", position["heights"], PLATFORMS, 0, len(self.tiles))
        tops = [tile_or_none("tops", top) for top in check_list("tops", position["tops"], PLATFORMS, PLATFORMS)]
        carrying = tile_or_none("carrying", position["carrying"])
        stations = [
            [tile("stations", number) for number in check_list("each of stations", station, 0, len(self.tiles))]
            for station in check_list("stations", position["stations"], STATIONS, STATIONS)
        ]
        if len(set(holes)) < HOLES:
            raise ValueError(f"holes must hold 0, 1 and 2 once each, not {holes}")
        places = {
            "tops": [top for top in tops if top != NONE],
            "carrying": [] if carrying == NONE else [carrying],
            "stations": [number for station in stations for number in station],
        }
        common.check_no_repeats(places)
        total = sum(heights) + len(places["carrying"]) + len(places["stations"])
        if total != len(self.tiles):
            raise ValueError(f"heights, carrying and stations add up to {total} tiles, not {len(self.tiles)}")
        _check_tops(tops, heights, self.options["face_down"])
        _check_tickets(stations, carrying, int(state["player"]), self.tiles)

        state["pending"], state["idle"], state["holes"] = NOTHING, idle, holes
        state["switches"] = sum(setting << hole for hole, setting in enumerate(switches))
        state["heights"], state["tops"], state["carrying"] = heights, tops, carrying
        state["stations"] = [bits.pack(station) for station in stations]
        state["unseen"] &= ~bits.pack(number for place in places.values() for number in place)

    def open_platform(self, state: Record) -> int:
        return int(self.observe(np.array([state]))[0][0, self.layout.slices["open"]].argmax())

    def describe_board(self, state: Record) -> list[str]:
        route = self.open_platform(state)
        switches = [
            f"[{hole}] {SWITCH_NAMES[colour]} at {state['switches'] >> hole & 1}"
            for hole, colour in enumerate(state["holes"])
        ]
        lines = [f"switches    {'  '.join(switches)}  (empty trips in a row: {state['idle']})"]
        for platform, (height, top) in enumerate(zip(state["heights"], state["tops"])):
            stack = f"{height} high, {'face down' if top == NONE else _tile_name(self.tiles[top])}"
            arrow = "  <- open" if platform == route else ""
            lines.append(f"platform {platform}  {stack if height else 'empty'}{arrow}")
        if state["carrying"] != NONE:
            lines.append(f"train       {_tile_name(self.tiles[state['carrying']])}")
        for colour, name in enumerate(COLOUR_NAMES):
            arrived = sum(self.tiles[tile]["passengers"] for tile in bits.unpack(state["stations"][colour]))
            owner = f"player_{colour}" if colour < self.num_players else "nobody"
            lines.append(f"{name:12}{arrived:2} arrived  {owner}")
        return lines

    def describe_event(self, state: Record) -> str:
        if state["visited"] == NONE and state["delivered"] == NONE:
            return ""
        driver = state["player"] if state["carrying"] != NONE else (state["player"] - 1) % self.num_players
        who = f"player_{driver}"
        if state["rolled"] != NONE:
            who += f" rolled {SWITCH_NAMES[state['holes'][state['rolled']]]} and"
        if state["carrying"] != NONE:
            return f"{who} picked up {_passengers(self.tiles[state['carrying']])} at platform {state['visited']}"
        if state["delivered"] == NONE:
            return f"{who} found platform {state['visited']} empty"
        return f"{who} brought {_passengers(self.tiles[state['delivered']])} to {COLOUR_NAMES[state['delivered_to']]}"

    def explain_rules(self) -> list[str]:
        mode, idle_limit = self.options["mode"], self.options["idle_limit"]
        first_step = {
            "die": "On your turn you roll a die. It picks one of the three switches, and that switch flips.",
            "wishes": "On your turn you choose a platform that still has a tile.",
            "switcher": "On your turn you flip one of the three switches.",
        }
        sentences = [
            "Each player owns a station: the first player red, then blue, green and yellow.",
            first_step[mode],
            "The train drives to the open platform, and the top tile there boards. An empty platform ends your turn.",
            "A tile shows its passengers, and the stations that they have tickets for.",
            "If it has a ticket for your station, the passengers go there. If not, you choose among its tickets.",
        ]
        if self.options["face_down"]:
            sentences.append("The tiles lie face down, so you see a tile only when it boards.")
        if mode == "switcher" and idle_limit:
            sentences.append(f"After {idle_limit} empty trips in a row, a die picks the switch until a tile boards.")
        return [*sentences, "When all tiles are delivered, the player with the most passengers wins."]

    def subtitle(self) -> str:
        mode = {"die": "with the die", "wishes": "Switch Wishes", "switcher": "Switcher"}[self.options["mode"]]
        return f"{mode}, face down" if self.options["face_down"] else mode

    def draw(self, canvas: Canvas, state: Record, scene: Scene) -> None:
        route = self.open_platform(state)
        _track(canvas, route)
        for hole in range(HOLES):
            _switch(canvas, state, hole, scene)
        for platform in range(PLATFORMS):
            _platform(canvas, self, state, platform, platform == route, scene)
        for colour in range(STATIONS):
            _station(canvas, self, state, colour, scene)
        _train(canvas, self, state, scene)

    def tiles_left(self, state: Record) -> Any:
        return state["heights"].sum(axis=-1) + (state["carrying"] != NONE)

    def may_be_decided_within(self, turns: int) -> bool:
        # A delivered tile lowers the passengers left. It also raises the lead if it can go to the leader.
        for seat in range(self.num_players):
            swings = sorted(tile["passengers"] * (2 if seat in tile["tickets"] else 1) for tile in self.tiles)
            if sum(swings[-turns:]) > self.most_points():
                return True
        return False

    def luck_warning(self) -> str | None:
        if self.options["mode"] == "die" and self.num_players == 2:
            return "Two-player Choo Choo with the die is nearly pure luck; try --mode wishes or --mode switcher."
        return None


_ROWS = (180, 320, 460, 600)
_HOLES = ((205, 390), (365, 250), (365, 530))
_PLATFORM_X, _STATION_X = 515, 830
_SWITCHES = (
    ((240, 130, 30), regular(5, size=1.1)),
    ((150, 105, 200), regular(6)),
    (WHITE, regular(8, 0.5)),
)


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
