"""The canvas of pixels, and the window that shows it. Importing this module imports pygame."""

import functools
import os
import time
from collections.abc import Sequence

import numpy as np
import pygame

from railgym.envs.core.game import Array
from railgym.envs.rendering.canvas import HEIGHT, PAPER, WIDTH, Box, Canvas, Colour, Point

_ZOOM = 2  # drawn this much larger and then shrunk, for smooth edges


@functools.cache
def _font(size: int) -> pygame.font.Font:
    return pygame.font.Font(None, round(size * _ZOOM * 1.4))


class PixelCanvas(Canvas):
    def __init__(self, height: int = HEIGHT) -> None:
        super().__init__(height)
        pygame.font.init()  # also after someone's pygame.quit(), which spoils old fonts
        _font.cache_clear()
        self.surface = pygame.Surface((WIDTH * _ZOOM, height * _ZOOM), depth=32)
        self.surface.fill(PAPER)

    def box(
        self, box: Box, fill: Colour | None, edge: Colour | None = None, radius: float = 8, width: float = 1.5
    ) -> None:
        rect = pygame.Rect([round(value * _ZOOM) for value in box])
        if fill:
            pygame.draw.rect(self.surface, fill, rect, border_radius=round(radius * _ZOOM))
        if edge:
            pygame.draw.rect(self.surface, edge, rect, round(width * _ZOOM), round(radius * _ZOOM))

    def polygon(self, outline: Sequence[Point], centre: Point, size: float, fill: Colour) -> None:
        points = [((centre[0] + x * size) * _ZOOM, (centre[1] + y * size) * _ZOOM) for x, y in outline]
        pygame.draw.polygon(self.surface, fill, points)

    def write(self, text: str, at: Point, size: int, fill: Colour, anchor: str) -> None:
        image = _font(size).render(text, True, fill)
        self.surface.blit(image, image.get_rect(**{anchor: (at[0] * _ZOOM, (at[1] + size * 0.06) * _ZOOM)}))

    def text_width(self, text: str, size: int) -> float:
        return _font(size).size(text)[0] / _ZOOM

    def pixels(self) -> Array:
        picture = pygame.transform.smoothscale(self.surface, self.size)
        return np.frombuffer(pygame.image.tobytes(picture, "RGB"), np.uint8).reshape(*self.size[::-1], 3).copy()


class Window:
    def __init__(self, title: str, size: tuple[int, int]) -> None:
        if not hasattr(pygame, "IS_CE"):
            advice = "run `pip uninstall -y pygame pygame-ce`, and then `pip install pygame-ce`"
            raise ValueError(f"pygame was installed over pygame-ce, which a window needs; {advice}")
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # Ctrl-C and SIGTERM stay the program's
        os.environ.setdefault("SDL_MOUSE_FOCUS_CLICKTHROUGH", "1")
        try:
            pygame.display.init()
        except pygame.error:
            os.environ["SDL_VIDEODRIVER"] = "dummy"
            pygame.display.init()
        self.is_real = pygame.display.get_driver() not in ("dummy", "offscreen")
        desktop = pygame.display.get_desktop_sizes()[0]
        scale = min(1, 0.95 * desktop[0] / size[0], 0.88 * desktop[1] / size[1])
        self._window = pygame.Window(title, (round(size[0] * scale), round(size[1] * scale)), resizable=True)
        self._size, self._area = size, pygame.Rect((0, 0), size)

    def show(self, canvas: PixelCanvas) -> None:
        surface = self._window.get_surface()
        self._area = pygame.Rect((0, 0), canvas.size).fit(surface.get_rect())
        surface.fill(PAPER)
        surface.blit(pygame.transform.smoothscale(canvas.surface, self._area.size), self._area)
        self._window.flip()

    def on_canvas(self, point: Point) -> Point:
        scale = self._size[0] / max(self._area.width, 1)
        return (point[0] - self._area.left) * scale, (point[1] - self._area.top) * scale

    def closed_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if pygame.event.wait(20).type in (pygame.QUIT, pygame.WINDOWCLOSE):
                return True
        return False

    def close(self) -> None:
        if pygame.display.get_init():
            self._window.destroy()
