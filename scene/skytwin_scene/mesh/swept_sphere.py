"""A sphere swept along a path against the mesh: its first contact, and its closest approach.

No triangle lies within a point's clearance, so a segment's two end clearances bound the clearance
all along it. Only segments whose bound leaves room for doubt are divided and measured again.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats, Ints, Vec3, vec3
from skytwin_scene.mesh.collision import Mesh

PRECISION_M = 1e-4
_PIECES = 8
_STRETCH = 8
"""A path is first measured only at every eighth point."""


@dataclass(frozen=True)
class Contact:
    t_s: float
    centre_m: Vec3
    """Where the sphere was."""
    point_m: Vec3
    """Where it touched."""
    normal: Vec3
    """The unit vector from the surface towards the sphere."""
    faces: tuple[int, ...]
    """The triangles that it struck."""


@dataclass(frozen=True, eq=False)
class Sweep:
    """The result of moving a sphere along a path."""

    mesh: Mesh
    path_m: Floats
    least_m: float
    """The least clearance anywhere on the path, between its points too."""
    contact: Contact | None

    @cached_property
    def clearances_m(self) -> Floats:
        """Return the distance from each of the path's points to the mesh."""
        return self.mesh.clearance_m(self.path_m)


def sweep(
    mesh: Mesh, t_s: Floats, path_m: Floats, radius_m: float, jumps: Bools | None = None
) -> Sweep:
    """Move a sphere in straight lines through (n, 3) finite points.

    `jumps` marks the points at which it appears without having travelled there.
    """
    near_m = radius_m + 0.01
    rows = _rows_in_doubt(mesh, path_m, near_m)
    ends = np.empty((len(rows), 5))
    ends[:, 0], ends[:, 1:4], ends[:, 4] = t_s[rows], path_m[rows], mesh.clearance_m(path_m[rows])
    travelled = rows[1:] == rows[:-1] + 1  # A stretch that was left out counts as a jump.
    if jumps is not None:
        travelled &= ~jumps[rows[1:]]
    starts = ends.copy()
    starts[1:][travelled] = ends[:-1][travelled]
    least_m = _least_clearance_m(mesh, starts, ends)
    touch = _first_touch(mesh, starts, ends, radius_m) if least_m <= near_m else None
    return Sweep(mesh, path_m, least_m, None if touch is None else _contact(mesh, touch, radius_m))


def crosses(mesh: Mesh, path_m: Floats) -> bool:
    """Return whether a point that moves along the path passes through a triangle."""
    legs_m = path_m[1:] - path_m[:-1]
    x, y, z = np.abs(legs_m.T)
    longest_m = np.maximum(np.maximum(x, y), z)
    moving = np.isfinite(longest_m) & (longest_m > 1e-12)
    return bool(moving.any() and (mesh.cast(path_m[:-1][moving], legs_m[moving])[0] <= 1).any())


def _rows_in_doubt(mesh: Mesh, path_m: Floats, near_m: float) -> Ints:
    """Return the rows of the stretches that may come within `near_m`, or come closest of all."""
    if len(path_m) <= 4 * _STRETCH:
        return np.arange(len(path_m))
    marks = np.append(np.arange(0, len(path_m) - 1, _STRETCH), len(path_m) - 1)
    clearances_m = mesh.clearance_m(path_m[marks])
    lengths_m = np.add.reduceat(_lengths_m(path_m[1:] - path_m[:-1]), marks[:-1])
    # Clearance falls by no more than the distance travelled, from either end.
    bounds_m = (clearances_m[:-1] + clearances_m[1:] - lengths_m) / 2
    doubt = bounds_m <= max(clearances_m.min(), near_m) + PRECISION_M
    kept = np.append(doubt.repeat(marks[1:] - marks[:-1]), False)
    kept[marks[1:][doubt]] = True
    return np.flatnonzero(kept)


def _lengths_m(legs_m: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", legs_m, legs_m)))


# A sample is a row of (time, x, y, z, clearance). Segments are two arrays of them: starts and ends.


def _least_clearance_m(mesh: Mesh, starts: Floats, ends: Floats) -> float:
    least_m = float(ends[:, 4].min())
    while True:
        # Along a flat roof every segment ties, so settle for a tenth of a percent.
        doubt = _lower_bound_m(starts, ends) < least_m * 0.999 - PRECISION_M
        if not doubt.any():
            return least_m
        starts, ends = _divide(mesh, starts[doubt], ends[doubt])
        least_m = min(least_m, float(starts[:, 4].min()))


def _first_touch(mesh: Mesh, starts: Floats, ends: Floats, radius_m: float) -> Floats | None:
    while True:
        touching = np.flatnonzero(ends[:, 4] <= radius_m)
        if len(touching):
            starts, ends = starts[: touching[0] + 1], ends[: touching[0] + 1]
        long = _lengths_m(ends[:, 1:4] - starts[:, 1:4]) > PRECISION_M
        doubt = long & (_lower_bound_m(starts, ends) < radius_m - 1e-6)
        if not doubt.any():
            break
        doubt |= ends[:, 4] <= radius_m
        starts, ends = _divide(mesh, starts[doubt], ends[doubt])
    if len(touching) == 0:
        return None
    before, after = starts[-1], ends[-1]
    if before[4] <= radius_m:
        return np.asarray(before)
    return np.asarray(before + (after - before) * (before[4] - radius_m) / (before[4] - after[4]))


def _lower_bound_m(starts: Floats, ends: Floats) -> Floats:
    """Return a lower bound on each segment's clearance.

    No triangle lies in the ball of clearance around either end. The bound is the radius of the
    circle where those two balls meet.
    """
    lengths_m = _lengths_m(ends[:, 1:4] - starts[:, 1:4]) + 1e-12
    first_m, second_m = starts[:, 4], ends[:, 4]
    waist_at_m = (first_m**2 - second_m**2 + lengths_m**2) / (2 * lengths_m)
    waist_m = np.sqrt(np.maximum(first_m**2 - waist_at_m**2, 0))
    between = (waist_at_m > 0) & (waist_at_m < lengths_m)
    return np.where(between, waist_m, np.minimum(first_m, second_m))


def _divide(mesh: Mesh, starts: Floats, ends: Floats) -> tuple[Floats, Floats]:
    samples = np.linspace(starts, ends, _PIECES + 1, axis=1)
    inner = samples[:, 1:-1]
    inner[..., 4] = mesh.clearance_m(inner[..., 1:4].reshape(-1, 3)).reshape(len(samples), -1)
    return samples[:, :-1].reshape(-1, 5), samples[:, 1:].reshape(-1, 5)


def _contact(mesh: Mesh, touch: Floats, radius_m: float) -> Contact:
    centre_m = touch[1:4]
    (gap_m,), faces, (point_m,) = mesh.closest(centre_m[None])
    normal = (centre_m - point_m) / gap_m if gap_m > 1e-9 else mesh.normals(faces)[0]
    # Probing around the point finds the neighbours when it lies on an edge or a corner.
    probes_m = point_m + radius_m * np.vstack([np.eye(3), -np.eye(3)])
    _, near_faces, near_m = mesh.closest(probes_m)
    struck = near_faces[np.linalg.norm(near_m - point_m, axis=1) <= radius_m * 1.01]
    faces = np.union1d(faces, struck)
    return Contact(float(touch[0]), vec3(centre_m), vec3(point_m), vec3(normal), (*faces.tolist(),))
