"""A board to click in a notebook. Python plays the game and draws it; the browser only shows pictures."""

import html
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets
from IPython import get_ipython
from IPython.display import display

from railgym.envs.rendering.canvas import SvgCanvas, pack, place
from railgym.envs.rendering.renderer import draw
from railgym.ui.session import HINTS, SETTLE, GameSession, rank_moves
from railgym.utils import printable

MAX_FRAMES = 200  # of the agents' steps since a person last moved; earlier ones are not shown
NOT_LOADED = (
    "If no board appears here, save the notebook, reload the page, and run this cell again. "
    "Outside a notebook, pass interface='window' to play()."
)

_shown: dict[str, int] = {}  # by a board's id, the number of the cell that shows it


def _notice_clearing(message: dict[str, Any]) -> dict[str, Any]:
    """The kernel calls this with each message for the cell's output."""
    if message["msg_type"] == "clear_output":
        _shown.clear()
    return message


class Board(anywidget.AnyWidget):
    """The board that `play` gives in a notebook.

    Attributes:
        replay: The game so far. At the end of a cell it shows as its review.
    """

    _esm = Path(__file__).with_name("notebook.js")
    _css = Path(__file__).with_name("notebook.css")
    view = traitlets.Dict().tag(sync=True)  # all that the browser shows

    def __init__(self, session: GameSession, pause: float) -> None:
        super().__init__()
        self._game_session, self._pause = session, pause
        self.replay = session.replay
        self.on_msg(lambda widget, message, buffers: self._handle(message))
        self._update()

    def _handle(self, message: dict[str, Any]) -> None:
        """A message names the view that it was sent from. One from an earlier view does nothing."""
        session = self._game_session
        if message.get("serial") != self.view["serial"]:
            return
        if "hints" in message:
            session.with_hints = bool(message["hints"])
        elif "undo" in message:
            session.undo()
        elif session.awaits_person and message.get("action") in session.legal():
            self.replay.play(message["action"])
        self._update()

    def _update(self) -> None:
        """The view has the agents' last steps, and then the present position once for each choice of dice to keep."""
        session, steps = self._game_session, []
        while not self.replay.is_over and not session.awaits_person:
            steps.append((session.state[0], printable(session.let_agent_move())))
        steps, first = steps[-MAX_FRAMES:], self._draw(0)
        canvases = [SvgCanvas() for _ in steps]
        for canvas, (state, _) in zip(canvases, steps):
            draw(canvas, session.game, state, session.names)
        elements, pictures = pack([*canvases, first, *map(self._draw, range(1, 2 ** len(first.toggles)))])
        hints, moves = session.hints(), session.moves()
        if self.replay.is_over:
            lines = ["The game is over.", *map(printable, session.worst_moves())]
        elif hints:
            lines, moves = [f"Your moves, {HINTS.format(hints)}:"], rank_moves(session.game, session.state, hints)
        else:
            lines = ["Click a ring or a button, or use the arrow keys and Enter."]
        self.view = {
            "serial": self.view.get("serial", 0) + 1,
            "step": len(self.replay.actions),
            "frame": SvgCanvas().svg(),
            "elements": elements,
            "pictures": pictures,
            "captions": [text for _, text in steps],
            "text": "\n".join([text for _, text in steps[-1:]] + lines),
            "moves": list(moves.items()),
            "hints": session.with_hints,
            "can_undo": bool(session.peoples_steps()),
            "pause": self._pause,
            "settle": SETTLE,
            "rules": " ".join(session.game.explain_rules()),
        }

    def _draw(self, selected: int) -> SvgCanvas:
        """The present position, with its hints and the places to click. `selected` has a bit for each kept die."""
        session, canvas = self._game_session, SvgCanvas()
        draw(canvas, session.game, session.state[0], session.names, session.legal(), selected)
        targets = []
        for die, box in canvas.toggles.items():
            is_kept = "true" if selected >> die & 1 else "false"
            targets.append((box, f'data-toggle="{die}" aria-label="keep die {die}" aria-pressed="{is_kept}"'))
        for action, box in canvas.actions.items():
            targets.append((box, f'data-action="{action}" aria-label="{html.escape(session.describe(action))}"'))
        for box, meaning in targets:
            canvas.elements.append(f'<rect {meaning} {place(box)} fill="transparent" role="button" tabindex="0"/>')
        session.draw_hints(canvas)
        return canvas

    def _ipython_display_(self) -> None:
        """`play` shows the board at once, so the same cell shows it again only after its output was cleared."""
        shell = get_ipython()
        if _shown.get(self.model_id) != shell.execution_count:
            _shown[self.model_id] = shell.execution_count
            shell.display_pub.unregister_hook(_notice_clearing)
            shell.display_pub.register_hook(_notice_clearing)
            hint = ipywidgets.HTML(html.escape(NOT_LOADED)).add_class("railgym-hint")  # the board's style hides it
            display(ipywidgets.VBox([hint, self])._repr_mimebundle_() | {"text/plain": NOT_LOADED}, raw=True)

    def __repr__(self) -> str:
        return f"<a board of {self.replay.game}>"
