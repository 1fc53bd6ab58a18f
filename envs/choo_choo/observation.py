"""What a Choo Choo player sees. Tickets are in the observer's order: own station, then the other ones."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from railgym.envs.choo_choo.components import MAX_PASSENGERS
from railgym.envs.choo_choo.rules import HOLES, PLATFORMS, STATIONS, SWITCHER, open_platform
from railgym.envs.core import bits
from railgym.envs.core.jit import inlined_rule
from railgym.envs.core.layout import Field
from railgym.envs.core.state import NONE, observe_scores
from railgym.utils.arrays import Array, Record

TILE_SIZE = STATIONS + 1
PASSENGER_UNIT = 4


def kinds(tiles: Sequence[dict[str, Any]]) -> list[tuple[int, int]]:
    """Every (tickets, passengers) that a tile of this set can have, in any order of the stations."""
    shapes = {(len(tile["tickets"]), tile["passengers"]) for tile in tiles}
    return [
        (tickets, passengers)
        for tickets in range(1, 1 << STATIONS)
        for passengers in range(1, MAX_PASSENGERS + 1)
        if (tickets.bit_count(), passengers) in shapes
    ]


def fields(tiles: Sequence[dict[str, Any]]) -> list[Field]:
    most = max(1, max(tile["passengers"] for tile in tiles) / PASSENGER_UNIT)
    copies = max(Counter((tuple(tile["tickets"]), tile["passengers"]) for tile in tiles).values())
    tile = f"four tickets and passengers ÷ {PASSENGER_UNIT}"
    return [
        Field("switches", HOLES, "the setting of each switch"),
        Field("open", PLATFORMS, "one-hot: the open platform"),
        Field("heights", PLATFORMS, "each stack's height ÷ its height at set-up", high=PLATFORMS),
        Field("tops", PLATFORMS * TILE_SIZE, f"each top tile's {tile}; zeros if none is seen", high=most),
        Field("carrying", TILE_SIZE, f"the carried tile's {tile}", high=most),
        Field("unseen", len(kinds(tiles)), "the number of unseen tiles of each kind", high=copies),
        Field("idle", 1, 'in `"switcher"`, empty trips in a row ÷ `idle_limit`, at most 1'),
        Field("mode", 3, 'one-hot: `"die"`, `"wishes"`, `"switcher"`'),
        Field("face_down", 1, "1 if the tiles lie face down"),
    ]


@inlined_rule
def observe_tile(params: Record, seat: int, tile: int, out: Array, start: int) -> None:
    if tile != NONE:
        tickets = params.tickets_from[seat, tile]
        for station in range(STATIONS):
            out[start + station] = bits.has(tickets, station)
        out[start + STATIONS] = np.float32(params.passengers[tile]) * np.float32(1 / PASSENGER_UNIT)


@inlined_rule
def observe(params: Record, state: Record, seat: int, out: Array) -> None:
    """Write the observation of `seat` into an array of zeros."""
    at = params.at
    for hole in range(HOLES):
        out[at.switches + hole] = bits.has(state.switches, hole)
    out[at.open + open_platform(state.switches)] = 1
    for platform in range(PLATFORMS):
        out[at.heights + platform] = np.float32(state.heights[platform]) / params.stack
        observe_tile(params, seat, state.tops[platform], out, at.tops + platform * TILE_SIZE)
    observe_tile(params, seat, state.carrying, out, at.carrying)
    unseen, start = state.unseen, at.unseen
    for tile in range(params.num_tiles):  # adding 0 for a seen tile avoids a branch that is hard to predict
        out[start + params.kind_from[seat, tile]] += np.float32(bits.has(unseen, tile))
    if params.mode == SWITCHER and params.idle_limit:
        out[at.idle] = min(state.idle, params.idle_limit) / params.idle_limit
    out[at.mode + params.mode] = 1
    out[at.face_down] = params.face_down
    observe_scores(params, state, seat, out)
