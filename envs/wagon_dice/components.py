"""The tiles of Wagon Dice."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

from railgym.envs.core.bits import MAX_TILES
from railgym.envs.core.tiles import check_colour
from railgym.utils.validation import brief, check_int, check_mapping

COLOUR_NAMES = ("red", "blue", "green", "yellow", "purple")
SHORTEST, LONGEST = 2, 4


def _same_in_every_colour(lengths: Sequence[int]) -> list[dict[str, Any]]:
    return [
        {"colour": colour, "length": length, "letter": ascii_uppercase[(index + colour) % len(lengths)]}
        for colour in range(len(COLOUR_NAMES))
        for index, length in enumerate(lengths)
    ]


TILE_SETS = {
    "standard": _same_in_every_colour([2, 2, 2, 3, 3, 4]),
    "mini": _same_in_every_colour([2, 3]),
    "small": [
        {"colour": colour, "length": length, "letter": letter}
        for colour, length, letter in zip([0, 0, 0, 1, 1, 2], [2, 2, 2, 2, 2, 4], "ABCDEF")
    ],
}


def check_tiles(tiles: Sequence[Any], need_letters: bool) -> list[dict[str, Any]]:
    if not 1 <= len(tiles) <= MAX_TILES:
        raise ValueError(f"Wagon Dice needs 1 to {MAX_TILES} tiles, not {len(tiles):,}")
    return [_check_tile(f"tile {number}", tile, need_letters) for number, tile in enumerate(tiles)]


def _check_tile(name: str, tile: object, need_letter: bool) -> dict[str, Any]:
    required = ("colour", "length", "letter") if need_letter else ("colour", "length")
    given = check_mapping(name, tile, required, () if need_letter else ("letter",))
    checked: dict[str, Any] = {
        "colour": check_colour(f"{name}: colour", given["colour"], COLOUR_NAMES),
        "length": check_int(f"{name}: length", given["length"], SHORTEST, LONGEST),
    }
    if "letter" in given:
        letter = given["letter"]
        if not (isinstance(letter, str) and len(letter) == 1 and letter.isascii() and letter.isalpha()):
            raise ValueError(f"{name}: letter must be one of A to Z, not {brief(letter)}")
        checked["letter"] = letter.upper()
    return checked
