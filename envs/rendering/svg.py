"""A canvas of SVG elements, for pages and notebooks."""

import functools
import html
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from railgym.envs.rendering.canvas import HEIGHT, PAPER, WIDTH, Box, Canvas, Colour, Point

_ANCHORS = {"midleft": "start", "center": "middle", "midright": "end"}
_FONT_SCALE = 0.94  # so that a text is about as wide as on the canvas of pixels
_LETTER_WIDTH = 0.5  # on average, in sizes; only the browser knows its fonts


@functools.cache
def hex_colour(colour: Colour | None) -> str:
    return "none" if colour is None else "#{:02x}{:02x}{:02x}".format(*colour)


def _short(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def _points(points: Iterable[Point]) -> str:
    return " ".join(f"{_short(x)},{_short(y)}" for x, y in points)


def place(box: Box) -> str:
    """The attributes of a `rect`."""
    return 'x="{}" y="{}" width="{}" height="{}"'.format(*map(_short, box))


class SvgCanvas(Canvas):
    def __init__(self, height: int = HEIGHT) -> None:
        super().__init__(height)
        self.elements: list[str] = []
        self.box((0, 0, WIDTH, height), PAPER, radius=0)

    def box(
        self, box: Box, fill: Colour | None, edge: Colour | None = None, radius: float = 8, width: float = 1.5
    ) -> None:
        stroke = ""
        if edge:  # SVG draws half of a stroke outside its shape
            box = (box[0] + width / 2, box[1] + width / 2, max(box[2] - width, 0), max(box[3] - width, 0))
            stroke = f' stroke="{hex_colour(edge)}" stroke-width="{_short(width)}"'
        corner = _short(min(radius, box[2] / 2, box[3] / 2))
        self.elements.append(f'<rect {place(box)} rx="{corner}" fill="{hex_colour(fill)}"{stroke}/>')

    def polygon(self, outline: Sequence[Point], centre: Point, size: float, fill: Colour) -> None:
        move = f"translate({_points([centre])})"
        points = _points((x * size, y * size) for x, y in outline)
        self.elements.append(f'<polygon points="{points}" fill="{hex_colour(fill)}" transform="{move}"/>')

    def disc(self, centre: Point, radius: float, fill: Colour) -> None:
        where = f'cx="{_short(centre[0])}" cy="{_short(centre[1])}" r="{_short(radius)}"'
        self.elements.append(f'<circle {where} fill="{hex_colour(fill)}"/>')

    def line(self, points: Sequence[Point], width: float, fill: Colour) -> None:
        stroke = f'stroke="{hex_colour(fill)}" stroke-width="{_short(width)}"'
        self.elements.append(f'<polyline points="{_points(points)}" fill="none" {stroke}/>')

    def write(self, text: str, at: Point, size: int, fill: Colour, anchor: str) -> None:
        where = f'x="{_short(at[0])}" y="{_short(at[1] + 0.34 * size)}" text-anchor="{_ANCHORS[anchor]}"'
        style = f'font-size="{_short(size * _FONT_SCALE)}" fill="{hex_colour(fill)}"'
        self.elements.append(f"<text {where} {style}>{html.escape(text)}</text>")

    def text_width(self, text: str, size: int) -> float:
        return cell_len(text) * size * _LETTER_WIDTH

    def svg(self) -> str:
        """It takes the width of its container."""
        font = 'font-family="Helvetica, Arial, sans-serif" font-weight="bold"'
        frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {self.size[0]} {self.size[1]}"'
        return f"<svg {frame} {font}>{''.join(self.elements)}</svg>"


def pack(canvases: Iterable[SvgCanvas]) -> tuple[list[str], list[list[int]]]:
    """Pictures of one game share most elements. This gives each element once, and each picture as their numbers."""
    numbers: dict[str, int] = {}
    pictures = [[numbers.setdefault(element, len(numbers)) for element in canvas.elements] for canvas in canvases]
    return list(numbers), pictures
