"""The scene: splats, mesh and landmarks."""

import logging
import math
from collections.abc import Sequence

import numpy as np
import rerun as rr

from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.annotations import Landmark
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.scene import Scene
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.store import SplatStore
from skytwin_viewer.model.bounds import Area
from skytwin_viewer.model.preview import merged_splats
from skytwin_viewer.rerun.incremental import IncrementalSender, pixels

log = logging.getLogger("skytwin")

SPLATS, MESH, LANDMARKS = "/world/splats", "/world/mesh", "/world/landmarks"

_MOST_FACES = 1_000_000
_MOST_LANDMARKS = 8
_CLAY, _SUN = (140, 156, 186), np.array([0.48, 0.36, 0.8])


def send_scene(sender: IncrementalSender, scene: Scene, area: Area, most_splats: int) -> None:
    """Send the splats and the mesh, in most detail near the area."""
    try:
        if scene.splats is not None:
            sender.always(SPLATS, _gaussians(_within_budget(scene.splats, area, most_splats)))
    except SkyTwinError as error:
        log.warning("The splats are left out: %s", error)
    if scene.mesh is not None:
        sender.always(MESH, _clay(scene.mesh, area))


def send_landmarks(sender: IncrementalSender, landmarks: Sequence[Landmark], area: Area) -> None:
    """Send a labelled dot for each of the landmarks nearest to the area."""
    gaps_m = {mark: math.dist(mark.position_m[:2], area.centre_m[:2]) for mark in landmarks}
    near = [mark for mark in gaps_m if gaps_m[mark] < 2 * area.radius_m]
    if near := sorted(near, key=gaps_m.__getitem__)[:_MOST_LANDMARKS]:
        places_m, names = [mark.position_m for mark in near], [mark.name for mark in near]
        dots = rr.Points3D(places_m, radii=pixels(4), colors=(220, 226, 236), labels=names)
        sender.always(LANDMARKS, dots)


def _within_budget(store: SplatStore, area: Area, most: int) -> Splats:
    """Return the splats themselves if they fit. Else those far from the flight are merged."""
    if len(store) <= most:
        return store.splats
    return merged_splats(store, area, most, np.empty((0, 3)))


def _gaussians(splats: Splats) -> rr.GaussianSplats3D:
    rgba = np.column_stack([splats.base_rgb, splats.opacities])
    count, harmonics = splats.sh.shape[1], None
    if count > 1:
        harmonics = np.zeros((len(splats), 15, 3), np.float16)
        harmonics[:, : count - 1] = splats.sh[:, 1:]
    return rr.GaussianSplats3D(
        splats.centres_m,
        scales=splats.sigmas_m,
        quaternions=xyzw(splats.wxyz),
        colors=np.rint(255 * rgba).astype(np.uint8),
        sh_coefficients=harmonics,
        spherical_harmonics_degree=math.isqrt(count) - 1,
    )


def _clay(mesh: Mesh, area: Area) -> rr.Mesh3D:
    """Return the mesh, lighter where higher. Each face has its own corners, to be shaded flat."""
    gaps_m = np.linalg.norm(mesh.vertices_m[:, :2] - area.centre_m[:2], axis=1)
    faces = np.sort(np.argsort(gaps_m[mesh.faces].min(axis=1))[:_MOST_FACES])
    corners_m = mesh.vertices_m[mesh.faces[faces]]
    tops_m = corners_m[:, :, 2].max(axis=1)
    raised = np.interp(tops_m - np.percentile(tops_m, 2), (0, 4), (0.4, 1))
    shades = raised * (0.5 + 0.5 * np.abs(mesh.normals(faces) @ _SUN))
    return rr.Mesh3D(
        vertex_positions=corners_m.reshape(-1, 3),
        vertex_colors=np.outer(shades, _CLAY).astype(np.uint8).repeat(3, axis=0),
    )


def xyzw(wxyz: Floats) -> Floats:
    return np.roll(wxyz, -1, axis=-1)
