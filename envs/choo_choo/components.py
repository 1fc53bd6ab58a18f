"""The passenger tiles of Choo Choo."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from railgym.envs import checks
from railgym.envs.bits import MAX_TILES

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
TILE_SETS = {"standard": _STANDARD, "mini": [_STANDARD[tile] for tile in (4, 5, 6, 7, 12, 13, 21, 23)]}


def check_tiles(tiles: Sequence[Any]) -> list[dict[str, Any]]:
    if not 4 <= len(tiles) <= MAX_TILES or len(tiles) % 4:
        raise ValueError(f"Choo Choo needs 4 to {MAX_TILES} tiles, a multiple of four, not {len(tiles):,}")
    return [_check_tile(f"tile {number}", tile) for number, tile in enumerate(tiles)]


def _check_tile(name: str, tile: object) -> dict[str, Any]:
    given = checks.table(name, tile, ("passengers", "tickets"))
    listed = checks.sequence(f"{name}: tickets", given["tickets"], 1, len(COLOUR_NAMES))
    tickets = [checks.colour(f"{name}: each of tickets", colour, COLOUR_NAMES) for colour in listed]
    if len(set(tickets)) < len(tickets):
        raise ValueError(f"{name}: tickets names a colour twice in {checks.brief(listed)}")
    passengers = checks.whole(f"{name}: passengers", given["passengers"], 1, MAX_PASSENGERS)
    return {"passengers": passengers, "tickets": sorted(tickets)}
