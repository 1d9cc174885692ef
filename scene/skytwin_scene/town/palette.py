"""Every colour in the town, as it looks under white light."""

import numpy as np
from PIL import ImageColor

from skytwin_scene.arrays import Floats


def rgb(code: str) -> Floats:
    return np.array(ImageColor.getrgb(code)) / 255


def _family(codes: str) -> Floats:
    """(n, 3) colours that do the same job, to choose among."""
    return np.array([rgb(code) for code in codes.split()])


# Land and water
GRASS = rgb("#7f9c52")
LAWNS = _family("#7da350 #88a957 #739a4c #8fa95a")
TURF = rgb("#5f9848")
MEADOW = rgb("#98a95c")
REEDS = rgb("#68853f")
SAND = rgb("#d3c39b")
SOIL = rgb("#8d6f50")
WHEAT = rgb("#dcbd6a")
LAVENDER = rgb("#9180bd")
CROPS = _family("#d6bb6e #93aa58 #7a9a4e #c6b873 #a5b262 #a58862 #6d904b #d9c457 #88a455")
SHALLOWS = rgb("#77aca6")
DEEPS = rgb("#3c7d98")
POOL = rgb("#5cc3dc")

# Plants
BARK = rgb("#66523f")
HEDGE = rgb("#527a3a")
BROADLEAVES = _family("#5f8f3a #6f9c3f #52833b #84a642 #679440 #79a04a #9aab43")
NEEDLES = _family("#3a6842 #44734a #37603f")
AUTUMN = _family("#d3a03c #c87a37 #a8543a")
BLOSSOM = rgb("#ecb9c4")
FLOWERS = _family("#d9566a #ecc94b #b57fd0 #f0ece0")

# Streets
ASPHALT = rgb("#64666c")
PAVEMENT = rgb("#c2bcb0")
COBBLES = rgb("#d2c0a3")
CONCRETE = rgb("#b3b1aa")
CLAY = rgb("#bf694c")
CARS = _family("#e9e9e6 #b9bdc2 #3a3e45 #e9e9e6 #456283 #86413f #7d858c #5d7568 #cfc4ab")

# Buildings
RENDERS = _family("#f1e6cf #ecd3a2 #e9bfa0 #f3eee4 #d9dfd3 #e3b57c #c9d6dc #dfa58c #f0dfb4")
BRICK = rgb("#b3694d")
STONE = rgb("#dccdaf")
TILES = _family("#c0633f #b2573a #cb7548 #a4513b #c46c45 #69707c #bb6040")
SLATE = rgb("#626b7a")
COPPER = rgb("#6aaa98")
FLAT_ROOFS = _family("#a3a29d #8e9195 #b4aea2")
STEEL = rgb("#bcc3c8")
TIMBER = rgb("#a57c52")
GLASS = rgb("#34495e")
SKY_IN_GLASS = rgb("#86aec9")
SOLAR = rgb("#2b3f69")
JOINERY = _family("#3f6b5a #41618a #8c3d36 #6b4c36 #5d8794")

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
