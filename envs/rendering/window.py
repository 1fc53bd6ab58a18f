"""A resizable window that shows canvases. Where there is no screen, it draws to none."""

import os
import time

from railgym.envs.rendering.canvas import PAPER, Point
from railgym.envs.rendering.pixels import PixelCanvas, pygame

_WRONG_PYGAME = (
    "a window needs pygame-ce, but pygame was installed over it; "
    "run `pip uninstall -y pygame pygame-ce` and then `pip install pygame-ce`"
)


class Window:
    def __init__(self, title: str, size: tuple[int, int]) -> None:
        if not hasattr(pygame, "IS_CE"):
            raise ValueError(_WRONG_PYGAME)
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
