"""Wagon Dice in words."""

from collections.abc import Callable, Sequence
from typing import Any

from railgym.envs.core import bits
from railgym.envs.wagon_dice import position, rules
from railgym.envs.wagon_dice.components import COLOUR_NAMES
from railgym.utils.arrays import Record

Tiles = Sequence[dict[str, Any]]
Bonus = Callable[[int, int], int]  # the points that the second tile earns behind the first


def tile_name(tile: dict[str, Any]) -> str:
    return f"{COLOUR_NAMES[tile['colour']]} {tile['length']}{tile['letter']}"


def face_name(die: int, face: int) -> str:
    if face < rules.COLOURS:
        return COLOUR_NAMES[face]
    return "Stop" if die == rules.STOP_DIE else "joker"


def action_names(tiles: Tiles) -> list[str]:
    kept = [bits.unpack(action) for action in range(1, rules.GIVE_UP)]
    return [
        "roll all",
        *(f"keep {'die' if len(dice) == 1 else 'dice'} {' '.join(map(str, dice))}" for dice in kept),
        "give up",
        *(f"take {tile_name(tile)} (tile {number})" for number, tile in enumerate(tiles)),
    ]


def action_at(state: Record, action: int, tiles: Tiles, bonus: Bonus) -> str | None:
    if action >= rules.FIRST_TAKE:
        extra = bonus(state["last_tile"][state["player"]], action - rules.FIRST_TAKE)
        return f"take {tile_name(tiles[action - rules.FIRST_TAKE])}" + (f" (bonus {extra})" if extra else "")
    if action in (rules.ROLL_ALL, rules.GIVE_UP):
        return None
    faces = [face_name(die, state["dice"][die]) for die in bits.unpack(action)]
    if rules.STOP_DIE in bits.unpack(action):
        faces[-1] += " (Stop die)"
    return f"keep {' '.join(faces)}"


def event(state: Record, tiles: Tiles, num_players: int) -> str:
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
            return f"{last} took {tile_name(tile)}" + (f", bonus {bonus}" if bonus > 0 else "")
    return ""


def board(state: Record, tiles: Tiles, num_players: int) -> list[str]:
    lines = []
    if state["rolls"]:
        faces = [f"[{die}] {face_name(die, face)}" for die, face in enumerate(state["dice"])]
        lines.append(f"dice      {'  '.join(faces)}  (rolls left: {rules.MAX_ROLLS - state['rolls']})")
    pool = [tiles[tile] for tile in bits.unpack(state["pool"])]
    for colour, name in enumerate(COLOUR_NAMES):
        left = [tile_name(tile).split()[1] for tile in pool if tile["colour"] == colour]
        lines.append(f"{'' if colour else 'pool':10}{name:7}{' '.join(left) or '-'}")
    for player, train in enumerate(position.trains(state, num_players)):
        wagons = ", ".join(tile_name(tiles[tile]) for tile in train)
        lines.append(f"player_{player}  {state['scores'][player]:2} points  {wagons}".rstrip())
    return lines


def roll(state: Record) -> str:
    if state["event"] not in (rules.ROLLED, rules.STOPPED, rules.MISSED):
        return ""
    *alike, last = (face_name(die, face) for die, face in enumerate(state["dice"]))
    return f"The dice show {', '.join(alike)}, and {last} on the Stop die."


def explain_rules(letters: str, bonus: int) -> list[str]:
    sentences = [
        "On your turn you roll four dice. You may roll twice more, and keep any dice each time.",
        "Three dice have a joker, which counts for every colour. The last die has Stop in its place.",
        "If you roll Stop, your turn ends with no tile. Keeping the Stop die avoids that risk.",
        "To take a tile, count the dice of its colour and the jokers. The tile must have that many wagons.",
        "If the pool has no such tile, you may take a shorter one of that colour. Taking a tile ends your turn.",
        "After the third roll you must take a tile if you can. Each wagon is a point.",
    ]
    if letters != "off":
        which = "is the very next one after" if letters == "next" else "comes later in the alphabet than"
        sentences.append(f"A tile earns a bonus of {bonus} if its letter {which} the letter of your last tile.")
    return [*sentences, "When the pool is empty, the player with the most points wins."]
