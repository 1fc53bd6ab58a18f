"""The shapes that a game draws with, and the canvas that writes them as SVG."""

import functools
import html
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len

WIDTH, HEIGHT = 1100, 700

Colour = tuple[int, int, int]
Point = tuple[float, float]
Box = tuple[float, float, float, float]  # left, top, width, height

PAPER, WHITE, INK, MUTED, FAINT = (247, 243, 234), (255, 255, 255), (36, 41, 51), (106, 112, 122), (214, 208, 196)
ACCENT, ALARM = (0, 133, 133), (190, 30, 45)
COLOURS: list[Colour] = [(214, 64, 56), (48, 110, 204), (44, 150, 84), (238, 180, 20), (142, 82, 190)]


def regular(corners: int, turn: float = 0.0, size: float = 1.0) -> list[Point]:
    angles = [2 * math.pi * (corner + turn) / corners for corner in range(corners)]
    return [(size * math.sin(angle), -size * math.cos(angle)) for angle in angles]


# Each colour has a shape, so that nothing depends on telling colours apart.
SHAPES = [
    regular(32, size=0.92),
    regular(4, 0.5, 1.15),
    [(x, y + 0.22) for x, y in regular(3, size=1.2)],
    regular(4, size=1.12),
    [point for pair in zip(regular(5, size=1.2), regular(5, 0.5, 0.55)) for point in pair],
]


def tint(colour: Colour, strength: float) -> Colour:
    red, green, blue = (round(255 + (part - 255) * strength) for part in colour)
    return red, green, blue


def grow(box: Box, margin: float) -> Box:
    return box[0] - margin, box[1] - margin, box[2] + 2 * margin, box[3] + 2 * margin


class Scene(NamedTuple):
    """What a picture shows besides the state."""

    names: Sequence[str]
    legal: Sequence[int] = ()  # the actions that can be clicked
    selected: int = 0  # the dice that a person has picked to keep, as bits


class Canvas(ABC):
    """A back end draws boxes, polygons and text. All else is made of those, so each game is drawn only once."""

    takes_clicks = True  # else the legal actions are only shown

    def __init__(self, height: int = HEIGHT) -> None:
        self.size = (WIDTH, height)
        self.actions: dict[int, Box] = {}  # where to click for each action
        self.default_action: int | None = None  # what the space bar plays
        self.toggles: dict[int, Box] = {}  # where to click for each bit of `Scene.selected`

    @abstractmethod
    def box(
        self, box: Box, fill: Colour | None, edge: Colour | None = None, radius: float = 8, width: float = 1.5
    ) -> None:
        """The edge lies inside the box."""

    @abstractmethod
    def polygon(self, outline: Sequence[Point], centre: Point, size: float, fill: Colour) -> None: ...

    @abstractmethod
    def write(self, text: str, at: Point, size: int, fill: Colour, anchor: str) -> None:
        """`anchor` is the point of the text that lies `at`: "midleft", "center" or "midright"."""

    @abstractmethod
    def text_width(self, text: str, size: int) -> float: ...

    def text(
        self, text: str, at: Point, size: int, fill: Colour = INK, anchor: str = "midleft", room: float = WIDTH
    ) -> None:
        """A text that is wider than `room` is made smaller, by up to half, and then cut."""
        text = "".join(char if char.isprintable() and ord(char) < 0x10000 else "?" for char in text[:200])
        smallest = size // 2
        while size > smallest and self.text_width(text, size) > room:
            size -= 1
        while len(text) > 1 and self.text_width(text, size) > room:
            text = f"{text[:-2]}…"
        self.write(text, at, size, fill, anchor)

    def disc(self, centre: Point, radius: float, fill: Colour) -> None:
        self.box(grow((*centre, 0, 0), radius), fill, radius=radius)

    def symbol(self, colour: int, centre: Point, size: float, fill: Colour | None = None) -> None:
        self.polygon(SHAPES[colour], centre, size, fill or COLOURS[colour])

    def offer(self, action: int, box: Box, radius: float = 10) -> None:
        """Ring something as clickable."""
        self.actions[action] = box
        self.box(grow(box, 4), None, ACCENT, radius, 3)

    def button(self, action: int, box: Box, label: str, is_default: bool = False) -> None:
        if is_default:
            self.default_action = action
        self.actions[action] = box
        self.box(box, ACCENT)
        self.text(label, (box[0] + box[2] / 2, box[1] + box[3] / 2), 17, WHITE, "center")

    def locomotive(self, left: float, ground: float, size: float, fill: Colour, facing: int = 1) -> None:
        """`size` is its length. It faces right, or with -1 left."""

        def part(x: float, y: float, width: float, height: float, colour: Colour, radius: float) -> None:
            x = x if facing > 0 else 1 - x - width
            self.box((left + x * size, ground - y * size, width * size, height * size), colour, radius=radius * size)

        part(0.68, 0.70, 0.14, 0.25, INK, 0.02)
        part(0.30, 0.50, 0.66, 0.34, fill, 0.12)
        part(0.02, 0.68, 0.36, 0.52, fill, 0.03)
        part(-0.02, 0.73, 0.44, 0.08, INK, 0.03)
        part(0.10, 0.59, 0.20, 0.17, WHITE, 0.03)
        for x, radius in ((0.2, 0.15), (0.55, 0.11), (0.8, 0.11)):
            centre = (left + (x if facing > 0 else 1 - x) * size, ground - radius * size)
            self.disc(centre, radius * size, INK)
            self.disc(centre, radius * size * 0.4, WHITE)

    def header(self, title: str, status: str, event: str) -> None:
        self.box((0, 0, WIDTH, 56), INK, radius=0)
        self.text(title, (24, 28), 24, WHITE, room=620)
        self.text(status, (WIDTH - 24, 28), 22, tint(ACCENT, 0.4), "midright", room=430)
        self.text(event, (24, 82), 20, ALARM if event.endswith(("no tile", "empty")) else MUTED, room=WIDTH - 48)


_ANCHORS = {"midleft": "start", "center": "middle", "midright": "end"}
_FONT_SCALE = 0.94  # so that a text is about as wide as on the canvas of pixels
_LETTER_WIDTH = 0.5  # on average, in sizes; only the browser knows its fonts


@functools.cache
def hex_colour(colour: Colour | None) -> str:
    return "none" if colour is None else "#{:02x}{:02x}{:02x}".format(*colour)


def _short(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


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
            box = grow(box, -min(width, *box[2:]) / 2)
            stroke = f' stroke="{hex_colour(edge)}" stroke-width="{_short(width)}"'
        corner = _short(min(radius, box[2] / 2, box[3] / 2))
        self.elements.append(f'<rect {place(box)} rx="{corner}" fill="{hex_colour(fill)}"{stroke}/>')

    def polygon(self, outline: Sequence[Point], centre: Point, size: float, fill: Colour) -> None:
        move = f"translate({_short(centre[0])},{_short(centre[1])})"
        points = " ".join(f"{_short(x * size)},{_short(y * size)}" for x, y in outline)
        self.elements.append(f'<polygon points="{points}" fill="{hex_colour(fill)}" transform="{move}"/>')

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
