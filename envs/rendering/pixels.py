"""A canvas of pixels. Importing this module imports pygame, which is slow; it needs no screen."""

import functools
import itertools
import math
import os
from collections.abc import Sequence

import numpy as np

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

import pygame

from railgym.envs.rendering.canvas import HEIGHT, PAPER, WIDTH, Box, Canvas, Colour, Point
from railgym.utils.arrays import Array

_ZOOM = 2  # drawn this much larger and then shrunk, for smooth edges


@functools.cache
def _font(size: int) -> pygame.font.Font:
    return pygame.font.Font(None, round(size * _ZOOM * 1.4))


class PixelCanvas(Canvas):
    def __init__(self, height: int = HEIGHT) -> None:
        super().__init__(height)
        if not pygame.font.get_init():  # also after someone's pygame.quit(), which spoils old fonts
            pygame.font.init()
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

    def disc(self, centre: Point, radius: float, fill: Colour) -> None:
        pygame.draw.circle(self.surface, fill, (centre[0] * _ZOOM, centre[1] * _ZOOM), radius * _ZOOM)

    def line(self, points: Sequence[Point], width: float, fill: Colour) -> None:
        for start, end in itertools.pairwise(points):
            length = math.dist(start, end) or 1
            dx, dy = (end[1] - start[1]) / length * width / 2, (start[0] - end[0]) / length * width / 2
            sides = [(start, 1), (end, 1), (end, -1), (start, -1)]
            self.polygon([(x + side * dx, y + side * dy) for (x, y), side in sides], (0, 0), 1, fill)

    def write(self, text: str, at: Point, size: int, fill: Colour, anchor: str) -> None:
        image = _font(size).render(text, True, fill)
        self.surface.blit(image, image.get_rect(**{anchor: (at[0] * _ZOOM, (at[1] + size * 0.06) * _ZOOM)}))

    def text_width(self, text: str, size: int) -> float:
        return _font(size).size(text)[0] / _ZOOM

    def pixels(self) -> Array:
        picture = pygame.transform.smoothscale(self.surface, self.size)
        return np.frombuffer(pygame.image.tobytes(picture, "RGB"), np.uint8).reshape(*self.size[::-1], 3).copy()
