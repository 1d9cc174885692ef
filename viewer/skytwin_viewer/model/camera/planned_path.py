"""Where the camera is in each frame.

The whole flight is known, so the camera's way is planned like a route: of all the bearings, heights
and distances around the desired one, take the sequence that sees the drone and moves least.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.geometry.polyline import interpolate
from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_scene.mesh.collision import Mesh
from skytwin_viewer.model.camera.desired_path import (
    AZIMUTHS_RAD,
    DesiredCameraPath,
    Layout,
    smoothed,
)
from skytwin_viewer.model.camera.storyboard import Storyboard

_CLEAR_M = 1.5
_KEY_S = 1 / 3
_SMOOTH_S = 0.55
_CHOICES = np.meshgrid(
    AZIMUTHS_RAD, np.radians([-14, 0, 15, 32]), np.log([0.3, 0.6, 1]), indexing="ij"
)
_AZIMUTH_RAD, _RISE_RAD, _LOG_SCALE = (choice.ravel() for choice in _CHOICES)


def plan_cameras(
    desired: DesiredCameraPath,
    storyboard: Storyboard,
    mesh: Mesh | None,
    layout: Layout,
    size_px: tuple[int, int],
) -> list[Camera]:
    """Return one camera for each frame of the storyboard."""
    width, height = size_px
    eyes_m = _planned_eyes_m(desired, storyboard, mesh)
    if mesh is not None:
        eyes_m[:, 2] += _lifts_m(eyes_m, desired.drone_m, mesh, storyboard.fps)
    cameras, focal_px = [], layout.focal * height
    for frame, eye_m, pivot_m in zip(storyboard.frames, eyes_m, desired.pivot_m, strict=True):
        x_px, y_px = (height * shift * frame.wide * frame.closing for shift in layout.shift)
        lens = Intrinsics(width, height, focal_px, focal_px, width / 2 + x_px, height / 2 + y_px)
        cameras.append(Camera.looking_at(lens, eye_m, pivot_m))
    return cameras


def _planned_eyes_m(
    desired: DesiredCameraPath, storyboard: Storyboard, mesh: Mesh | None
) -> Floats:
    """Return the camera's positions. It rests in wide shots, so a film draws those only once."""
    moving = np.flatnonzero([frame.wide < 1 for frame in storyboard.frames])
    keys = np.arange(moving[0], moving[-1], round(_KEY_S * storyboard.fps))
    chosen = _cheapest_way(np.array([_costs(desired, int(key), mesh) for key in keys]))
    choices = [np.unwrap(_AZIMUTH_RAD[chosen]), _RISE_RAD[chosen], _LOG_SCALE[chosen]]
    frames = np.arange(len(storyboard.frames), dtype=float)
    path = interpolate(frames, keys.astype(float), np.column_stack(choices))
    return desired.eyes_m(slice(None), *smoothed(path, _SMOOTH_S * storyboard.fps).T)


def _costs(desired: DesiredCameraPath, frame: int, mesh: Mesh | None) -> Floats:
    """Return the cost of each choice at one frame."""
    costs = desired.firmness[frame] * (1 - np.cos(_AZIMUTH_RAD - desired.azimuth_rad[frame]))
    costs = costs + 4 * _RISE_RAD**2 + 0.3 * (_RISE_RAD < 0) + 1.5 * _LOG_SCALE**2
    eyes_m = desired.eyes_m(frame, _AZIMUTH_RAD, _RISE_RAD, _LOG_SCALE)
    drone_m, sites_m = desired.drone_m[frame], desired.held_m[frame, 1:]
    if len(sites_m):
        # With the sites beyond the drone, the camera holds both from nearer.
        far = np.linalg.norm(eyes_m - drone_m, axis=1) / desired.chase_m[frame]
        costs = costs + (1 - desired.wide[frame]) * np.log(np.maximum(far, 1))
    if mesh is None:
        return np.asarray(costs)
    hidden = mesh.cast(drone_m, eyes_m - drone_m)[0] < 1.1
    if len(sites_m):
        over_m = sites_m[0] + (0, 0, _CLEAR_M)
        costs = costs + 1.5 * (mesh.cast(over_m, eyes_m - over_m)[0] < 1)
    low = mesh.top_z_m(eyes_m[:, :2]) > eyes_m[:, 2] - _CLEAR_M - 0.1 * desired.chase_m[frame]
    bad = (4.0 * hidden + 1.0 * low + 8.0 * (hidden & low)).reshape(_CHOICES[0].shape)
    # Smoothing will cut corners, so a near miss costs something too.
    near = uniform_filter(bad, (7, 1, 1), mode="wrap")
    return np.asarray(costs + (bad + near).ravel())


def _cheapest_way(costs: Floats) -> Ints:
    """Return the cheapest choice for each key frame, by Viterbi's algorithm."""
    turn, rise, zoom = (value[:, None] - value for value in (_AZIMUTH_RAD, _RISE_RAD, _LOG_SCALE))
    moves = (9 * wrap(turn) ** 2 + 12 * rise**2 + 4 * zoom**2).astype(np.float32)
    totals, came_from = costs[0], []
    for cost in costs[1:]:
        ways = moves + totals.astype(np.float32)
        came_from.append(ways.argmin(axis=1))
        totals = ways[np.arange(len(ways)), came_from[-1]] + cost
    way = [totals.argmin()]
    for sources in reversed(came_from):
        way.append(sources[way[-1]])
    return np.array(way[::-1])


def _lifts_m(eyes_m: Floats, drone_m: Floats, mesh: Mesh, fps: int) -> Floats:
    """Return the camera's lifts: under a roof with the drone hidden, it may be indoors."""
    hidden = mesh.cast(drone_m, eyes_m - drone_m)[0] < 1
    short_m = np.nan_to_num(mesh.top_z_m(eyes_m[:, :2]) + _CLEAR_M - eyes_m[:, 2])
    needed_m = np.where(hidden, np.maximum(short_m, 0), 0)
    return smoothed(maximum_filter1d(needed_m, 2 * fps + 1), fps / 3)
