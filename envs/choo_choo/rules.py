"""The rules of Choo Choo, and what a player sees. docs/choo_choo.md says the same in words."""

from collections import Counter
from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np

from railgym.envs.core import bits
from railgym.envs.core import game as common
from railgym.envs.core.bits import MAX_TILES
from railgym.envs.core.game import NONE, Array, Field, Record, record
from railgym.envs.core.jit import inlined_rule, rule

COLOUR_NAMES = ("red", "blue", "green", "yellow")
SWITCH_NAMES = ("orange", "purple", "white")
STATIONS = 4
PLATFORMS = 4
HOLES = 3
MAX_PASSENGERS = 9  # on one tile

# Actions
ROLL = 0
FIRST_FLIP = 1
FIRST_WISH = 4
FIRST_DELIVERY = 8
NUM_ACTIONS = 11

DIE, WISHES, SWITCHER = range(3)  # params.mode
NOTHING, SETTING_UP, DEALING, ROLLING, BOARDING = range(5)  # state.pending: what chance decides next

_HOLE_ORDERS = np.array(list(permutations(range(HOLES))), np.int8)
_SETTINGS = 1 << HOLES
_SET_UPS = len(_HOLE_ORDERS) * _SETTINGS

PARAMS = record(
    **common.PARAMS_FIELDS,
    num_tiles=np.int32,
    mode=np.int32,
    face_down=np.int32,
    idle_limit=np.int32,  # 0 for none
    at=common.offsets_dtype(["switches", "open", "heights", "tops", "carrying", "unseen", "idle", "mode", "face_down"]),
    stack=np.float32,  # the height of each stack at set-up
    passengers=(np.int8, MAX_TILES),
    tickets=(np.int8, MAX_TILES),  # a set of colours
    stations_from=(np.int8, (STATIONS, STATIONS)),  # for each seat: its own station, then its other ones
    tickets_from=(np.int8, (STATIONS, MAX_TILES)),  # for each seat: a tile's tickets, in that order
    kind_from=(np.uint8, (STATIONS, MAX_TILES)),  # for each seat: a tile's place in the field "unseen"
)

STATE = record(
    unseen=np.int64,
    stations=(np.int64, STATIONS),
    idle=np.int32,
    **common.STATE_FIELDS,
    pending=np.int8,
    switches=np.int8,  # bit `h` is the setting of the switch in hole `h`
    carrying=np.int8,
    holes=(np.int8, HOLES),
    heights=(np.int8, PLATFORMS),
    tops=(np.int8, PLATFORMS),
    # What the last trip did, for drawing:
    rolled=np.int8,  # the hole that the die picked
    visited=np.int8,  # the platform
    delivered=np.int8,  # the tile
    delivered_to=np.int8,
)


@inlined_rule
def open_platform(switches: int) -> int:
    branch = switches & 1
    return 2 * branch + bits.has(switches, 1 + branch)


@inlined_rule
def switches_towards(switches: int, platform: int) -> int:
    """Set the two switches on the way to a platform, and leave the third."""
    branch = platform >> 1
    return branch | (platform & 1) << (1 + branch) | switches & (4 >> branch)


@inlined_rule
def die_decides(params: Record, idle: int) -> bool:
    return params.mode == DIE or (params.mode == SWITCHER and 0 < params.idle_limit <= idle)


@inlined_rule
def only_station(params: Record, player: int, tile: int) -> int:
    """Where a tile must go when `player` drives it; NONE if there is a choice."""
    tickets = params.tickets[tile]
    if bits.has(tickets, player):
        return player
    return bits.lowest(tickets) if bits.count(tickets) == 1 else NONE


@inlined_rule
def unload(params: Record, state: Record, tile: int, station: int) -> None:
    state.stations[station] |= 1 << tile
    state.points_left -= params.passengers[tile]
    if station < params.num_players:
        common.award(state, station, params.passengers[tile])


@inlined_rule
def deliver(params: Record, state: Record, station: int) -> None:
    unload(params, state, state.carrying, station)
    state.delivered, state.delivered_to = state.carrying, station
    state.carrying = NONE
    common.end_turn(params, state)


