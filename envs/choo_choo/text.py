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


def track(state: Record, route: int) -> list[str]:
    """The open way is drawn with =."""

    def rail(is_open: bool) -> str:
        return "===" if is_open else "- -"

    def platform(number: int) -> str:
        return f"{'':32}+{rail(route == number)} platform {number}{'  <- open' if route == number else ''}"

    def branch(number: int) -> str:
        return f"{'':18}+{rail(route // 2 == number)} switch {number + 1} +"

    return [platform(0), branch(0), platform(1), "train == switch 0 +", platform(2), branch(1), platform(3)]


def explain_rules(mode: str, face_down: bool, idle_limit: int | None) -> list[str]:
    first_step = {
        "die": "On your turn you roll a die. It picks one of the three switches, and that switch flips.",
        "wishes": "On your turn you choose a platform that still has a tile.",
        "switcher": "On your turn you flip one of the three switches.",
    }
    sentences = [
        "Each player owns a station: the first player red, then blue, green and yellow.",
        first_step[mode],
        "The train then drives to the open platform, and the top tile there boards. An empty platform ends your turn.",
        "A tile shows its passengers, and the stations that they have tickets for.",
        "If it has a ticket for your station, the passengers go there. If not, you choose among its tickets.",
    ]
    if face_down:
        sentences.append("The tiles lie face down, so you see a tile only when it boards.")
    if mode == "switcher" and idle_limit:
        sentences.append(f"After {idle_limit} empty trips in a row, a die picks the switch until a tile boards.")
    return [*sentences, "When all tiles are delivered, the player with the most passengers wins."]
