"""From a store of splats to one mesh, a tile at a time."""

import numpy as np

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import progress
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.meshing.occupancy import occupancy_of
from skytwin_scene.meshing.surface import surface_of
from skytwin_scene.meshing.tiles import default_cell_m, tiles_of
from skytwin_scene.splats.store import SplatStore


def derive_mesh(store: SplatStore, cell_m: float | None = None) -> Mesh:
    """Return a mesh just outside the opaque splats. A gap narrower than `cell_m` may be closed."""
    cell_m = default_cell_m(store) if cell_m is None else cell_m
    tiles, parts = tiles_of(store, cell_m), []
    with progress("Deriving a mesh from the splats", len(tiles)) as advance:
        for tile in tiles:
            parts.append(surface_of(occupancy_of(store, tile), cell_m))
            advance(1)
    if not any(len(part.faces) for part in parts):
        raise SkyTwinError(
            f"The splats form no surface in cells of {cell_m:g} m: they are too few, too faint "
            "or too small. Try another size with `skytwin scene mesh --cell`."
        )
    firsts = np.cumsum([0, *(len(part.vertices_m) for part in parts)])
    return Mesh(
        np.concatenate([part.vertices_m for part in parts]),
        np.concatenate([part.faces + first for part, first in zip(parts, firsts, strict=False)]),
    )
