"""Smooth shapes and text, in the viewer's colours. Lengths are pixels of a 1920 × 1080 film."""

from collections.abc import Sequence

import PIL.Image
import PIL.ImageDraw

from skytwin_viewer.model.palette import Rgb
from skytwin_viewer.video.overlays.text import FEATURES, Style, line_height

Colour = Rgb | tuple[int, int, int, int]
Sprite = PIL.Image.Image

BACK: Rgb = (14, 18, 24)
PANEL: Rgb = (26, 32, 42)
LINE: Rgb = (41, 49, 63)
TEXT: Rgb = (230, 234, 242)
QUIET: Rgb = (147, 158, 178)
ACCENT: Rgb = (106, 165, 255)
PASSED: Rgb = (61, 220, 151)
FAILED: Rgb = (255, 100, 112)
WARN: Rgb = (255, 196, 46)
GLASS = (*BACK, 232)

_SAMPLES = 3
_TICK = [[(-0.42, 0.02), (-0.12, 0.32), (0.44, -0.3)]]
_CROSS = [[(-0.33, -0.33), (0.33, 0.33)], [(-0.33, 0.33), (0.33, -0.33)]]
_DASH = [[(-0.36, 0.0), (0.36, 0.0)]]


class OverlayCanvas:
    """A surface to draw on. It is drawn large and reduced, as Pillow's shapes have hard edges."""

    def __init__(self, width: float, height: float, scale: float) -> None:
        size = (_SAMPLES * max(round(length * scale), 1) for length in (width, height))
        self._image = PIL.Image.new("RGBA", (next(size), next(size)))
        self._draw = PIL.ImageDraw.Draw(self._image)
        self._zoom = _SAMPLES * scale

    def box(
        self, x: float, y: float, width: float, height: float, colour: Colour, radius: float = 0
    ) -> None:
        left, top, right, bottom = (round(self._zoom * at) for at in (x, y, x + width, y + height))
        corners = left, top, max(right - 1, left), max(bottom - 1, top)
        self._draw.rounded_rectangle(corners, round(self._zoom * radius), colour)

    def disc(self, x: float, y: float, radius: float, colour: Colour) -> None:
        self._draw.circle((self._zoom * x, self._zoom * y), self._zoom * radius, colour)

    def polygon(self, corners: Sequence[tuple[float, float]], colour: Colour) -> None:
        self._draw.polygon([(self._zoom * x, self._zoom * y) for x, y in corners], colour)

    def line(self, points: Sequence[tuple[float, float]], width: float, colour: Colour) -> None:
        zoomed = [(self._zoom * x, self._zoom * y) for x, y in points]
        self._draw.line(zoomed, colour, round(self._zoom * width))
        for x, y in points:
            self.disc(x, y, width / 2 - 0.5 / self._zoom, colour)

    def sign(self, x: float, y: float, size: float, success: bool | None, colour: Colour) -> None:
        """Draw a tick, a cross, or a dash for no verdict."""
        for stroke in {True: _TICK, False: _CROSS, None: _DASH}[success]:
            self.line([(x + size * dx, y + size * dy) for dx, dy in stroke], size / 6, colour)

    def text(
        self, x: float, y: float, text: str, style: Style, colour: Colour, align: str = "l"
    ) -> float:
        """Draw text and return its width. Capitals are centred on `y`; `align` is l, m or r."""
        at = self._zoom * x, self._zoom * (y + 0.364 * style.size)
        font = style.font(text, self._zoom)
        self._draw.text(at, text, colour, font, anchor=f"{align}s", features=FEATURES)
        return style.width(text)

    def paragraph(
        self, x: float, top: float, lines: Sequence[str], style: Style, colour: Colour
    ) -> None:
        for number, line in enumerate(lines):
            self.text(x, top + (number + 0.5) * line_height(style), line, style, colour)

    def finished(self) -> Sprite:
        return self._image.reduce(_SAMPLES)


def paste(
    picture: PIL.Image.Image, sprite: Sprite, x_px: float, y_px: float, opacity: float = 1.0
) -> None:
    if opacity > 0:
        mask = sprite if opacity == 1 else sprite.getchannel("A").point(lambda a: a * opacity)
        picture.paste(sprite, (round(x_px), round(y_px)), mask)


def mixed(colour: Rgb, share: float, other: Rgb = BACK) -> Rgb:
    r, g, b = (round(share * a + (1 - share) * b) for a, b in zip(colour, other, strict=True))
    return r, g, b
