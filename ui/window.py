"""Playing, and stepping through a replay, in a window."""

import contextlib
import math
import os
import sys
import time
from collections.abc import Sequence
from typing import Any

from railgym.arena.replay.record import Replay
from railgym.envs.rendering.canvas import HEIGHT, INK, WHITE, WIDTH, grow
from railgym.envs.rendering.pixels import PixelCanvas, Window, pygame
from railgym.envs.rendering.renderer import draw, paint
from railgym.ui.session import HINTS, SETTLE, GameSession, Quit, describe_step, rank_moves

FOOTER = 84
DOUBLE_CLICK = 0.4  # seconds
_ARROWS = {pygame.K_TAB: 1, pygame.K_RIGHT: 1, pygame.K_DOWN: 1, pygame.K_LEFT: -1, pygame.K_UP: -1}


def is_available() -> bool:
    if os.environ.get("SDL_VIDEODRIVER") in ("dummy", "offscreen"):
        return False
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


class _Screen(Window):
    """Shows pictures with lines of text below them, and reads clicks and keys."""

    def __init__(self, title: str) -> None:
        super().__init__(title, (WIDTH, HEIGHT + FOOTER))
        if not self.is_real:
            self.close()
            raise ValueError("there is no screen to open a window on; pass --terminal (interface='terminal')")
        self._last_click = (-math.inf, (0, 0))  # when and where

    def ask(
        self, canvas: PixelCanvas, lines: Sequence[str], seconds: float = math.inf, settle: float | None = None
    ) -> Any:
        """Show a picture until a click, a key or the time is up. Returns the event, if any.

        With `settle`, the input that still waits is dropped, and so is all that comes within that many seconds.
        """
        canvas.box((0, HEIGHT, WIDTH, FOOTER), INK, radius=0)
        for row, line in enumerate(lines[:4]):
            canvas.text(line, (24, HEIGHT + 14 + 19 * row), 15, WHITE, room=WIDTH - 48)
        for stale in [] if settle is None else pygame.event.get():
            self._is_input(stale)
        self.show(canvas)
        shown = time.monotonic()
        while True:
            event = pygame.event.wait(20)
            if event.type in (pygame.WINDOWEXPOSED, pygame.WINDOWSIZECHANGED):
                self.show(canvas)
            elif self._is_input(event) and time.monotonic() - shown >= (settle or 0):
                return event
            if time.monotonic() - shown >= seconds:
                return None

    def _is_input(self, event: Any) -> bool:
        """A key or a click, but not the second half of a double click."""
        key = event.key if event.type == pygame.KEYDOWN else None
        if event.type in (pygame.QUIT, pygame.WINDOWCLOSE) or key in (pygame.K_ESCAPE, pygame.K_q):
            raise Quit
        if event.type != pygame.MOUSEBUTTONDOWN or event.button != 1:
            return bool(key)
        (when, where), self._last_click = self._last_click, (time.monotonic(), event.pos)
        return time.monotonic() - when > DOUBLE_CLICK or math.dist(where, event.pos) > 4


def _in_rows(moves: Sequence[str]) -> list[str]:
    return ["     ".join(moves[start : start + 4]) for start in range(0, len(moves), 4)]


def play(session: GameSession, pause: float) -> None:
    """Agents wait `pause` seconds before each step, unless hurried by a click or a key."""
    with contextlib.closing(_Screen(session.game.title)) as screen:
        message = ""  # what an agent has just done
        while True:
            if session.awaits_person:
                _take_a_move(screen, session, SETTLE if message else 0)
                message = ""
                continue
            canvas = paint(session.game, session.state[0], session.names, HEIGHT + FOOTER)
            if not session.replay.is_over:
                screen.ask(canvas, [message], pause)
                message = session.let_agent_move()
                continue
            first, *rest = session.worst_moves() or [message]
            event = screen.ask(canvas, [f"The game is over; Esc closes it.  {first}", *rest])
            if getattr(event, "key", None) == pygame.K_u:
                session.undo()
                message = ""


def _take_a_move(screen: _Screen, session: GameSession, settle: float | None) -> None:
    """Wait until the person plays a move, or takes one back."""
    selected, focus, lines = 0, None, ["Click a ring or a button, or use the arrows and Enter. U undoes. Esc quits."]
    if hints := session.hints():
        moves = list(rank_moves(session.game, session.state, hints))
        lines = [f"{lines[0]} Your moves, {HINTS.format(hints)}:", *_in_rows(moves)]
    while True:
        canvas = PixelCanvas(HEIGHT + FOOTER)
        draw(canvas, session.game, session.state[0], session.names, session.legal(), selected)
        actions, toggles = ({box: number for number, box in part.items()} for part in (canvas.actions, canvas.toggles))
        boxes = [*toggles, *actions]
        focused = None if focus is None else boxes[focus % len(boxes)]
        if focused:
            canvas.box(grow(focused, 8), None, INK, 14, 4)
        session.draw_hints(canvas)
        event, settle = screen.ask(canvas, lines, settle=settle), None
        key, chosen = getattr(event, "key", None), None
        if key is None:
            point = screen.on_canvas(event.pos)
            chosen = next((box for box in boxes if pygame.FRect(box).collidepoint(point)), None)
        elif key == pygame.K_u:
            return session.undo()
        elif key in _ARROWS:
            focus = min(_ARROWS[key], 0) if focus is None else focus + _ARROWS[key]
        elif key == pygame.K_RETURN and focused:
            chosen = focused
        elif key in (pygame.K_SPACE, pygame.K_RETURN) and canvas.default_action is not None:
            chosen = canvas.actions[canvas.default_action]
        if chosen in actions:
            return session.replay.play(actions[chosen])
        if chosen in toggles:
            selected ^= 1 << toggles[chosen]  # one bit for each die


def browse(replay: Replay, with_hints: bool) -> None:
    index, last = 0, len(replay.actions)
    moves = {pygame.K_RIGHT: 1, pygame.K_SPACE: 1, pygame.K_LEFT: -1, pygame.K_HOME: -last, pygame.K_END: last}
    with contextlib.closing(_Screen(replay.game.title)) as screen:
        while True:
            line, *hints = describe_step(replay, index, with_hints)
            canvas = paint(replay.game, replay.states[index][0], replay.names, HEIGHT + FOOTER)
            event = screen.ask(canvas, [f"Arrow keys, Home and End move; Esc quits. {line}", *_in_rows(hints)])
            step = moves.get(event.key, 0) if event.type == pygame.KEYDOWN else 1
            index = min(max(index + step, 0), last)
