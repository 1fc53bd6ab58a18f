"""Wagon Dice in words."""

from collections.abc import Sequence
from typing import Any

from railgym.envs.core import bits
from railgym.envs.wagon_dice import position, rules
from railgym.envs.wagon_dice.components import COLOUR_NAMES
from railgym.utils.arrays import Record

Tiles = Sequence[dict[str, Any]]


def tile_name(tile: dict[str, Any], with_letter: bool) -> str:
    return f"{COLOUR_NAMES[tile['colour']]} {tile['length']}{tile['letter'] if with_letter else ''}"


def face_name(die: int, face: int) -> str:
    if face < rules.COLOURS:
        return COLOUR_NAMES[face]
    return "Stop" if die == rules.STOP_DIE else "joker"


def action_names(tiles: Tiles, with_letters: bool) -> list[str]:
    kept = [bits.unpack(action) for action in range(1, rules.GIVE_UP)]
    return [
        "roll all",
        *(f"keep {'die' if len(dice) == 1 else 'dice'} {' '.join(map(str, dice))}" for dice in kept),
        "give up",
        *(f"take {tile_name(tile, with_letters)} (tile {number})" for number, tile in enumerate(tiles)),
    ]


def action_at(state: Record, action: int, tiles: Tiles, with_letters: bool) -> str | None:
    if action >= rules.FIRST_TAKE:
        return f"take {tile_name(tiles[action - rules.FIRST_TAKE], with_letters)}"
    if action in (rules.ROLL_ALL, rules.GIVE_UP):
        return None
    faces = [face_name(die, state["dice"][die]) for die in bits.unpack(action)]
    if rules.STOP_DIE in bits.unpack(action):
        faces[-1] += " (last)"  # keeping the last die matters, since it is the one with Stop
    return f"keep {' '.join(faces)}"


def event(state: Record, tiles: Tiles, num_players: int, with_letters: bool) -> str:
    last = f"player_{(state['player'] - 1) % num_players}"
    match int(state["event"]):
        case rules.ROLLED:
            return f"player_{state['player']} made roll {state['rolls']} of {rules.MAX_ROLLS}"
        case rules.STOPPED:
            return f"{last} rolled Stop: no tile"
        case rules.MISSED:
            return f"{last} missed on the last roll: no tile"
        case rules.GAVE_UP:
            return f"{last} gave up: no tile"
        case rules.TOOK:
            tile = tiles[state["won"][state["num_won"] - 1]]
            bonus = state["gain"] - tile["length"]
            return f"{last} took {tile_name(tile, with_letters)}" + (f", bonus {bonus}" if bonus > 0 else "")
    return ""


def board(state: Record, tiles: Tiles, num_players: int, with_letters: bool) -> list[str]:
    lines = []
    if state["rolls"]:
        faces = [f"[{die}] {face_name(die, face)}" for die, face in enumerate(state["dice"])]
        lines.append(f"dice      {'  '.join(faces)}  (rolls left: {rules.MAX_ROLLS - state['rolls']})")
    pool = [tiles[tile] for tile in bits.unpack(state["pool"])]
    for colour, name in enumerate(COLOUR_NAMES):
        left = [tile_name(tile, with_letters).split()[1] for tile in pool if tile["colour"] == colour]
        lines.append(f"{'' if colour else 'pool':10}{name:7}{' '.join(left) or '-'}")
    for player, train in enumerate(position.trains(state, num_players)):
        wagons = ", ".join(tile_name(tiles[tile], with_letters) for tile in train)
        lines.append(f"player_{player}  {state['scores'][player]:2} points  {wagons}".rstrip())
    return lines
