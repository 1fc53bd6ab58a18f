"""A user's own tiles, from a TOML file."""

from collections.abc import Callable, Sequence
from typing import Any

from railgym.envs import checks, files

MAX_BYTES = 256 * 1024
_SPELLINGS = {"color": "colour"}


def read_tiles(path: files.PathLike, check: Callable[[Sequence[Any]], list[Any]]) -> list[Any]:
    """The file's tiles, once the game's `check` has passed them. Letter case matters nowhere in the file."""
    with files.blaming(path):
        data = files.read_toml(path, MAX_BYTES, lower=True)
        tiles = checks.table("the file", data, ["tiles"])["tiles"]
        if not isinstance(tiles, list):
            raise ValueError("each tile must start with the line [[tiles]], with double brackets")
        tidy = []
        for number, tile in enumerate(tiles):
            with files.blaming(f"tile {number}"):
                tidy.append(files.lower_keys(tile, _SPELLINGS) if isinstance(tile, dict) else tile)
        return check(tidy)
