"""Patterns for surfaces, drawn like pixel art: one pixel becomes one splat."""

from collections.abc import Callable, Mapping

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_scene.procedural import palette

Pattern = Callable[[int, int], Floats]
"""A function from rows and columns to a (rows, columns, 3) picture, lowest row first."""
Paint = Floats | Pattern
"""A plain colour or a pattern."""
BARE: Paint = np.empty(0)
"""The paint of a hidden face, which needs no splats."""


def picture(paint: Paint, rows: int, columns: int) -> Floats:
    return paint(rows, columns) if callable(paint) else np.full((rows, columns, 3), paint)


def drawing(art: str, inks: Mapping[str, Floats]) -> Pattern:
    """Return a pattern that is drawn in the letters of `inks`, stretched to fit the surface."""
    pixels = np.array([[inks[letter] for letter in line] for line in reversed(art.split())])

    def draw(rows: int, columns: int) -> Floats:
        row = ((np.arange(rows) + 0.5) * pixels.shape[0] / rows).astype(int)
        column = ((np.arange(columns) + 0.5) * pixels.shape[1] / columns).astype(int)
        return np.asarray(pixels[row[:, None], column])

    return draw


def tiles(rng: np.random.Generator, colour: Floats, solar: bool = False) -> Pattern:
    """Return a pattern of weathered roof tiles, with a roof light or solar panels."""

    def draw(rows: int, columns: int) -> Floats:
        image = colour * rng.normal(1, 0.05, (rows, columns, 1))
        image[::2] *= 0.9
        image[0] *= 0.8
        image[-1] = mix(colour, palette.STONE, 0.35)
        if solar:
            panels = image[rows // 4 : -rows // 4, columns // 4 : -columns // 4]
            panels[:] = solar_cells(*panels.shape[:2])
        elif rows > 10 and rng.random() < 0.5:
            left = rng.integers(columns // 3, columns // 2 + 1)
            image[3:7, left : left + 4] = palette.STEEL
            image[4:6, left + 1 : left + 3] = palette.GLASS
        return image

    return draw


def solar_cells(rows: int, columns: int) -> Floats:
    image = picture(palette.SOLAR, rows, columns)
    image[:, ::4] = image[::6] = mix(palette.SOLAR, palette.STEEL, 0.3)
    return image


def stripes(first: Floats, second: Floats, width: int = 1) -> Pattern:
    """Return upright stripes, each `width` splats wide."""

    def draw(rows: int, columns: int) -> Floats:
        image = picture(first, rows, columns)
        image[:, np.arange(columns) // width % 2 == 1] = second
        return image

    return draw


def ribbed(colour: Floats) -> Pattern:
    """Return a pattern of corrugated metal or boards."""
    return stripes(colour, 0.88 * colour, width=2)


def bands(*colours: Floats) -> Pattern:
    """Return level bands of equal height, from the bottom up."""
    return lambda rows, columns: np.repeat(
        np.array(colours)[np.arange(rows) * len(colours) // rows, None], columns, axis=1
    )


def masonry(rng: np.random.Generator, colour: Floats) -> Pattern:
    return lambda rows, columns: colour * rng.normal(1, 0.03, (rows, columns, 1))


def clock_face(rows: int, columns: int) -> Floats:
    """Draw a clock that shows five o'clock, to agree with the sun."""
    up, right = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    radius = np.hypot(up, right)
    image = picture(palette.STONE, rows, columns)
    image[radius < 0.85] = palette.BLACK
    image[radius < 0.72] = palette.WHITE
    for angle_rad, length in ((0.0, 0.62), (np.radians(150), 0.45)):
        along = up * np.cos(angle_rad) + right * np.sin(angle_rad)
        beside = right * np.cos(angle_rad) - up * np.sin(angle_rad)
        image[(abs(beside) < 0.07) & (along > -0.05) & (along < length)] = palette.BLACK
    return image


def mix(first: Floats, second: Floats, share: float | Floats) -> Floats:
    """Return the colour that is `share` of the way from the first to the second."""
    return np.asarray(first + (second - first) * share)
