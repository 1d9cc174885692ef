"""Finding the translation that best aligns a scene's splats with its mesh."""

from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Floats, Vec3, vec3
from skytwin_scene.mesh.collision import Mesh

_MOST_ROUNDS = 40
_DAMPING = 1e-4
"""Keeps the shift at zero along a direction that no surface faces, as on bare level ground."""


@dataclass(frozen=True)
class Offset:
    shift_m: Vec3
    """The translation from the mesh to the splats."""
    median_gap_m: float
    """The median distance from a splat's centre to the mesh."""
    median_gap_after_m: float
    """The same distance once the translation is removed."""


def offset_of(centres_m: Floats, mesh: Mesh, tolerance_m: float) -> Offset:
    """Return the splats' offset from the mesh, by point-to-plane ICP.

    Far points have little weight, so trees and missing walls hardly count.
    """
    shift_m = np.zeros(3)
    for _ in range(_MOST_ROUNDS):
        gaps_m, faces, nearest_m = mesh.closest(centres_m - shift_m)
        normals = mesh.normals(faces)
        across_m = np.einsum("ij,ij->i", centres_m - shift_m - nearest_m, normals)
        # A point that lies beside a face, not over it, says nothing of that face.
        weights = (np.abs(across_m) >= 0.9 * gaps_m) / np.maximum(gaps_m, tolerance_m / 4)
        weighted = normals.T * weights
        damping = _DAMPING * (weights.sum() + 1e-9) * np.eye(3)
        step_m = np.linalg.solve(weighted @ normals + damping, weighted @ across_m)
        shift_m += step_m
        if np.linalg.norm(step_m) < tolerance_m / 500:
            break
    before_m, after_m = mesh.clearance_m(centres_m), mesh.clearance_m(centres_m - shift_m)
    # Pairing each point with the nearest surface can also slide it on to a wrong one.
    if np.mean(after_m < tolerance_m / 4) < np.mean(before_m < tolerance_m / 4):
        shift_m, after_m = np.zeros(3), before_m
    return Offset(vec3(shift_m), float(np.median(before_m)), float(np.median(after_m)))
