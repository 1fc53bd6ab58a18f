"""Choo Choo in words."""

from collections.abc import Sequence
from typing import Any

from railgym.envs.choo_choo.components import COLOUR_NAMES, SWITCH_NAMES
from railgym.envs.choo_choo.rules import HOLES, PLATFORMS
from railgym.envs.core import bits
from railgym.envs.core.state import NONE
from railgym.utils.arrays import Record

Tiles = Sequence[dict[str, Any]]

ACTION_NAMES = [
    "roll the die",
    *(f"flip switch {hole}" for hole in range(HOLES)),
    *(f"go to platform {platform}" for platform in range(PLATFORMS)),
    *(f"deliver to {order} other station" for order in ("first", "second", "third")),
]


def passengers(tile: dict[str, Any]) -> str:
    return "1 passenger" if tile["passengers"] == 1 else f"{tile['passengers']} passengers"


def tile_name(tile: dict[str, Any]) -> str:
    return f"{passengers(tile)} for {'/'.join(COLOUR_NAMES[colour] for colour in tile['tickets'])}"


def event(state: Record, tiles: Tiles, num_players: int) -> str:
    if state["visited"] == NONE and state["delivered"] == NONE:
        return ""
    driver = state["player"] if state["carrying"] != NONE else (state["player"] - 1) % num_players
    who = f"player_{driver}"
    if state["rolled"] != NONE:
        who += f" rolled {SWITCH_NAMES[state['holes'][state['rolled']]]} and"
    if state["carrying"] != NONE:
        return f"{who} picked up {passengers(tiles[state['carrying']])} at platform {state['visited']}"
    if state["delivered"] == NONE:
        return f"{who} found platform {state['visited']} empty"
    return f"{who} brought {passengers(tiles[state['delivered']])} to {COLOUR_NAMES[state['delivered_to']]}"


def board(state: Record, tiles: Tiles, num_players: int, route: int) -> list[str]:
    switches = [
        f"[{hole}] {SWITCH_NAMES[colour]} at {state['switches'] >> hole & 1}"
        for hole, colour in enumerate(state["holes"])
    ]
    lines = [f"switches    {'  '.join(switches)}  (empty trips in a row: {state['idle']})"]
    for platform, (height, top) in enumerate(zip(state["heights"], state["tops"])):
        stack = f"{height} high, {'face down' if top == NONE else tile_name(tiles[top])}"
        lines.append(f"platform {platform}  {stack if height else 'empty'}{'  <- open' if platform == route else ''}")
    if state["carrying"] != NONE:
        lines.append(f"train       {tile_name(tiles[state['carrying']])}")
    for colour, name in enumerate(COLOUR_NAMES):
        arrived = sum(tiles[tile]["passengers"] for tile in bits.unpack(state["stations"][colour]))
        lines.append(f"{name:12}{arrived:2} arrived  {f'player_{colour}' if colour < num_players else 'nobody'}")
    return lines
