"""Every colour in the town, as it looks under white light."""

import numpy as np
from PIL import ImageColor

from skytwin_core.utils.arrays import Floats


def rgb(code: str) -> Floats:
    return np.asarray(np.divide(ImageColor.getrgb(code), 255))


def _family(codes: str) -> Floats:
    """Return (n, 3) colours that do the same job, to choose among."""
    return np.array([rgb(code) for code in codes.split()])


# Land and water
GRASS = rgb("#809d51")
LAWNS = _family("#7da350 #88a957 #739a4c #8fa95a")
TURF = rgb("#5f9848")
MEADOW = rgb("#98a95c")
REEDS = rgb("#68853f")
SAND = rgb("#d3c39b")
SOIL = rgb("#8d6f50")
WHEAT = rgb("#dcbd6a")
LAVENDER = rgb("#9a89bf")
LAVENDER_FURROW = rgb("#77738e")
CROPS = _family("#d6bb6e #93aa58 #7a9a4e #c6b873 #a5b262 #a58862 #6d904b #d9c457 #88a455")
VEGETABLES = _family("#6a9445 #a3ad5a #8fa352 #578452 #7a9a4e")
SHALLOWS = rgb("#77aca6")
DEEPS = rgb("#3a7890")
POOL = rgb("#5cc3dc")

# Plants
BARK = rgb("#66523f")
HEDGE = rgb("#476d35")
BROADLEAVES = _family("#547f38 #62893b #48743a #76933f #5a8340 #6a8d45 #8a9a40")
NEEDLES = _family("#3a6842 #44734a #37603f")
AUTUMN = _family("#bf9a3e #b57c3a #96573f")
BLOSSOM = rgb("#dcb0b6")
FLOWERS = _family("#d9566a #ecc94b #b57fd0 #f0ece0")

# Streets
ASPHALT = rgb("#64666c")
PAVEMENT = rgb("#c2bcb0")
COBBLES = rgb("#d2c0a3")
CONCRETE = rgb("#b3b1aa")
CLAY = rgb("#b66c52")
CARS = _family("#e9e9e6 #b9bdc2 #3a3e45 #e9e9e6 #456283 #86413f #7d858c #5d7568 #cfc4ab")

# Buildings
RENDERS = _family("#f1e6cf #ecd3a2 #e9bfa0 #f3eee4 #d9dfd3 #e3b57c #c9d6dc #dfa58c #f0dfb4")
BRICK = rgb("#b3694d")
STONE = rgb("#dccdaf")
TILES = _family("#b45f40 #a3543d #c0744c #8f5141 #b96a48 #69707c #ad5a3e #7d6c66")
SLATE = rgb("#626b7a")
COPPER = rgb("#6aaa98")
FLAT_ROOFS = _family("#a3a29d #8e9195 #b4aea2")
STEEL = rgb("#bcc3c8")
TIMBER = rgb("#a57c52")
GLASS = rgb("#34495e")
SKY_IN_GLASS = rgb("#86aec9")
SOLAR = rgb("#2b3f69")
JOINERY = _family("#3f6b5a #41618a #8c3d36 #6b4c36 #5d8794")
CONTAINERS = _family("#9a5140 #41618a #b9bdc2 #b98a45")

# Paint
WHITE = rgb("#f4f2ec")
BLACK = rgb("#26272b")
RED = rgb("#d42f26")
BARN_RED = rgb("#a83f33")
ORANGE = rgb("#f47d1c")
YELLOW = rgb("#f8cd1e")
GREEN = rgb("#1f9d55")
TEAL = rgb("#2f9ba3")
BLUE = rgb("#1f5fd6")
PURPLE = rgb("#8a3fc0")
PINK = rgb("#f67fb6")
