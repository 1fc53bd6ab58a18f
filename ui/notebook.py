"""A board to click in a notebook. Python plays the game and draws it; the browser only shows pictures."""

import html
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython import get_ipython
from IPython.display import display

from railgym.envs.rendering.svg import SvgCanvas, place
from railgym.ui.hints import best_first, heading, label_actions
from railgym.ui.session import GameSession
from railgym.utils.text import printable

MAX_FRAMES = 200  # of the agents' steps since a person last moved; earlier ones are not shown


class Board(anywidget.AnyWidget):
    """`view` is all that the browser shows: the frames of the agents' last steps, then the present position."""

    _esm = Path(__file__).with_name("notebook.js")
    _css = Path(__file__).with_name("notebook.css")
    view = traitlets.Dict().tag(sync=True)

    def __init__(self, session: GameSession, pause: float) -> None:
        super().__init__()
        self._game_session, self._pause = session, pause
        self._selected = 0
        self._shown_in_cell: int | None = None
        self.replay = session.replay
        self.on_msg(lambda widget, message, buffers: self._handle(message))
        self._update()

    def _handle(self, message: dict[str, Any]) -> None:
        """A click on an earlier position, such as the second of a double click, does nothing."""
        session = self._game_session
        if "hints" in message:
            session.with_hints = bool(message["hints"])
        elif message.get("step") != len(self.replay.actions) or not session.awaits_person:
            return
        elif message.get("action") in session.legal():
            session.play(message["action"])
            self._selected = 0
        elif message.get("toggle") in self._canvas().toggles:
            self._selected ^= 1 << message["toggle"]  # one bit for each die
        self._update()

    def _update(self) -> None:
        session, steps = self._game_session, []
        while not self.replay.is_over and not session.awaits_person:
            steps.append((len(self.replay.actions), session.let_agent_move()))
        frames = [
            {"svg": self.replay.draw(SvgCanvas(), index).svg(), "text": printable(text)}
            for index, text in steps[-MAX_FRAMES:]
        ]
        canvas, hints = self._canvas(), session.hints()
        if self.replay.is_over:
            lines = ["The game is over.", *session.worst_moves()]
        elif hints:
            label_actions(canvas, hints)
            lines = [f"Your moves, {heading(hints)}:", *best_first(session.game, session.state, hints)]
        else:
            lines = ["Click something that is ringed, or a button."]
        self._add_click_targets(canvas)
        lines = [text for _, text in steps[-1:]] + lines
        frames.append({"svg": canvas.svg(), "text": "\n".join(map(printable, lines))})
        state = {"step": len(self.replay.actions), "hints": session.with_hints, "pause": self._pause}
        self.view = state | {"frames": frames, "rules": " ".join(session.game.explain_rules())}

    def _canvas(self) -> SvgCanvas:
        session = self._game_session
        legal = session.legal() if session.awaits_person else []
        return self.replay.draw(SvgCanvas(), legal=legal, selected=self._selected)

    def _add_click_targets(self, canvas: SvgCanvas) -> None:
        targets = [
            ("action", action, box, self._game_session.describe(action)) for action, box in canvas.actions.items()
        ]
        targets += [("toggle", die, box, f"keep die {die}") for die, box in canvas.toggles.items()]
        for kind, number, box, label in targets:
            role = f'role="button" tabindex="0" aria-label="{html.escape(label)}"'
            canvas.elements.append(f'<rect data-{kind}="{number}" {place(box)} fill="transparent" {role}/>')

    def _ipython_display_(self) -> None:
        """`play` shows the board at once, so the end of the same cell must not show it again."""
        cell = get_ipython().execution_count
        if cell != self._shown_in_cell:
            self._shown_in_cell = cell
            data, metadata = self._repr_mimebundle_()  # type: ignore[misc]
            display(data, metadata=metadata, raw=True)

    def __repr__(self) -> str:
        return f"<a board of {self.replay.game}>"
