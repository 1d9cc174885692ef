"""Building the demo town: model it, light it, and turn it into splats."""

from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.georeference import Georeference
from skytwin_core.utils.progress import progress
from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.procedural.discs import Discs
from skytwin_scene.procedural.lighting import SKY, Daylight, tone_mapped
from skytwin_scene.procedural.model import TownModel
from skytwin_scene.procedural.parts import (
    bridges,
    districts,
    farmland,
    ground,
    monuments,
    objects,
    parkland,
    streets,
    trees,
)
from skytwin_scene.sky import Sky
from skytwin_scene.splats.data import Splats

GEOREFERENCE = Georeference("EPSG:32631", (402_000.0, 5_345_000.0, 135.0))
"""Open farmland in the Beauce, France. No such town stands there."""

# Later steps paint over earlier ones, and the trees fill whatever ground is left.
_STEPS = (
    farmland.add_farmland,
    parkland.add_parkland,
    districts.add_districts,
    monuments.add_monuments,
    streets.add_streets,
    ground.add_river,
    bridges.add_bridges,
    objects.add_objects,
    trees.add_woods,
)


@dataclass(frozen=True, eq=False)
class Town:
    splats: Splats
    mesh: Mesh
    landmarks: tuple[Landmark, ...]
    objects: tuple[Landmark, ...]
    outlines: tuple[Outline, ...]
    sky: Sky
    georeference: Georeference


def build_town(seed: int = 0) -> Town:
    """Build the town. The seed varies houses, cars, trees and crops, and moves no named place."""
    with progress("Building the synthetic town", total=4) as advance:
        model = TownModel(np.random.default_rng(seed))
        ground.add_terrain(model)
        for step in _STEPS:
            step(model)
        mesh = model.mesh()
        advance(1)
        daylight = Daylight(mesh)
        solids = daylight.on_solids(Discs.join(model.solids).outside(mesh))
        openwork = daylight.on_openwork(Discs.join(model.openwork))
        advance(1)
        land = ground.lit_ground(model, daylight)
        advance(1)
        splats = tone_mapped(Discs.join([land, solids, openwork])).splats()
        advance(1)
    names = tuple(model.landmarks), tuple(model.objects), tuple(model.outlines)
    return Town(splats, mesh, *names, SKY, GEOREFERENCE)
