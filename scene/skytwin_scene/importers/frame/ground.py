"""The ground of a capture whose file does not say which way is up."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers.frame.upright import Uprights, top_side_evidence, without_floaters
from skytwin_scene.splats.similarity import Similarity

SNAP_DEG = 3.0
"""If up is this near an axis of the file, that axis is up."""
GENTLE_DEG = 10.0
"""Ground this near square to an axis slopes in a level file, unless its walls say otherwise."""
STEEPEST_DEG = 40.0
"""Ground that would be steeper than this is level ground in a tilted file."""

_CELLS_PER_RADIUS = 40
_FINE_CELLS = 4
_TRIALS = 1000
_MOST_POINTS, _MOST_FINE_POINTS = 8000, 100_000
_FEWEST_POINTS, _SITE_POINTS = 50, 2000
_LEAST_SHARE, _LEAST_SITE_SHARE = 0.5, 0.2
"""How much of a capture must lie on its ground. Less will do if it is wide and low."""
_LEAST_EVIDENCE = 0.15


@dataclass(frozen=True, eq=False)
class Ground:
    """The ground plane of a capture, in the file's own coordinates."""

    up: Floats
    middle: Floats
    share: float
    """How much of the capture's surface lies on the plane."""
    doubt: str | None = None
    """Why `up` may be wrong."""
    other_up: Floats | None = None
    """Where there is doubt, the next likeliest direction."""

    def levelling(self, scale: float) -> Similarity:
        """Return the shortest rotation that turns `up` to z, with the middle at the origin."""
        rotation = rotation_to_z(self.up)
        return Similarity(rotation, scale, -scale * rotation @ self.middle)

    def require_certain(self, file: Path) -> None:
        """Ask the user which way is up, if that is in doubt."""
        if self.doubt:
            guesses = [up_in_words(up) for up in (self.up, self.other_up) if up is not None]
            raise SkyTwinError(
                f"{file}: which way is up? It is in doubt, as {self.doubt}. Give the file's own "
                f"up direction, such as --up {' or --up '.join(guesses)}, and check preview.png."
            )


def rotation_to_z(up: Floats) -> Floats:
    """Return the matrix of the shortest rotation that turns a direction to z."""
    return np.asarray(Rotation.align_vectors([0, 0, 1], up)[0].as_matrix().round(15))


def up_in_words(up: Floats) -> str:
    """Return a direction as --up takes it."""
    axis = int(np.abs(up).argmax())
    if abs(up[axis]) > 1 - 1e-9:
        return f"{'-' if up[axis] < 0 else ''}{'xyz'[axis]}"
    return ",".join(f"{round(part, 4) + 0:g}" for part in up)


def find_ground(points: Floats, up: Floats | None = None, usual_up: Floats | None = None) -> Ground:
    """Find the ground and the way up, among points in any units.

    If `up` is given, only the ground's height is found. `usual_up` is what this kind of file
    usually has: it settles a doubt, and is itself doubted if the evidence is against it.
    """
    centre = np.median(points, axis=0)
    radius = float(np.quantile(np.linalg.norm(points - centre, axis=1), 0.9))
    cell = radius / _CELLS_PER_RADIUS or 1.0
    rng = np.random.default_rng(0)
    even = _evened((points - centre) / cell, _MOST_POINTS, rng)
    if up is None:
        normal, level = _fitted(even, *_best_plane(even, *_random_planes(even, rng)))
    else:
        normals = np.tile(up / np.linalg.norm(up), (_TRIALS, 1))
        normal, level = _best_plane(even, normals, rng.choice(even, _TRIALS) @ normals[0])
    on_plane = np.abs(even @ normal - level) <= 1
    foot, share = centre + cell * normal * np.median(even[on_plane] @ normal), on_plane.mean()
    if up is not None:
        return Ground(normal, foot, float(share))
    fine = _evened(_FINE_CELLS * (points - centre) / cell, _MOST_FINE_POINTS, rng)
    is_low = np.ptp(np.quantile(even @ normal, [0.05, 0.95])) < _CELLS_PER_RADIUS / 2
    least_share = _LEAST_SITE_SHARE if is_low and len(even) >= _SITE_POINTS else _LEAST_SHARE
    is_flat = bool(share >= least_share and len(even) >= _FEWEST_POINTS)
    found = _way_up(without_floaters(fine) / (_FINE_CELLS * _CELLS_PER_RADIUS), normal, is_flat)
    if usual_up is not None:
        found = _with_usual(found, usual_up, is_flat)
    return Ground(found.up, foot, float(share), found.doubt, found.other_up)


