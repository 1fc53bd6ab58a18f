"""Turns a state into what `render()` returns: text, pixels, or a picture on the screen."""

import io
import re
import sys
import time
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from railgym.envs.core.game import Game, turn_number
from railgym.envs.rendering.canvas import HEIGHT, Canvas, Scene
from railgym.utils.arrays import Record
from railgym.utils.text import short_names
from railgym.utils.validation import check_choice

if TYPE_CHECKING:
    from railgym.envs.rendering.pixels import PixelCanvas

RENDER_MODES = ("ansi", "rgb_array", "human")
FRAMES_A_SECOND = 2
LONGEST_NAME = 14  # letters, in a picture
METADATA: dict[str, Any] = {"render_modes": list(RENDER_MODES), "render_fps": FRAMES_A_SECOND}


def with_names(text: str, names: Sequence[str]) -> str:
    return re.sub(r"player_(\d)", lambda match: names[int(match[1])], text)


def draw(
    canvas: Canvas, game: Game, state: Record, names: Sequence[str] = (), legal: Sequence[int] = (), selected: int = 0
) -> None:
    """Draw a state. `legal` and `selected` are as in `Scene`."""
    names = short_names(names or [f"player_{seat}" for seat in range(game.num_players)], LONGEST_NAME)
    title = "  ·  ".join(filter(None, [game.title, game.subtitle(), f"turn {turn_number(state)}"]))
    canvas.header(title, with_names(game.describe_status(state), names), with_names(game.describe_event(state), names))
    game.draw(canvas, state, Scene(names, legal, selected))


def paint(game: Game, state: Record, names: Sequence[str] = (), height: int = HEIGHT) -> "PixelCanvas":
    from railgym.envs.rendering.pixels import PixelCanvas

    canvas = PixelCanvas(height)
    draw(canvas, game, state, names)
    return canvas


class Renderer:
    """A copy of it has no window until it is asked to render."""

    def __init__(self, game: Game, mode: str | None) -> None:
        self.game = game
        self.mode = None if mode is None else check_choice("render_mode", mode, RENDER_MODES)
        self._window: Any = None
        self._cell: Any = None
        self._dismissed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.game, self.mode)

    def png(self, state: Record) -> bytes:
        from PIL import Image

        data = io.BytesIO()
        Image.fromarray(paint(self.game, state).pixels()).save(data, "PNG")
        return data.getvalue()

    def render(self, state: Record) -> Any:
        if self.mode is None:
            # The environments of Gymnasium and PettingZoo only warn, too.
            warnings.warn(f"to render, make the environment with a render_mode of {RENDER_MODES}", stacklevel=3)
            return None
        if self.mode == "ansi":
            return self.game.describe(state)
        if self.mode == "rgb_array":
            return paint(self.game, state).pixels()
        if in_notebook():
            self._show_inline(state)
        elif not self._dismissed:
            self._show_in_window(state)
        return None

    def _show_inline(self, state: Record) -> None:
        """One picture for each cell, which follows the game."""
        from IPython import get_ipython
        from IPython.display import Image, display

        image, cell = Image(self.png(state)), get_ipython().execution_count
        if self._cell is None or self._cell[0] != cell:
            self._cell = cell, display(image, display_id=True)
        else:
            time.sleep(1 / FRAMES_A_SECOND)
            self._cell[1].update(image)

    def _show_in_window(self, state: Record) -> None:
        from railgym.envs.rendering.pixels import Window

        canvas = paint(self.game, state)
        self._window = self._window or Window(self.game.title, canvas.size)
        self._window.show(canvas)
        if self._window.is_real and self._window.closed_within(1 / FRAMES_A_SECOND):
            self.close()
            self._dismissed = True

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
        self._window = None


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")
