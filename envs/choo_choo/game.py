"""Choo Choo as a `Game`: its options, its tiles, its positions and its words."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from railgym.envs.choo_choo import rules
from railgym.envs.choo_choo.display import draw
from railgym.envs.choo_choo.rules import COLOUR_NAMES, HOLES, NOTHING, PLATFORMS, STATIONS, SWITCH_NAMES, fields, kinds
from railgym.envs.core import bits
from railgym.envs.core.bits import MAX_TILES
from railgym.envs.core.game import MAX_TURNS, Option, Position, Rules, common_options
from railgym.envs.core.state import NONE, Field
from railgym.envs.core.tiles import COMPONENTS, Tile, TileGame, check_colour, check_no_repeats
from railgym.envs.rendering.canvas import Canvas, Scene
from railgym.utils.arrays import Array, Record
from railgym.utils.validation import brief, check_int, check_ints, check_list, check_mapping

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
    tickets = [check_colour(f"{name}: each of tickets", colour, COLOUR_NAMES) for colour in listed]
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


class ChooChoo(TileGame):
    name = "choo_choo"
    title = "Choo Choo"
    max_players = STATIONS
    known_options = (
        *common_options(max_players),
        COMPONENTS,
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
    compiled_rules = Rules.from_module(rules)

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
        check_no_repeats(places)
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

    def sketch(self, state: Record) -> list[str]:
        """The open way is drawn with =."""
        route = self.open_platform(state)

        def rail(is_open: bool) -> str:
            return "===" if is_open else "- -"

        def platform(number: int) -> str:
            return f"{'':32}+{rail(route == number)} platform {number}{'  <- open' if route == number else ''}"

        def branch(number: int) -> str:
            return f"{'':18}+{rail(route // 2 == number)} switch {number + 1} +"

        return [platform(0), branch(0), platform(1), "train == switch 0 +", platform(2), branch(1), platform(3)]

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
        draw(canvas, self, state, scene, self.open_platform(state))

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
