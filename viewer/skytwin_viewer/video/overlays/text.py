"""The typeface, and fitting text of any length into a given space."""

import os
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import fontpkg
from PIL import ImageFont, features

from skytwin_core.utils.errors import SkyTwinError

FONT_VARIABLE = "SKYTWIN_FILM_FONT"
FEATURES = ["-calt"] if features.check("raqm") else None
"""Inter would otherwise turn `->` into an arrow."""
_MOST_CHARACTERS = 800
_BEFORE_UNIT = re.compile(r"(?<=\d) (?=(?:m|s|%)(?!\w))|(?<=step) (?=\d)")
_MEASURED_AT = 4
"""Widths are measured on larger letters, which rounding to pixels distorts less."""


@dataclass(frozen=True)
class Style:
    size: float
    weight: int = 400

    def font(self, text: str, scale: float) -> ImageFont.FreeTypeFont:
        own = os.environ.get(FONT_VARIABLE)
        if own and any(not _has(None, letter) for letter in text):
            return _font(own, self.size * scale, self.weight)
        return _font(None, self.size * scale, self.weight)

    def width(self, text: str) -> float:
        return self.font(text, _MEASURED_AT).getlength(text, features=FEATURES) / _MEASURED_AT


def tidied(text: str) -> str:
    """Return text as one line, without control characters, cut to what could ever be shown."""
    composed = unicodedata.normalize("NFC", text[: 20 * _MOST_CHARACTERS])
    words = "".join(c if c.isprintable() else " " for c in composed).split()
    return _BEFORE_UNIT.sub("\N{NO-BREAK SPACE}", " ".join(words)[:_MOST_CHARACTERS])


def missing_letters(text: str) -> str:
    """Return the letters that no font has, which will be drawn as boxes."""
    fonts = {None, os.environ.get(FONT_VARIABLE) or None}
    letters = dict.fromkeys(tidied(text))
    return "".join(c for c in letters if not any(_has(font, c) for font in fonts))


def shortened(text: str, style: Style, width: float) -> str:
    return "".join(wrapped(text, style, width, 1))


def wrapped(text: str, style: Style, width: float, most_lines: int) -> list[str]:
    """Return text as lines. If it needs more than `most_lines`, the last ends in an ellipsis."""
    text = tidied(text)
    if style.width(text) <= width:
        return [text] if text else []
    lines = list(_lines(text, style, width))
    if len(lines) <= most_lines:
        return lines
    rest = " ".join(lines[most_lines - 1 :])
    last = rest[: _fitting(rest, style, width - style.width("…"))]
    return [*lines[: most_lines - 1], f"{last.rstrip()}…"]


def fitted(text: str, style: Style, width: float, height: float) -> tuple[list[str], Style]:
    """Return lines for a box, in letters that shrink by up to a third before any are left out."""
    for share in 1, 0.88, 0.77, 0.67:
        smaller = replace(style, size=share * style.size)
        most_lines = max(int(height / line_height(smaller) + 1e-6), 1)
        if len(list(_lines(tidied(text), smaller, width))) <= most_lines:
            break
    return wrapped(text, smaller, width, most_lines), smaller


def fitted_line(text: str, style: Style, width: float) -> tuple[str, Style]:
    lines, smaller = fitted(text, style, width, line_height(style))
    return "".join(lines), smaller


def line_height(style: Style) -> float:
    return 1.3 * style.size


def _lines(text: str, style: Style, width: float) -> Iterator[str]:
    """Yield lines, broken at spaces, or anywhere in a word that is longer than a line."""
    while text:
        count = _fitting(text, style, width)
        if count < len(text) and " " in text[: count + 1]:
            count = text.rindex(" ", 0, count + 1)
        yield text[:count]
        text = text[count:].lstrip()


def _fitting(text: str, style: Style, width: float) -> int:
    """Return how many characters fit; at least one."""
    counts = range(1, min(len(text), int(6 * width / style.size)) + 1)
    return max(bisect_right(counts, width, key=lambda count: style.width(text[:count])), 1)


@lru_cache(maxsize=128)
def _font(path: str | None, size_px: float, weight: int) -> ImageFont.FreeTypeFont:
    """Return the font in a file or, with no file, Inter: the viewer's typeface."""
    if path is None:
        font = ImageFont.truetype(fontpkg.path("Inter"), size_px)
        font.set_variation_by_axes([14, weight])  # The optical size, and the weight.
        return font
    try:
        return ImageFont.FreeTypeFont(path, size_px)
    except OSError as error:
        raise SkyTwinError(
            f"{path}: this is not a font that can be read. "
            f"Set {FONT_VARIABLE} to a .ttf, .otf or .ttc file, or unset it."
        ) from error


@cache
def _has(path: str | None, letter: str) -> bool:
    """Return whether a font has a letter. It draws the same box for every one that it lacks."""
    font = _font(path, 24, 400)
    return (
        letter.isascii()
        or letter.isspace()
        or bytes(font.getmask(letter)) != bytes(font.getmask("\uffff"))
    )
