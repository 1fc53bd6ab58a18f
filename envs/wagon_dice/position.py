"""Wagon Dice positions as plain data."""

from typing import Any

from railgym.envs.core.tiles import check_no_repeats
from railgym.envs.wagon_dice.rules import DICE, FACES, MAX_ROLLS, STOP, STOP_DIE
from railgym.utils.arrays import Record
from railgym.utils.validation import check_int, check_ints, check_list

KEYS = ("rolls", "dice", "trains")


def trains(state: Record, num_players: int) -> list[list[int]]:
    owner = state["owner"].tolist()
    won = state["won"][: state["num_won"]].tolist()
    return [[tile for tile in won if owner[tile] == player] for player in range(num_players)]


def write(state: Record, num_players: int) -> dict[str, Any]:
    dice = state["dice"].tolist() if state["rolls"] else []
    return {"rolls": int(state["rolls"]), "dice": dice, "trains": trains(state, num_players)}


def read(position: dict[str, Any], state: Record, num_players: int, num_tiles: int) -> None:
    rolls = state["rolls"] = check_int("rolls", position["rolls"], 0, MAX_ROLLS)
    dice = check_ints(f"dice (with rolls={rolls})", position["dice"], DICE if rolls else 0, 0, FACES - 1)
    if dice:
        if dice[STOP_DIE] == STOP:
            raise ValueError("the last of the dice shows Stop, which would have ended the turn")
        if dice[:STOP_DIE] != sorted(dice[:STOP_DIE]):
            raise ValueError(f"the first three dice must be in ascending order, not {dice[:STOP_DIE]}")
        state["dice"] = dice
    won = [
        (player, check_int("each tile in trains", tile, 0, num_tiles - 1))
        for player, train in enumerate(check_list("trains", position["trains"], num_players, num_players))
        for tile in check_list("each of trains", train, 0, num_tiles)
    ]
    check_no_repeats({"trains": [tile for _, tile in won]})
    state["num_won"] = len(won)
    for index, (player, tile) in enumerate(won):
        state["won"][index] = tile
        state["owner"][tile] = player
