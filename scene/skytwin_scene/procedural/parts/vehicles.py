"""Things with wheels or hulls. Each points along its site's +x."""

from skytwin_core.utils.arrays import Floats
from skytwin_scene.procedural import paints, palette
from skytwin_scene.procedural.model import BuildingSite

_CAR_CELL_M = 0.22


def car(site: BuildingSite, colour: Floats) -> float:
    """Add a car. Like each function here, it returns the height of the top at the middle."""
    site, inks = site.with_cell(_CAR_CELL_M), _inks(colour)
    side = paints.drawing("........... ........... ..o.....o.. ,ooo,,,ooo,", inks)
    nose = paints.drawing("....... ff...ff ..,,,.. oo,,,oo", inks)
    site.box((0, 0, 0), (4.2, 1.7, 0.85), side, colour, ends=nose)
    windows = paints.drawing(".gggg.gggg.", inks)
    cabin_m = 2.7, 1.6, 0.6
    site.box((-0.3, 0, 0.85), cabin_m, windows, colour, ends=palette.GLASS, top_size_m=(1.6, 1.3))
    return 1.45


def van(site: BuildingSite, colour: Floats, length_m: float = 5.4, height_m: float = 2.3) -> float:
    """Add a van or, if it is long, a bus."""
    inks = _inks(colour)
    side = """
        ................
        .gg.gg.gg.gg.ggg
        .gg.gg.gg.gg.ggg
        ................
        ffffffffffffffff
        ..oo........oo..
        ,,oo,,,,,,,,oo,,
    """
    nose = paints.drawing("....... .ggggg. .ggggg. ....... f.....f ....... oo,,,oo", inks)
    site.box((0, 0, 0), (length_m, 2.2, height_m), paints.drawing(side, inks), colour, ends=nose)
    return height_m


def lorry(site: BuildingSite, trailer: Floats, cab: Floats) -> float:
    side = paints.drawing("............ " * 5 + ",oo,,,,,,oo, ,oo,,,,,,oo,", _inks(trailer))
    site.box((0, 0, 0), (9, 2.5, 3.6), side, trailer, ends=trailer)
    cabin = paints.drawing("..... .ggg. .ggg. ..... ..... ,ooo,", _inks(cab))
    site.box((5.8, 0, 0), (2.1, 2.4, 2.8), cabin, cab)
    return 3.6


def tractor(site: BuildingSite, colour: Floats) -> float:
    site.box((0.7, 0, 0.6), (3.4, 1.1, 1.0), colour)
    cab = paints.drawing("...... .gggg. .gggg. .gggg. ......", _inks(colour))
    site.box((-0.3, 0, 1.4), (1.6, 1.5, 1.3), cab, colour)
    site.beam((1.6, 0.3, 1.6), (1.6, 0.3, 2.6), 0.16, palette.BLACK)
    wheel = paints.drawing("ooooo oofoo offfo oofoo ooooo", _inks(colour))
    for y_m in (-1, 1):
        for x_m, size_m in ((-0.5, 1.6), (1.8, 1.0)):
            tyre_m, tread_m = (size_m, 0.5, size_m), (0.7 * size_m, 0.5)
            site.box(
                (x_m, y_m, 0), tyre_m, wheel, palette.BLACK, ends=palette.BLACK, top_size_m=tread_m
            )
    return 2.7


def digger(site: BuildingSite, colour: Floats) -> float:
    for y_m in (-1, 1):
        site.box((0, y_m, 0), (3.6, 0.6, 0.7), palette.BLACK)
    cab = paints.drawing("...... ...gg. ...gg. ...... ......", _inks(colour))
    site.box((0, 0, 0.7), (2.8, 2.2, 1.8), cab, colour)
    site.beam((1.2, 0, 1.4), (3.6, 0, 3.8), 0.5, colour)
    site.beam((3.6, 0, 3.8), (5.2, 0, 0.8), 0.4, colour)
    site.box((5.1, 0, 0), (0.9, 1, 0.8), palette.SLATE)
    return 2.5


def boat(site: BuildingSite, colour: Floats) -> float:
    site.box((0, 0, 0), (5, 2.2, 0.7), colour)
    bow_m = [(2.5, 1.1, 0.7), (2.5, -1.1, 0.7), (4.4, 0, 0.8), (4.4, 0, 0.8)]
    site.sheet(bow_m, colour)
    site.sheet([(2.5, -1.1, 0), (4, 0, 0), (4, 0, 0.7), (2.5, -1.1, 0.7)], colour)
    site.sheet([(4, 0, 0), (2.5, 1.1, 0), (2.5, 1.1, 0.7), (4, 0, 0.7)], colour)
    cabin = paints.drawing("fffffff fgfgfgf fgfgfgf fffffff", _inks(colour))
    site.box((0.2, 0, 0.7), (2.2, 1.4, 0.9), cabin, palette.WHITE)
    return 1.6


def _inks(body: Floats) -> dict[str, Floats]:
    return {".": body, ",": 0.5 * body, "o": palette.BLACK, "g": palette.GLASS, "f": palette.WHITE}
