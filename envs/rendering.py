"""Turns a state into what `render()` returns."""

from typing import Any

from railgym.envs import checks
from railgym.envs.compiling import Record
from railgym.envs.game import Game

RENDER_MODES = ("ansi",)
METADATA = {"render_modes": list(RENDER_MODES), "render_fps": 2}


class Renderer:
    def __init__(self, game: Game, mode: str | None) -> None:
        self.game = game
        self.mode = None if mode is None else checks.one_of("render_mode", mode, RENDER_MODES)

    def render(self, state: Record) -> Any:
        if self.mode is None:
            raise ValueError(f"to render, make the environment with a render_mode: {', '.join(RENDER_MODES)}")
        return self.game.describe(state)

    def close(self) -> None:
        pass
