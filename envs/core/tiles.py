"""A user's own tiles, from a TOML file."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from railgym.utils import files
from railgym.utils.validation import brief, check_mapping, error_context, is_int

MAX_BYTES = 256 * 1024
_SPELLINGS = {"color": "colour"}


def read_tiles(path: files.PathLike, check: Callable[[Sequence[Any]], list[Any]]) -> list[Any]:
    """The file's tiles, once the game's `check` has passed them. Letter case matters nowhere in the file."""
    with error_context(path):
        data = files.read_toml(path, MAX_BYTES, lower=True)
        tiles = check_mapping("the file", data, ["tiles"])["tiles"]
        if not isinstance(tiles, list):
            raise ValueError("each tile must start with the line [[tiles]], with double brackets")
        tidy = []
        for number, tile in enumerate(tiles):
            with error_context(f"tile {number}"):
                tidy.append(files.lower_keys(tile, _SPELLINGS) if isinstance(tile, dict) else tile)
        return check(tidy)


def check_colour(name: str, value: object, names: tuple[str, ...]) -> int:
    """A colour's number, given as that number or as its name in any letter case."""
    if isinstance(value, str) and value.strip().lower() in names:
        return names.index(value.strip().lower())
    if is_int(value) and value in range(len(names)):
        return range(len(names)).index(value)  # type: ignore[arg-type]
    raise ValueError(f"{name} must be 0 to {len(names) - 1} or one of {', '.join(names)}, not {brief(value)}")


def check_no_repeats(places: Mapping[str, list[int]]) -> None:
    """Refuse a tile that is in two places. `places` lists the tiles under each key of a position."""
    seen: dict[int, str] = {}
    for key, tiles in places.items():
        for tile in tiles:
            if tile in seen:
                raise ValueError(f"tile {tile} is in two places, in {seen[tile]} and in {key}")
            seen[tile] = key
