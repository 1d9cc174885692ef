"""The collision mesh: rays, depth and distances."""

import atexit
import hashlib
import weakref
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_scene.mesh.precision import LEAST_ROUNDING_M, float32_rounding_m, is_far


@dataclass(frozen=True, eq=False)
class Mesh:
    """Two-sided triangles in the scene frame. The search trees are built on first use."""

    vertices_m: Floats
    """(v, 3) float64"""
    faces: Ints
    """(f, 3) int64"""
    derived: bool = False
    """Whether it was made from splats. It then has a surface on both sides of every wall."""
    holes_unknown: bool = False
    """Whether it is a survey's, in whose holes something unseen may stand."""
    rounding_m: float | None = None
    """How far its file's numbers may have moved a vertex. If None, the vertices must show it."""

    @cached_property
    def bounds_m(self) -> Floats:
        """Return the lowest and the highest corner, as a (2, 3) array."""
        return np.stack([self.vertices_m.min(axis=0), self.vertices_m.max(axis=0)])

    @cached_property
    def digest(self) -> str:
        """Return a hash of the geometry, to the millimetre, whatever file it came from."""
        millimetres = np.rint(self.vertices_m * 1000).astype(np.int64)
        return hashlib.sha256(millimetres.tobytes() + self.faces.tobytes()).hexdigest()[:16]

    @cached_property
    def coarseness_m(self) -> float:
        """Return how far float32 may have moved a vertex, or 0 if that is too little to matter."""
        known_m = self.rounding_m
        rounding_m = float32_rounding_m(self.vertices_m) if known_m is None else known_m
        return rounding_m if rounding_m > LEAST_ROUNDING_M else 0.0

    def normals(self, faces: Ints | slice) -> Floats:
        a, b, c = np.moveaxis(self.vertices_m[self.faces[faces]], -2, 0)
        normals = np.cross(b - a, c - a)
        return np.asarray(normals / (np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-30))

    def closest(self, points_m: Floats) -> tuple[Floats, Ints, Floats]:
        """Return the distance, the nearest face and the nearest point on it, for (n, 3) points."""
        points = np.ascontiguousarray(points_m, dtype=np.float64)
        squared, faces, nearest_m = self._tree.squared_distance(self.vertices_m, self.faces, points)
        return np.sqrt(squared), faces, nearest_m

    def clearance_m(self, points_m: Floats) -> Floats:
        """Return each point's distance to the mesh. It is positive inside a building too."""
        return self.closest(points_m)[0]

    def cast(self, origins_m: Floats, directions: Floats) -> tuple[Floats, Ints]:
        """Cast (n, 3) rays. Return how many of its own lengths each travels, and the face it hits.

        A miss gives infinity and -1.
        """
        origins, along = (
            np.ascontiguousarray(array, dtype=np.float32)
            for array in np.broadcast_arrays(origins_m - self._ray_origin_m, directions)
        )
        hits = self._embree.run(origins, along, output=1)
        faces = hits["primID"].astype(np.int64)
        return np.where(faces >= 0, hits["tfar"], np.inf), faces

    def depth_m(self, camera: Camera) -> Floats:
        """Return (height, width) depths along the optical axis; infinity where there is no mesh."""
        rays = camera.pixel_rays()
        return self.cast(camera.position_m, rays.reshape(-1, 3))[0].reshape(rays.shape[:2])

    def top_z_m(self, xy_m: Floats) -> Floats:
        """Return the height of the highest surface over (n, 2) points; NaN beyond the mesh."""
        above_m = self.bounds_m[1, 2] + 1
        origins_m = np.column_stack([xy_m, np.full(len(xy_m), above_m)])
        drop_m = self.cast(origins_m, np.array([0.0, 0.0, -1.0]))[0]
        return np.where(np.isfinite(drop_m), above_m - drop_m, np.nan)

    @cached_property
    def _tree(self) -> Any:
        import igl

        tree = igl.AABB()
        tree.init(self.vertices_m, self.faces)
        # libigl prints a page of warnings if a tree is still alive when Python exits.
        atexit.register(_drop_tree, weakref.ref(self))
        return tree

    @cached_property
    def _ray_origin_m(self) -> Floats:
        """Return the origin for rays. They are float32, so it must be near the mesh."""
        return self.bounds_m.mean(axis=0) if is_far(self.bounds_m) else np.zeros(3)

    @cached_property
    def _embree(self) -> Any:
        from embreex import mesh_construction, rtcore_scene

        scene = rtcore_scene.EmbreeScene(robust=True)
        vertices = (self.vertices_m - self._ray_origin_m).astype(np.float32)
        mesh_construction.TriangleMesh(scene, vertices, self.faces.astype(np.int32))
        return scene


def _drop_tree(reference: "weakref.ref[Mesh]") -> None:
    if mesh := reference():
        vars(mesh).pop("_tree", None)
