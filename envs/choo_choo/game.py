"""Choo Choo as a `Game`: its options, its tiles and its positions."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from railgym.envs.choo_choo import rules
from railgym.envs.choo_choo.display import ACTION_NAMES, board, draw, event, explain_rules, track
from railgym.envs.choo_choo.rules import COLOUR_NAMES, HOLES, NOTHING, PLATFORMS, STATIONS, fields, kinds, observe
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


def check_tiles(tiles: Sequence[Any]) -> list[dict[str, Any]]:
    if not 4 <= len(tiles) <= MAX_TILES or len(tiles) % 4:
        raise ValueError(f"Choo Choo needs 4 to {MAX_TILES} tiles, a multiple of four, not {len(tiles):,}")
    return [_check_tile(f"tile {number}", tile) for number, tile in enumerate(tiles)]


def _check_tile(name: str, tile: object) -> dict[str, Any]:
    given = check_mapping(name, tile, ("passengers", "tickets"))
    listed = check_list(f"{name}: tickets", given["tickets"], 1, len(COLOUR_NAMES))
    tickets = [check_colour(f"{name}: each of tickets", colour, COLOUR_NAMES) for colour in listed]
    if len(set(tickets)) < len(tickets):
        raise ValueError(f"{name}: tickets names a colour twice in {brief(listed)}")
    passengers = check_int(f"{name}: passengers", given["passengers"], 1, rules.MAX_PASSENGERS)
    return {"passengers": passengers, "tickets": sorted(tickets)}


KEYS = ("idle", "holes", "switches", "heights", "tops", "carrying", "stations")


def write(state: Record) -> dict[str, Any]:
    return {
        "idle": int(state["idle"]),
        "holes": state["holes"].tolist(),
        "switches": [int(state["switches"]) >> hole & 1 for hole in range(HOLES)],
        "heights": state["heights"].tolist(),
        "tops": [None if tile == NONE else tile for tile in state["tops"].tolist()],
        "carrying": None if state["carrying"] == NONE else int(state["carrying"]),
        "stations": [bits.unpack(tiles) for tiles in state["stations"].tolist()],
    }


def read(position: dict[str, Any], state: Record, tiles: Sequence[dict[str, Any]], face_down: bool) -> None:
    def tile(key: str, value: object) -> int:
        return check_int(f"a tile in {key}", value, 0, len(tiles) - 1)

    def tile_or_none(key: str, value: object) -> int:
        return NONE if value is None else tile(key, value)

    idle = check_int("idle", position["idle"], 0, MAX_TURNS)
    holes = check_ints("holes", position["holes"], HOLES, 0, HOLES - 1)
    switches = check_ints("switches", position["switches"], HOLES, 0, 1)
    heights = check_ints("heights", position["heights"], PLATFORMS, 0, len(tiles))
    tops = [tile_or_none("tops", top) for top in check_list("tops", position["tops"], PLATFORMS, PLATFORMS)]
    carrying = tile_or_none("carrying", position["carrying"])
    stations = [
        [tile("stations", number) for number in check_list("each of stations", station, 0, len(tiles))]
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
    if total != len(tiles):
        raise ValueError(f"heights, carrying and stations add up to {total} tiles, not {len(tiles)}")
    _check_tops(tops, heights, face_down)
    _check_tickets(stations, carrying, int(state["player"]), tiles)

    state["pending"], state["idle"], state["holes"] = NOTHING, idle, holes
    state["switches"] = sum(setting << hole for hole, setting in enumerate(switches))
    state["heights"], state["tops"], state["carrying"] = heights, tops, carrying
    state["stations"] = [bits.pack(station) for station in stations]
    state["unseen"] &= ~bits.pack(number for place in places.values() for number in place)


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
    position_keys = KEYS
    variant_options = ("mode",)
    decision_kinds = ("switch", "station")
    compiled_rules = Rules(
        rules.PARAMS,
        rules.STATE,
        rules.legal_actions,
        rules.apply_action,
        rules.num_chance_outcomes,
        rules.apply_chance,
        observe,
        rules.restore,
    )

    def check_tiles(self, tiles: Sequence[Any]) -> list[Tile]:
        return check_tiles(tiles)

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
        return ACTION_NAMES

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
        return write(state)

    def read_position(self, given: Position, state: Record) -> None:
        read(given, state, self.tiles, self.options["face_down"])

    def open_platform(self, state: Record) -> int:
        return int(self.observe(np.array([state]))[0][0, self.layout.slices["open"]].argmax())

    def describe_board(self, state: Record) -> list[str]:
        return board(state, self.tiles, self.num_players, self.open_platform(state))

    def describe_event(self, state: Record) -> str:
        return event(state, self.tiles, self.num_players)

    def sketch(self, state: Record) -> list[str]:
        return track(state, self.open_platform(state))

    def explain_rules(self) -> list[str]:
        return explain_rules(self.options["mode"], self.options["face_down"], self.options["idle_limit"])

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
