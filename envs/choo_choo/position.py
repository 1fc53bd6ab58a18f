"""Choo Choo positions as plain data."""

from collections.abc import Sequence
from typing import Any

from railgym.envs.choo_choo.rules import HOLES, NOTHING, PLATFORMS, STATIONS
from railgym.envs.core import bits
from railgym.envs.core.options import MAX_TURNS
from railgym.envs.core.state import NONE
from railgym.envs.core.tiles import check_no_repeats
from railgym.utils.arrays import Record
from railgym.utils.validation import check_int, check_ints, check_list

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
