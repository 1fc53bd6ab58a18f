"""A board on which a move that was played and a better one are marked, with a legend below it."""

from collections.abc import Mapping, Sequence

from railgym.envs.core.game import Game
from railgym.envs.rendering.canvas import HEIGHT, WIDTH, Box, SvgCanvas, grow, place
from railgym.envs.rendering.renderer import draw
from railgym.utils.arrays import Array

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
