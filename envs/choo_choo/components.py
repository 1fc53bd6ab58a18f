"""The passenger tiles of Choo Choo."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from railgym.envs.core.bits import MAX_TILES
from railgym.envs.core.tiles import check_colour
from railgym.utils.validation import brief, check_int, check_list, check_mapping

COLOUR_NAMES = ("red", "blue", "green", "yellow")
SWITCH_NAMES = ("orange", "purple", "white")
MAX_PASSENGERS = 9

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
    passengers = check_int(f"{name}: passengers", given["passengers"], 1, MAX_PASSENGERS)
    return {"passengers": passengers, "tickets": sorted(tickets)}
