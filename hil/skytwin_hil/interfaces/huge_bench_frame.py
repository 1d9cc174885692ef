"""Placing a scene where a HUGE-Bench checkpoint expects it: its state is an absolute position."""

from pathlib import Path

import numpy as np

from skytwin_core.utils.arrays import Floats, Vec3, vec3
from skytwin_scene.scene import Scene

SCENES = frozenset(
    {"1_office", "2_city", "3_road", "4_lake", "no1_building", "no3_door", "overhead_bridge"}
)
GROUND_Z_M = -80.0
_TRAINED_M = {"x": (-1200.0, 900.0), "y": (-400.0, 1100.0), "z": (-80.0, 50.0)}
"""The extent of the benchmark's annotations, rounded outwards, and of its starting heights."""
_PROBES = 32


def state_offset_m(scene: Scene) -> Vec3:
    """Return the offset that centres a scene and puts its ground at z = -80.

    It is zero for the benchmark's own scenes.
    """
    if not SCENES.isdisjoint({scene.name.lower(), *Path(scene.source).parts[-3:]}):
        return (0.0, 0.0, 0.0)
    return vec3(np.round((0.0, 0.0, GROUND_Z_M) - _middle_of_ground_m(scene), 2))


def range_warnings(start_state_m: Floats) -> tuple[str, ...]:
    """Return a warning for each axis on which the start is outside the training data."""
    return tuple(
        f"The start has {axis} = {value_m:.0f} m in the policy's state, and HUGE-Bench's training "
        f"flights start between {low_m:.0f} and {high_m:.0f} m. Its checkpoints may fly badly "
        "there; the interface's `state_offset_m` moves the state."
        for value_m, (axis, (low_m, high_m)) in zip(start_state_m, _TRAINED_M.items(), strict=True)
        if not low_m <= value_m <= high_m
    )


def _middle_of_ground_m(scene: Scene) -> Floats:
    """Return the scene's centre, at the height of its ground.

    Roofs and trees may cover half of a scene, so that height is taken as the lower quartile.
    """
    if scene.mesh is not None:
        low_m, high_m = scene.mesh.bounds_m
        shares = (np.indices((_PROBES, _PROBES)).reshape(2, -1).T + 0.5) / _PROBES
        heights_m = scene.mesh.top_z_m(low_m[:2] + shares * (high_m - low_m)[:2])
        found_m = heights_m[np.isfinite(heights_m)]
        ground_m = np.quantile(found_m, 0.25) if len(found_m) else low_m[2]
        return np.append((low_m + high_m)[:2] / 2, ground_m)
    if scene.splats is not None:
        centres_m = scene.splats.splats.centres_m
        some_m = np.array(centres_m[:: len(centres_m) // 100_000 + 1], np.float64)
        return np.append(np.median(some_m[:, :2], axis=0), np.quantile(some_m[:, 2], 0.25))
    return np.zeros(3)