class _WayUp(NamedTuple):
    up: Floats
    doubt: str | None = None
    other_up: Floats | None = None


def _way_up(points: Floats, normal: Floats, is_flat: bool) -> _WayUp:
    """Decide which side of the ground is its top, and then whether the ground slopes."""
    evidence = top_side_evidence(points, normal)
    normal = normal if evidence >= 0 else -normal
    if not is_flat:
        return _WayUp(_nearest_axis(normal), "little of the capture is flat")
    found = _plumb_line(points, normal)
    if abs(evidence) < _LEAST_EVIDENCE:
        why = "too little stands on the ground to tell its top from its underside"
        return _WayUp(found.up, why, -found.up)
    return found


def _plumb_line(points: Floats, normal: Floats) -> _WayUp:
    """Tell a hillside in a level file from level ground in a tilted one, by what stands on it."""
    axis = _nearest_axis(normal)
    if (slope_deg := _degrees_between(normal, axis)) <= SNAP_DEG:
        return _WayUp(axis)
    uprights = Uprights.among(points, normal)
    plumb = uprights.likeliest_up(normal, math.cos(math.radians(STEEPEST_DEG)))
    if uprights.favour(plumb, normal) and uprights.favour(plumb, axis):
        return _WayUp(plumb, "its walls are square to neither its ground nor its axes", normal)
    if uprights.favour(axis, normal):
        return _WayUp(axis)
    if uprights.favour(normal, axis) or slope_deg > STEEPEST_DEG:
        return _WayUp(normal)
    if slope_deg <= GENTLE_DEG:
        return _WayUp(axis)
    why = f"nothing shows whether the file is tilted or the ground slopes by {slope_deg:.0f}°"
    return _WayUp(normal, why, axis)


def _with_usual(found: _WayUp, usual_up: Floats, is_flat: bool) -> _WayUp:
    apart_deg = _degrees_between(found.up, usual_up)
    if found.doubt and (not is_flat or min(apart_deg, 180 - apart_deg) <= STEEPEST_DEG):
        return _WayUp(usual_up)
    if not found.doubt and apart_deg > 180 - STEEPEST_DEG:
        return _WayUp(found.up, "it looks upside down for this kind of file", usual_up)
    return found


def _nearest_axis(direction: Floats) -> Floats:
    return np.where(np.arange(3) == np.abs(direction).argmax(), np.sign(direction), 0.0)


def _degrees_between(one: Floats, other: Floats) -> float:
    return math.degrees(math.acos(np.clip(one @ other, -1, 1)))


def _evened(points: Floats, most: int, rng: np.random.Generator) -> Floats:
    """Keep one point in each cell, so that area counts, and not how detailed a part is."""
    cells = np.clip(np.floor(points), -(2**19), 2**19).astype(np.int64)
    order = rng.permutation(len(points))
    firsts = np.unique((cells @ [2**42, 2**21, 1])[order], return_index=True)[1]
    return np.asarray(points[order[rng.permutation(firsts)[:most]]])


def _random_planes(points: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the normals and offsets of planes through random points, each facing both ways."""
    a, b, c = rng.choice(points, (3, _TRIALS))
    normals = np.cross(b - a, c - a)
    normals[np.linalg.norm(normals, axis=1) < 1e-9] = 0, 0, 1
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    levels = np.sum(normals * a, axis=1)
    return np.vstack([normals, -normals]), np.append(levels, -levels)


def _best_plane(points: Floats, normals: Floats, levels: Floats) -> tuple[Floats, float]:
    """Return the plane with most points on it and fewest beneath, unlike a wall or a roof."""
    heights = normals.astype(np.float32) @ points.T.astype(np.float32)
    heights -= levels[:, None]
    best = np.argmax(np.sum(np.abs(heights) <= 1, axis=1) - np.sum(heights < -1, axis=1))
    return normals[best], float(levels[best])


def _fitted(points: Floats, normal: Floats, level: float) -> tuple[Floats, float]:
    """Refine a plane by least squares on a narrowing band."""
    band = 1.0
    for _ in range(8):
        near = points[np.abs(points @ normal - level) <= band]
        if len(near) < 3:
            break
        normal = np.linalg.eigh(np.cov(near.T))[1][:, 0]
        level = float(near.mean(axis=0) @ normal)
        band = min(1.0, 2.5 * float(np.std(near @ normal)) + 1e-3)
    return normal, level
