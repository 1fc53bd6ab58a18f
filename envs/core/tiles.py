"""Games that are played with a set of tiles, which users can replace with their own from a TOML file."""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from railgym.envs.core.game import Game, Option
from railgym.utils import files
from railgym.utils.arrays import Array, Record
from railgym.utils.validation import brief, check_mapping, error_context, is_int, unknown_name

MAX_BYTES = 256 * 1024

Tile = dict[str, Any]
COMPONENTS = Option("components", "standard", "standard, mini, small, or a TOML file of tiles")


class TileGame(Game):
    """It lists `COMPONENTS` among its options."""

    tile_sets: ClassVar[Mapping[str, list[Tile]]]

    @abstractmethod
    def check_tiles(self, tiles: Sequence[Any]) -> list[Tile]:
        """A user's list of tiles in the form of `tile_sets`."""

    @abstractmethod
    def tiles_left(self, state: Record) -> Any:
        """The tiles that are still to be scored, in one state or in each of an array. A turn scores at most one."""

    @abstractmethod
    def may_be_decided_within(self, turns: int) -> bool:
        """Whether `end_when_decided` could end a game within its first round, after `turns` turns."""

    def check_options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        self.options = super().check_options(given)
        self.tiles = self._load_tiles(self.options["components"])
        named = [name for name, tiles in self.tile_sets.items() if tiles == self.tiles]
        return self.options | {"components": named[0] if named else self.tiles}

    def why_may_end_within(self, turns: int, start: Array | None) -> str | None:
        tiles_left = self.tiles_left((self.initial_state if start is None else start)[0])
        if tiles_left <= turns:
            return f"only {tiles_left} tiles to play for"
        if self.options["end_when_decided"] and start is not None:
            return "end_when_decided and a given position"
        if self.options["end_when_decided"] and self.may_be_decided_within(turns):
            return "end_when_decided and these tiles"
        return None

    def _load_tiles(self, components: Any) -> list[Tile]:
        if isinstance(components, list | tuple):
            return self.check_tiles(components)
        if isinstance(components, str) and components in self.tile_sets:
            return self.tile_sets[components]
        is_word = isinstance(components, str) and components.isalnum() and not os.path.exists(components)
        if is_word or not isinstance(components, str | os.PathLike):
            raise unknown_name("components", components, [*self.tile_sets, "the path of a TOML file"])
        with error_context(components):
            return self.check_tiles(_read_tiles(components))


def _read_tiles(path: files.PathLike) -> list[Any]:
    """Letter case matters nowhere in the file, and `color` is read as `colour`."""
    data = files.read_toml(path, MAX_BYTES, lambda text: text.lower().replace("color", "colour"))
    tiles = check_mapping("the file", data, ["tiles"])["tiles"]
    if not isinstance(tiles, list):
        raise ValueError("each tile must start with the line [[tiles]], with double brackets")
    return tiles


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
