"""Small, distinctive things in open places, for search tasks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from skytwin_core.utils.arrays import Floats, vec3
from skytwin_scene.annotations import Landmark
from skytwin_scene.procedural import layout, paints, palette
from skytwin_scene.procedural.model import FINE_CELL_M, BuildingSite, TownModel
from skytwin_scene.procedural.parts import vehicles
from skytwin_scene.procedural.plan import Vec2, circle

_CLEARING_M = 10.0
"""No wild tree grows this near."""


@dataclass(frozen=True, eq=False)
class _Object:
    name: str
    category: str
    build: Callable[[BuildingSite, Floats], float]
    """Adds it to a site, and returns the height of its top at the middle."""
    colour: Floats
    xy_m: Vec2
    yaw_deg: float
    description: str


def _kiosk(site: BuildingSite, colour: Floats) -> float:
    hatch = paints.drawing("...... .gggg. .gggg. ...... ......", {".": colour, "g": palette.GLASS})
    site.box((0, 0, 0), (3, 2.6, 2.4), hatch, paints.BARE)
    site.box((0, 0, 2.4), (4, 3.6, 0.9), colour, top_size_m=(0.6, 0.4))
    return 3.3


def _tent(site: BuildingSite, colour: Floats) -> float:
    flap = paints.drawing("..... ..o.. ..o..", {".": colour, "o": palette.BLACK})
    site.box((0, 0, 0), (4, 3.4, 2), colour, ends=flap, top_size_m=(3.4, 0))
    return 2.0


def _marquee(site: BuildingSite, colour: Floats) -> float:
    site.lathe([(3, 0), (3, 2.2), (0, 4.4)], paints.stripes(colour, palette.WHITE, width=8))
    return 4.4


def _parasol(site: BuildingSite, colour: Floats) -> float:
    site.beam((0, 0, 0), (0, 0, 2.3), 0.14, palette.WHITE)
    site.lathe([(0, 0.7), (0.8, 0.7), (0.8, 0.8), (0, 0.8)], palette.WHITE)
    site.lathe([(0, 2.2), (2, 2.2), (0, 2.9)], colour)
    return 2.9


def _container(site: BuildingSite, colour: Floats) -> float:
    site.box((0, 0, 0), (6, 2.4, 2.6), paints.ribbed(colour))
    return 2.6


def _phone_box(site: BuildingSite, colour: Floats) -> float:
    panes = paints.drawing(
        "..... " + ".g.g. ..... " * 3 + ".....", {".": colour, "g": palette.GLASS}
    )
    site.box((0, 0, 0), (1.2, 1.2, 2.4), panes, paints.BARE)
    site.box((0, 0, 2.4), (1.3, 1.3, 0.3), colour, top_size_m=(0.7, 0.7))
    return 2.7


def _trampoline(site: BuildingSite, colour: Floats) -> float:
    site.lathe([(2.3, 0), (2.3, 0.8), (1.7, 0.8)], colour)
    site.lathe([(1.7, 0.8), (0, 0.8)], palette.BLACK)
    return 0.8


def _statue(site: BuildingSite, colour: Floats) -> float:
    site.box((0, 0, 0), (2.2, 2.2, 1.6), palette.WHITE, top_size_m=(1.7, 1.7))
    site.lathe([(0.6, 1.6), (0.35, 2.9), (0.55, 3.5), (0.15, 3.8), (0.3, 4.1), (0, 4.4)], colour)
    site.beam((0.4, 0, 3.5), (1.1, 0, 4.3), 0.26, colour)
    return 4.4


_bus = partial(vehicles.van, length_m=10.0, height_m=3.0)

# fmt: off
_OBJECTS = (
    _Object("red tractor", "vehicle", vehicles.tractor, palette.RED, (-150, -158), 10,
            "A red tractor with big black rear wheels, standing in golden wheat."),
    _Object("yellow kiosk", "structure", _kiosk, palette.YELLOW, (76, -112), 0,
            "A small yellow hut with dark hatches and a pyramid roof."),
    _Object("blue boat", "boat", vehicles.boat, palette.BLUE, (112, -75), 0,
            "A blue motor boat with a white cabin, afloat on the river."),
    _Object("orange boat", "boat", vehicles.boat, palette.ORANGE, (76, -164), 25,
            "An orange boat with a white cabin, afloat on the pond."),
    _Object("orange tent", "shelter", _tent, palette.ORANGE, (-48, -68), 30,
            "An orange ridge tent pitched on the grass."),
    _Object("striped marquee", "shelter", _marquee, palette.RED, (24, -158), 0,
            "A round marquee in red and white stripes, with a pointed roof."),
    _Object("pink van", "vehicle", vehicles.van, palette.PINK, (28, -54), 10,
            "A pink ice-cream van with a white stripe along its side."),
    _Object("yellow bus", "vehicle", _bus, palette.YELLOW, (-140, 21.8), 180,
            "A long yellow bus with a row of dark windows."),
    _Object("yellow digger", "vehicle", vehicles.digger, palette.YELLOW, (150, 72), 200,
            "A yellow excavator on black tracks, with its bucket on the ground."),
    _Object("green container", "cargo", _container, palette.GREEN, (96, -34), 20,
            "A bright green, ribbed shipping container on a concrete yard."),
    _Object("red phone box", "structure", _phone_box, palette.RED, (-21, 31), 0,
            "A tall red telephone box with small dark panes."),
    _Object("purple parasol", "furniture", _parasol, palette.PURPLE, (154, 120), 0,
            "A round purple parasol over a white table."),
    _Object("blue trampoline", "furniture", _trampoline, palette.BLUE, (-18, 128), 0,
            "A round trampoline with a black mat and a blue rim."),
    _Object("golden statue", "monument", _statue, palette.YELLOW, (-106, 36), -30,
            "A golden figure with one arm raised, on a white plinth."),
    _Object("green tractor", "vehicle", vehicles.tractor, palette.GREEN, (-40, -152), 160,
            "A green tractor with big black rear wheels, parked in the farmyard."),
    _Object("white camper van", "vehicle", vehicles.van, palette.WHITE, (160, -150), 75,
            "A white camper van with dark windows, parked among rows of vegetables."),
)
# fmt: on


def add_objects(model: TownModel) -> None:
    for thing in _OBJECTS:
        z_m = float(layout.ground_z_m(*thing.xy_m))
        site = model.site(thing.xy_m, thing.yaw_deg, z_m, FINE_CELL_M)
        top_m = vec3(site.to_scene((0, 0, thing.build(site, thing.colour))))
        model.objects.append(Landmark(thing.name, top_m, thing.category, thing.description))
        model.plan.reserve(circle(thing.xy_m, _CLEARING_M))
