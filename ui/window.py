"""Playing, and stepping through a replay, in a window."""

import contextlib
import math
import os
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

from railgym.arena.replay.record import Replay
from railgym.envs.rendering.canvas import HEIGHT, INK, WHITE, WIDTH
from railgym.envs.rendering.pixels import PixelCanvas, Window, pygame
from railgym.ui.session import GameSession, Hints, hints_for

FOOTER = 84
DOUBLE_CLICK = 0.4  # seconds
_ARROWS = {pygame.K_TAB: 1, pygame.K_RIGHT: 1, pygame.K_DOWN: 1, pygame.K_LEFT: -1, pygame.K_UP: -1}
_REDRAW = (pygame.WINDOWEXPOSED, pygame.WINDOWSIZECHANGED)


class _Closed(Exception):
    pass


def is_available() -> bool:
    if os.environ.get("SDL_VIDEODRIVER") in ("dummy", "offscreen"):
        return False
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


@contextlib.contextmanager
def _opened(title: str) -> Iterator["_Screen"]:
    window = Window(title, (WIDTH, HEIGHT + FOOTER))
    with contextlib.closing(window), contextlib.suppress(_Closed):
        if not window.is_real:
            raise ValueError("there is no screen to open a window on; pass --terminal (interface='terminal')")
        yield _Screen(window)


def _paint(replay: Replay, index: int = -1, legal: Sequence[int] = (), selected: int = 0) -> PixelCanvas:
    return replay.draw(PixelCanvas(HEIGHT + FOOTER), index, legal, selected)


def _with_hints(line: str, hints: Hints | None) -> list[str]:
    if hints is None:
        return [line]
    listed = list(hints.best_first())
    rows = ["     ".join(listed[start : start + 4]) for start in range(0, len(listed), 4)]
    return [f"{line} Moves, {hints.heading()}:", *rows]


class _Screen:
    """Shows pictures in a window, and reads clicks and keys."""

    def __init__(self, window: Window) -> None:
        self.window = window
        self._last_click = (-math.inf, (0, 0))  # when and where

    def show(self, canvas: PixelCanvas, lines: Sequence[str], seconds: float = math.inf, is_new: bool = False) -> Any:
        """Show a picture until a click, a key or the time is up. Returns the event, if any.

        If the position `is_new`, the clicks and keys that still wait were meant for an earlier one, and are dropped.
        """
        canvas.box((0, HEIGHT, WIDTH, FOOTER), INK, radius=0)
        for row, line in enumerate(lines[:4]):
            canvas.text(line, (24, HEIGHT + 14 + 19 * row), 15, WHITE, room=WIDTH - 48)
        for stale in pygame.event.get() if is_new else []:
            self._is_input(stale)
        self.window.show(canvas)
        deadline = time.monotonic() + seconds
        while True:
            event = pygame.event.wait(20)
            if event.type in _REDRAW:
                self.window.show(canvas)
            elif self._is_input(event):
                return event
            if time.monotonic() >= deadline:
                return None

    def _is_input(self, event: Any) -> bool:
        """A key or a click, but not the second half of a double click."""
        key = event.key if event.type == pygame.KEYDOWN else None
        if event.type in (pygame.QUIT, pygame.WINDOWCLOSE) or key in (pygame.K_ESCAPE, pygame.K_q):
            raise _Closed
        if event.type != pygame.MOUSEBUTTONDOWN or event.button != 1:
            return bool(key)
        (when, where), self._last_click = self._last_click, (time.monotonic(), event.pos)
        return time.monotonic() - when > DOUBLE_CLICK or math.dist(where, event.pos) > 4


def play(session: GameSession, pause: float) -> None:
    """Agents wait `pause` seconds before each step, unless hurried by a click or a key."""
    with _opened(session.game.title) as screen:
        message = ""
        while True:
            if session.awaits_person:
                _take_a_move(screen, session)
                message = ""
            elif not session.replay.is_over:
                screen.show(_paint(session.replay), [message], pause)
                message = session.let_agent_move()
            else:
                first, *rest = session.worst_moves() or [message]
                event = screen.show(_paint(session.replay), [f"The game is over; Esc closes it.  {first}", *rest])
                if getattr(event, "key", None) == pygame.K_u:
                    session.undo()


def _take_a_move(screen: _Screen, session: GameSession) -> None:
    """Wait until the person plays a move, or takes one back."""
    hints, selected, focus, is_new = session.hints(), 0, None, True
    lines = _with_hints("Click a ring or a button, or use the arrows and Enter. U undoes. Esc quits.", hints)
    while True:
        canvas = _paint(session.replay, -1, session.legal(), selected)
        actions, toggles = ({box: number for number, box in part.items()} for part in (canvas.actions, canvas.toggles))
        boxes = [*toggles, *actions]
        focused = None if focus is None else boxes[focus % len(boxes)]
        if focused:
            canvas.box((focused[0] - 8, focused[1] - 8, focused[2] + 16, focused[3] + 16), None, INK, 14, 4)
        if hints:
            hints.label_actions(canvas)
        event, is_new = screen.show(canvas, lines, is_new=is_new), False
        key, chosen = getattr(event, "key", None), None
        if key is None:
            point = screen.window.on_canvas(event.pos)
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
    with _opened(replay.game.title) as screen:
        while True:
            state, line = replay.states[index], f"Step {index} of {last}. Arrow keys, Home and End move; Esc quits."
            lines = _with_hints(line, hints_for(replay.game, state) if with_hints else None)
            if index < last and (action := replay.actions[index]) is not None:
                lines.insert(0, f"Next: {replay.game.describe_action(state[0], action)}")
            event = screen.show(_paint(replay, index), lines)
            step = moves.get(event.key, 0) if event.type == pygame.KEYDOWN else 1
            index = min(max(index + step, 0), last)
