"""Turns a state into text, pixels, a picture on the screen, or a board with marked moves."""

import re
import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from railgym.envs.core.game import Array, Game, Record, turn_number
from railgym.envs.rendering.canvas import HEIGHT, WIDTH, Box, Canvas, Scene, SvgCanvas, grow, place
from railgym.utils import check_choice, short_names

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
        from IPython.display import display
        from PIL import Image

        image, cell = Image.fromarray(paint(self.game, state).pixels()), get_ipython().execution_count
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


_ROW = 42  # of the legend
# Each ring's distance from what it marks, and its stroke. The distances differ, since both moves may keep the same die.
_RINGS = {"Played": (2, 'stroke="#c2410c" stroke-dasharray="11 6"'), "Better": (8, 'stroke="#0b4fd6"')}


class _MarkedCanvas(SvgCanvas):
    takes_clicks = False

    def __init__(self, kinds: Mapping[int, str]) -> None:
        super().__init__(HEIGHT + 2 * _ROW)
        self.kinds = kinds

    def offer(self, action: int, box: Box, radius: float = 10) -> None:
        kind = self.kinds[action]
        distance, stroke = _RINGS[kind]
        shape = f'{place(grow(box, distance))} rx="{radius + distance}"'
        self.elements.append(f'<rect class="{kind.lower()}" {shape} fill="none" stroke-width="5" {stroke}/>')

    def button(self, action: int, box: Box, label: str, is_default: bool = False) -> None:
        super().button(action, box, label)
        self.offer(action, box)


def draw_moves(
    game: Game,
    state: Array,
    played: int | None,
    better: int | None,
    chances: Mapping[int, float] | None = None,
    names: Sequence[str] = (),
) -> SvgCanvas:
    """The played move gets a dashed ring, and the better one a solid ring. A move that is not legal gets none.

    `state` is a one-element array. `chances` has the mover's chance to win after each action, from 0 to 1.
    """
    legal = game.legal_actions(state)
    kinds = {action: kind for action, kind in ((better, "Better"), (played, "Played")) if action in legal}
    canvas = _MarkedCanvas(kinds)
    draw(canvas, game, state[0], names, list(kinds))
    for row, action in enumerate(reversed(kinds)):
        y, distance = HEIGHT + 16 + _ROW * row, _RINGS[kinds[action]][0]
        canvas.offer(action, grow((28, y - 14, 60, 28), -distance), radius=8 - distance)
        chance = f"  ·  {chances[action]:.1%} chance to win" if chances and action in chances else ""
        text = f"{kinds[action]}: {game.describe_action(state[0], action)}{chance}"
        canvas.text(text, (104, y), 26, room=WIDTH - 230)  # some fonts are wide
    return canvas