@inlined_rule
def depart(params: Record, state: Record) -> None:
    """Leave the platform with a tile aboard, and deliver it unless the driver has a choice."""
    state.pending = NOTHING
    station = only_station(params, state.player, state.carrying)
    if station != NONE:
        deliver(params, state, station)


@inlined_rule
def travel(params: Record, state: Record) -> None:
    """Drive to the open platform and pick up its top tile, if it has one."""
    platform = open_platform(state.switches)
    state.visited, state.delivered = platform, NONE
    if state.heights[platform] == 0:
        state.idle += 1
        common.end_turn(params, state)
        return
    state.idle = 0
    state.heights[platform] -= 1
    state.carrying, state.tops[platform] = state.tops[platform], NONE
    if params.face_down or state.heights[platform] > 0:
        state.pending = BOARDING
    else:
        depart(params, state)


@inlined_rule
def legal_actions(params: Record, state: Record) -> tuple[int, int]:
    """The legal actions as two sets: those below 64, and the rest, of which there are none."""
    if state.carrying != NONE:
        return (params.tickets_from[state.player, state.carrying] >> 1) << FIRST_DELIVERY, 0
    if die_decides(params, state.idle):
        return 1 << ROLL, 0
    if params.mode == SWITCHER:
        return 0b111 << FIRST_FLIP, 0
    actions = 0  # built without branches, since the processor cannot predict which stacks are empty
    for platform in range(PLATFORMS):
        actions |= (state.heights[platform] > 0) << (FIRST_WISH + platform)
    return actions, 0


@inlined_rule
def apply_action(params: Record, state: Record, action: int) -> None:
    if action >= FIRST_DELIVERY:
        deliver(params, state, params.stations_from[state.player, 1 + action - FIRST_DELIVERY])
    elif action == ROLL:
        state.pending = ROLLING
    else:
        if action >= FIRST_WISH:
            state.switches = switches_towards(state.switches, action - FIRST_WISH)
        else:
            state.switches ^= 1 << (action - FIRST_FLIP)
        state.rolled = NONE
        travel(params, state)


@inlined_rule
def num_chance_outcomes(params: Record, state: Record) -> int:
    """The number of equally likely outcomes that chance now picks from; 0 when a player is to move."""
    if state.pending == NOTHING:
        return 0
    if state.pending == ROLLING:
        return HOLES
    return _SET_UPS if state.pending == SETTING_UP else bits.count(state.unseen)


@inlined_rule
def reveal(state: Record, outcome: int) -> int:
    tile = bits.nth(state.unseen, outcome)
    state.unseen &= ~(1 << tile)
    return tile


@rule
def set_up(params: Record, state: Record, outcome: int) -> None:
    """Place the switches, then turn up the top tile of each stack."""
    if state.pending == SETTING_UP:
        state.switches = outcome % _SETTINGS
        for hole in range(HOLES):
            state.holes[hole] = _HOLE_ORDERS[outcome // _SETTINGS, hole]
        state.pending = NOTHING if params.face_down else DEALING
    else:
        platform = params.num_tiles - bits.count(state.unseen)
        state.tops[platform] = reveal(state, outcome)
        state.pending = DEALING if platform + 1 < PLATFORMS else NOTHING


@inlined_rule
def apply_chance(params: Record, state: Record, outcome: int) -> None:
    if state.pending == BOARDING:
        if params.face_down:
            state.carrying = reveal(state, outcome)
        else:
            state.tops[state.visited] = reveal(state, outcome)
        depart(params, state)
    elif state.pending == ROLLING:
        state.pending = NOTHING
        state.rolled = outcome
        state.switches ^= 1 << outcome
        travel(params, state)
    else:
        set_up(params, state, outcome)


@rule
def restore(params: Record, state: Record) -> None:
    """Work out the scores of a state from its `stations`."""
    for station in range(STATIONS):
        for tile in range(params.num_tiles):
            if bits.has(state.stations[station], tile):
                unload(params, state, tile, station)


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
    common.observe_scores(params, state, seat, out)
