"""Places around an object: the anchor that a search must reach, and a camera that shows it."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.geometry.polyline import resample
from skytwin_core.utils.arrays import Floats
from skytwin_hil.tasks.sampling import UnfitError, at_height, heading
from skytwin_hil.tasks.terrain import UP, ground_z_m, under_open_sky
from skytwin_scene.annotations import Landmark
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.scene import Scene

_ANCHOR_GAP_M = 1.0
_ANCHOR_SEARCH_M = np.arange(_ANCHOR_GAP_M, 8, 0.05)
_LENS = Intrinsics.from_fov(640, 640, 90)
_ELEVATION_RAD = math.radians(30)
_STAND_BACK_M = 6.0
_SIGHT_TOLERANCE_M = 0.3


@dataclass(frozen=True, eq=False)
class SearchTarget:
    """An object, as far as the mesh tells: the middle of its top, and its height."""

    name: str
    top_m: Floats
    height_m: float

    @staticmethod
    def of(landmark: Landmark, scene: Scene, mesh: Mesh) -> "SearchTarget":
        top_m = np.array(landmark.position_m)
        # A point picked on a picture may lie inside its object, as HUGE-Bench's landmarks do.
        if _is_enclosed(mesh, top_m + 0.1 * UP):
            top_m = at_height(top_m, mesh.top_z_m(top_m[None, :2])[0])
        return SearchTarget(landmark.name, top_m, max(top_m[2] - ground_z_m(scene, top_m), 1.0))


def anchor_m(mesh: Mesh, subject: SearchTarget, side_rad: float) -> Floats:
    """Return the first point 1 m from everything, on a slope outwards from the object's top."""
    points_m = subject.top_m + _ANCHOR_SEARCH_M[:, None] * _outwards(side_rad)
    for point_m in points_m[mesh.clearance_m(points_m) >= _ANCHOR_GAP_M - 1e-3]:
        if not _is_enclosed(mesh, point_m):
            return np.asarray(point_m)
    raise UnfitError(f"the {subject.name} had no free place beside it")


def camera(mesh: Mesh, subject: SearchTarget, side_rad: float) -> Camera:
    """Return a camera that shows the object from the anchor's side.

    It stands further back than the anchor: from a metre away, an object is a patch of colour.
    """
    middle_m = subject.top_m - subject.height_m / 2 * UP
    eye_m = middle_m + (_STAND_BACK_M + subject.height_m) * _outwards(side_rad)
    hidden = any(_is_hidden(mesh, eye_m, point_m) for point_m in (subject.top_m, middle_m))
    if hidden or mesh.clearance_m(eye_m[None])[0] < _ANCHOR_GAP_M or _is_enclosed(mesh, eye_m):
        raise UnfitError(f"the {subject.name} was hidden from view")
    return Camera.looking_at(_LENS, eye_m, middle_m)


def _is_hidden(mesh: Mesh, eye_m: Floats, point_m: Floats) -> bool:
    """Return whether the sight line ends on something other than the point's own object."""
    share = mesh.cast(eye_m, (point_m - eye_m)[None])[0][0]
    if share >= 1:
        return False
    beyond_m = resample(np.stack([eye_m + share * (point_m - eye_m), point_m]), 0.25)[1:]
    # Behind the object's own wall or roof, the rest of the line stays under cover.
    return bool(under_open_sky(mesh, beyond_m - _SIGHT_TOLERANCE_M * UP).any())


def _outwards(side_rad: float) -> Floats:
    return at_height(heading(side_rad) * math.cos(_ELEVATION_RAD), math.sin(_ELEVATION_RAD))


def _is_enclosed(mesh: Mesh, point_m: Floats) -> bool:
    """Return whether no sky can be seen. Under a tree or a bridge, some can."""
    sides = [_outwards(side_rad) for side_rad in np.linspace(0, math.tau, 12, endpoint=False)]
    return bool(np.isfinite(mesh.cast(point_m, np.array([UP, *sides]))[0]).all())
