"""Playing, and stepping through a replay, in a window."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from railgym.agents.advice import Advice
from railgym.arena.replay.record import Replay
from railgym.envs.rendering.canvas import HEIGHT, INK, WHITE, WIDTH, Box, Point
from railgym.envs.rendering.pixels import PixelCanvas, pygame
from railgym.envs.rendering.window import Window
from railgym.ui.hints import best_first, heading, hints_for, label_actions
from railgym.ui.session import GameSession

FOOTER = 84
_REDRAW = (pygame.WINDOWEXPOSED, pygame.WINDOWSIZECHANGED)


class _Closed(Exception):
    pass


def is_available() -> bool:
    if os.environ.get("SDL_VIDEODRIVER") in ("dummy", "offscreen"):
        return False
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


@contextlib.contextmanager
def _opened(title: str) -> Iterator[Window]:
    window = Window(title, (WIDTH, HEIGHT + FOOTER))
    with contextlib.closing(window), contextlib.suppress(_Closed):
        if not window.is_real:
            raise ValueError("there is no screen to open a window on; pass --terminal")
        yield window


def _paint(replay: Replay, index: int = -1, legal: Sequence[int] = (), selected: int = 0) -> PixelCanvas:
    return replay.draw(PixelCanvas(HEIGHT + FOOTER), index, legal, selected)


def _with_hints(line: str, replay: Replay, index: int, hints: Advice | None) -> list[str]:
    if hints is None:
        return [line]
    listed = best_first(replay.game, replay.states[index], hints)
    rows = ["     ".join(listed[start : start + 4]) for start in range(0, len(listed), 4)]
    return [f"{line} Moves, {heading(hints)}:", *rows]


def _show(window: Window, canvas: PixelCanvas, lines: Sequence[str], seconds: float = float("inf")) -> Any:
    """Show a picture until a click, a key or the time is up. Returns the event, if any."""
    canvas.box((0, HEIGHT, WIDTH, FOOTER), INK, radius=0)
    for row, line in enumerate(lines[:4]):
        canvas.text(line, (24, HEIGHT + 14 + 19 * row), 15, WHITE, room=WIDTH - 48)
    window.show(canvas)
    deadline = time.monotonic() + seconds
    while True:
        event = pygame.event.wait(20)
        key = event.key if event.type == pygame.KEYDOWN else None
        if event.type in (pygame.QUIT, pygame.WINDOWCLOSE) or key in (pygame.K_ESCAPE, pygame.K_q):
            raise _Closed
        if event.type in _REDRAW:
            window.show(canvas)
        elif key or (event.type == pygame.MOUSEBUTTONDOWN and event.button == 1):
            return event
        if time.monotonic() >= deadline:
            return None


def _hit(boxes: Mapping[int, Box], point: Point) -> int | None:
    return next((key for key, box in boxes.items() if pygame.FRect(box).collidepoint(point)), None)


def play(session: GameSession, pause: float) -> None:
    """Agents wait `pause` seconds before each step, unless hurried by a click or a key."""
    with _opened(session.game.title) as window:
        message = ""
        while not session.replay.is_over:
            if session.awaits_person:
                session.play(_ask(window, session))
                message = ""
            else:
                _show(window, _paint(session.replay), [message], pause)
                message = session.let_agent_move()
        canvas = _paint(session.replay)
        first, *rest = session.worst_moves() or [message]
        while True:
            _show(window, canvas, [f"The game is over; Esc closes the window.  {first}", *rest])


def _ask(window: Window, session: GameSession) -> int:
    selected, legal, hints = 0, session.legal(), session.hints()
    lines = _with_hints(
        "Click something that is ringed, or a button. Space rolls. Esc quits.", session.replay, -1, hints
    )
    while True:
        canvas = _paint(session.replay, -1, legal, selected)
        if hints:
            label_actions(canvas, hints)
        event = _show(window, canvas, lines)
        if event.type == pygame.KEYDOWN:
            if event.key in (pygame.K_SPACE, pygame.K_RETURN) and canvas.default_action is not None:
                return canvas.default_action
        elif (clicked := _hit(canvas.actions, window.on_canvas(event.pos))) is not None:
            return clicked
        elif (die := _hit(canvas.toggles, window.on_canvas(event.pos))) is not None:
            selected ^= 1 << die  # one bit for each die


def browse(replay: Replay, with_hints: bool) -> None:
    index, last = 0, len(replay.actions)
    moves = {pygame.K_RIGHT: 1, pygame.K_SPACE: 1, pygame.K_LEFT: -1, pygame.K_HOME: -last, pygame.K_END: last}
    with _opened(replay.game.title) as window:
        while True:
            state, line = replay.states[index], f"Step {index} of {last}. Arrow keys, Home and End move; Esc quits."
            hints = hints_for(replay.game, state) if with_hints else None
            lines = _with_hints(line, replay, index, hints)
            if index < last and (action := replay.actions[index]) is not None:
                lines.insert(0, f"Next: {replay.game.describe_action(state[0], action)}")
            event = _show(window, _paint(replay, index), lines)
            step = moves.get(event.key, 0) if event.type == pygame.KEYDOWN else 1
            index = min(max(index + step, 0), last)
