"""The games by name."""

from collections.abc import Mapping
from typing import Any

from railgym.envs.core.game import Game
from railgym.envs.core.tiles import TileGame
from railgym.utils.validation import check_choice, check_mapping

GAMES: dict[str, type[Game]] = {}


def game_class(name: object) -> type[Game]:
    return GAMES[check_choice("game", name, GAMES)]


def load_game(name: object, /, **options: Any) -> Game:
    return game_class(name)(options)


def stored_game(data: Mapping[str, Any]) -> Game:
    """The rule set under the keys "game" and "options" of a stored file, which may not point at other files."""
    kind = game_class(data["game"])
    options = check_mapping("options", data["options"], (), [option.name for option in kind.known_options])
    if issubclass(kind, TileGame) and not isinstance(options.get("components", []), list):
        check_choice("components", options["components"], kind.tile_sets)
    return kind(options)
