"""Pictures that need not be exact: a draft film's, a report's maps, and Rerun's scene."""

from dataclasses import replace

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_scene.render import Renderer, renderer_for
from skytwin_scene.scene import Scene
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.lod.select import LodViewpoint, select_lod
from skytwin_scene.splats.store import SplatStore
from skytwin_viewer.model.bounds import Area

MOST_EXACT_SPLATS = 5_000_000
"""In a smaller scene, choosing what to merge takes about as long as drawing it all."""
_LOD_PX = 2.0
_FINEST_RAD = 1e-4
"""So fine that only the budget limits the detail."""


def draft_renderer(scene: Scene) -> Renderer | None:
    """Return a renderer that merges far splats if the scene is large."""
    is_large = scene.splats is not None and len(scene.splats) > MOST_EXACT_SPLATS
    return renderer_for(scene, _LOD_PX if is_large else None)


def merged_splats(store: SplatStore, area: Area, most: int, route_m: Floats) -> Splats:
    """Return a scene in at most `most` splats, which are finest in the area and by the route."""
    above_m = np.add(area.centre_m, (0, 0, area.radius_m / 2))
    selection = select_lod(store, LodViewpoint(above_m, _FINEST_RAD, route_m=route_m), most)
    own = store.splats[selection.splat_rows]
    return Splats.concatenate([selection.merged_splats(), replace(own, sh=own.sh[:, :1])])
