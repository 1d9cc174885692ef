"""Walls with windows and doors."""

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_scene.procedural import palette
from skytwin_scene.procedural.paints import Pattern, drawing, mix, picture

# One bay of one storey each: . wall  , shaded wall  f frame  j joinery  g glass  G sky in glass
SHUTTERED = """
    ..........
    ...ffff...
    ..jGGGGj..
    ..jGGggj..
    ..jggggj..
    ..jggggj..
    ...ffff...
    ...,,,,...
    ..........
    ..........
"""
SASH = """
    .........
    ..fffff..
    ..fGGGf..
    ..fGGgf..
    ..fGggf..
    ..fgggf..
    ..fgggf..
    ..fffff..
    ..,,,,,..
    .........
"""
DOOR = """
    .........
    ..fffff..
    ..fGGGf..
    ..fjjjf..
    ..fjjjf..
    ..fjjjf..
    ..fjjjf..
    ..fjjjf..
    ..fjjjf..
    ..fjjjf..
"""
SHOP = """
    ffffffffff
    jjjjjjjjjj
    jjjjjjjjjj
    jGGGGGGGGj
    jGGGGggggj
    jGGggggggj
    jggggggggj
    jggggggggj
    jggggggggj
    jjjjjjjjjj
"""
PICTURE_WINDOW = """
    ffffffffffff
    ............
    ..GGGGGGGG..
    ..GGGGGggg..
    ..GGgggggg..
    ..gggggggg..
    ..gggggggg..
    ..ffffffff..
    ............
    ............
"""
RIBBON = """
    .......
    .......
    ggggggj
    GGGGGGj
    GGGGGGj
    GGGgggj
    ggggggj
    ggggggj
    .......
    .......
"""
CURTAIN_WALL = """
    ........
    ggggggg,
    GGGGGGG,
    GGGGGGG,
    GGGGGGG,
    GGGGGGG,
    GGGGGGG,
    GGGGGGG,
    jjjjjjj,
    jjjjjjj,
"""
LANCET = """
    ffffffffffff
    ............
    .....ff.....
    ....fggf....
    ...fgGGgf...
    ...fgGGgf...
    ...fggggf...
    ...fggggf...
    ...fggggf...
    ...fggggf...
    ...ffffff...
    ............
    ............
    ,,,,,,,,,,,,
"""
LOADING_BAY = """
    jjjjjjjjjjjj
    jjjjjjjjjjjj
    ............
    .GGGGGGGGGG.
    ............
    ............
    ...gggggg...
    ...ffffff...
    ...,,,,,,...
    ...ffffff...
    ...,,,,,,...
    ...ffffff...
"""


def facade(
    rng: np.random.Generator,
    wall: Floats,
    joinery: Floats,
    storeys: int,
    bay: str,
    street_bay: str | None = None,
    door: bool = False,
) -> Pattern:
    """Return the pattern of a wall, with as many bays as fit. Each window reflects differently."""
    inks = {".": wall, ",": 0.84 * wall, "f": palette.WHITE, "j": joinery}

    def one_bay(art: str, rows: int, columns: int) -> Floats:
        shine = rng.uniform(0.25, 0.9)
        glass = {
            "g": mix(palette.GLASS, palette.SKY_IN_GLASS, 0.3 * shine),
            "G": mix(palette.GLASS, palette.SKY_IN_GLASS, shine),
        }
        return drawing(art, inks | glass)(rows, columns)

    def draw(rows: int, columns: int) -> Floats:
        image = picture(wall, rows, columns)
        width, height = min(len(bay.split()[0]), columns), rows // storeys
        count, spare = divmod(columns, width)
        for storey, index in np.ndindex(storeys, count):
            art = bay if storey else DOOR if door and index == count // 2 else street_bay or bay
            bottom, left = storey * height, spare // 2 + index * width
            image[bottom : bottom + height, left : left + width] = one_bay(art, height, width)
        image[0] *= 0.75  # a plinth
        image[-1] *= 0.85  # the shade of the eaves
        return image

    return draw
