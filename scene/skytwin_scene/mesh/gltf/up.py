"""Which way is up in a glTF. Its standard says y, but some survey programs write z."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.gltf.document import open_gltf, reading
from skytwin_scene.mesh.precision import is_far

MeshUp = Literal["y", "z"]

SCENE_FROM_Y_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
"""The rotation that takes y up to z up, and keeps x."""

_LEAST_GROUND_M = 40.0
_MOST_HEIGHT_M = 9_000.0
_LEAST_SUNK_SHARE = 0.25
_LEAST_SHEET_SHARE = 0.3


def z_up(mesh: Mesh, up: MeshUp) -> Mesh:
    """Return a mesh with z up, given the axis that is up in its file."""
    return mesh if up == "z" else replace(mesh, vertices_m=mesh.vertices_m @ SCENE_FROM_Y_UP.T)


def gltf_up(path: Path, mesh: Mesh) -> MeshUp:
    """Return `y`, unless a glTF's mesh is plainly a site that was written with z up.

    OpenDroneMap writes those, with a map's easting and northing as the centre.
    """
    with reading(path):
        centre = open_gltf(path).description.get("extensions", {}).get("CESIUM_RTC", {})
        if any(centre.get("center", ())) and centre["center"][2] == 0:
            return "z"
    if is_far(mesh.vertices_m):
        y_m, z_m = np.abs(mesh.bounds_m[:, 1:]).min(axis=0)
        return "z" if y_m > _MOST_HEIGHT_M > z_m else "y"
    return "z" if _is_ground_across_z(mesh) else "y"


def _is_ground_across_z(mesh: Mesh) -> bool:
    """Return whether, with y up, it would be a huge wall that is sunk far below the origin."""
    low_m, high_m = mesh.bounds_m
    width_m, height_m, depth_m = high_m - low_m
    if min(width_m, height_m) < max(_LEAST_GROUND_M, depth_m):
        return False
    a_m, b_m, c_m = np.moveaxis(mesh.vertices_m[mesh.faces], 1, 0)
    _, across_y_m2, across_z_m2 = np.abs(np.cross(b_m - a_m, c_m - a_m)).sum(axis=0) / 2
    is_sheet = across_z_m2 > max(2 * across_y_m2, _LEAST_SHEET_SHARE * width_m * height_m)
    return bool(is_sheet and -low_m[1] > _LEAST_SUNK_SHARE * height_m)
