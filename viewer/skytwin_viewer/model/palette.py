"""Colours that the panels and the 3D view share. None of them is ever the only signal."""

import numpy as np

from skytwin_core.utils.arrays import Floats, Image
from skytwin_scene.sky import Sky

Rgb = tuple[int, int, int]

DARK_SKY = Sky(zenith_rgb=(0.07, 0.09, 0.13), horizon_rgb=(0.15, 0.18, 0.24))
"""The sky of a scene that has none."""
ON_ROUTE: Rgb = (255, 255, 255)
STRAYING: Rgb = (255, 196, 46)
OFF_ROUTE: Rgb = (255, 59, 72)
CONTACT: Rgb = (255, 100, 112)
"""Paler than `OFF_ROUTE`, since a label in full red cannot be read."""
PLACE: Rgb = (255, 128, 234)
GOAL: Rgb = (61, 220, 151)
TIE: Rgb = (150, 255, 205)
"""Paler than `GOAL`, so that a thin line shows over grass."""
PLAN: Rgb = (255, 232, 115)
MESH: Rgb = (0, 229, 255)
UNSEEN_MESH: Rgb = (255, 70, 220)
UNMESHED: Rgb = (255, 150, 0)
UNSCORED: Rgb = (176, 186, 204)
BREAK: Rgb = (214, 160, 255)
FENCE: Rgb = (255, 120, 96)
TRACKS: dict[str, Rgb] = {
    "estimated": (0, 230, 90),
    "commanded": (255, 125, 0),
    "sent": (255, 130, 220),
    "original": (90, 200, 255),
}
_STAGES: tuple[Rgb, ...] = (
    (148, 163, 255),
    (56, 189, 248),
    (45, 212, 191),
    (79, 124, 255),
    (232, 121, 249),
    (177, 132, 255),
)
_GHOSTS: tuple[Rgb, ...] = ((163, 230, 53), (255, 154, 204), (160, 235, 255), (196, 160, 255))
_ANSWERS: tuple[Rgb, ...] = (
    PLAN,
    UNSCORED,
    (0, 229, 255),
    (255, 110, 200),
    (130, 240, 90),
    (255, 140, 50),
    (185, 150, 255),
)


def answer_colour(number: int) -> Rgb:
    """Return the colour of a probed answer. The original has that of the planned actions."""
    return _ANSWERS[number % len(_ANSWERS)]


def stage_colour(id: int) -> Rgb:
    return _STAGES[id % len(_STAGES)]


def ghost_colour(number: int) -> Rgb:
    return _GHOSTS[number % len(_GHOSTS)]


def error_colours(errors_m: Floats, tolerance_m: float) -> Image:
    """Return colours: white on the route, amber at the tolerance and red at twice that."""
    stops_m = tolerance_m * np.array([0.4, 1, 2])
    channels = np.transpose([ON_ROUTE, STRAYING, OFF_ROUTE])
    return np.stack([np.interp(errors_m, stops_m, c) for c in channels], axis=-1).astype(np.uint8)


def css(colour: Rgb) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
