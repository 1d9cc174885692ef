"""Where to look from."""

import math
from dataclasses import dataclass, field

import numpy as np

from skytwin_core.geometry.camera import Camera, Intrinsics, Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import Contact
from skytwin_viewer.model.camera.footprint import footprint_of

FOV_RAD = math.radians(45)
_FILL = 0.68
"""The share of the picture's height or width that a framed flight takes."""
_CHASE_M, _CHASE_ELEVATION_RAD = 12.0, math.radians(22)


@dataclass(frozen=True, eq=False)
class CameraView:
    eye_m: Floats
    target_m: Floats
    fov_rad: float = FOV_RAD
    """Vertical."""
    up: Floats = field(default_factory=lambda: np.array([0.0, 0.0, 1.0]))


def overview_of(
    points_m: Floats,
    aspect: float,
    mesh: Mesh | None,
    contact: Contact | None,
    elevations_deg: tuple[float, ...] = (20, 35, 60),
) -> CameraView:
    """Return the closest oblique view that holds the points, hides few, and faces the contact."""
    sample_m = points_m[:: len(points_m) // 200 + 1]
    held_m = with_ground_m(points_m, mesh)
    if len(held_m) > len(points_m):
        elevations_deg = (55,)  # From lower, the air between them would take up the picture.
    views = [
        _fit(held_m, aspect, math.radians(azimuth), math.radians(elevation))
        for elevation in elevations_deg
        for azimuth in range(-150, 210, 30)
    ]

    def badness(view: CameraView) -> float:
        back_m = view.eye_m - view.target_m
        distance_m = float(np.linalg.norm(back_m))
        # Steep views show no height, and views along a leg show no shape.
        cost = 1.5 * back_m[2] / distance_m - 0.25 * math.log(_spread(sample_m, view))
        cost += 0.5 * math.log(distance_m)
        if mesh is not None:
            cost += 2 * _hidden_share(mesh, sample_m, view.eye_m)
        if mesh is not None and contact is not None:
            cost += 2 * _hidden_share(mesh, np.array([contact.centre_m]), view.eye_m)
            cost -= min(back_m @ contact.normal / distance_m, 0.6)
        return float(cost)

    return min(views, key=badness)


def with_ground_m(points_m: Floats, mesh: Mesh | None) -> Floats:
    """Return the points, with the ground beneath them if they are high above a small scene."""
    if mesh is None:
        return points_m
    return np.vstack([points_m, footprint_of(mesh).beneath_m(points_m)])


def backwards(azimuth_rad: Floats | float, elevation_rad: Floats | float) -> Floats:
    """Return unit vectors from a subject to its camera, as rows."""
    level = np.cos(elevation_rad)
    parts = level * np.cos(azimuth_rad), level * np.sin(azimuth_rad), np.sin(elevation_rad)
    return np.stack(np.broadcast_arrays(*parts), axis=-1)


def chase_view(flown: Trajectory, t_s: float, mesh: Mesh | None) -> CameraView:
    """Return a view from behind the drone. Its heading is averaged over 3 s, to soften turns."""
    target_m = flown.pose_at(t_s).position_m
    yaws_rad = np.array([flown.pose_at(t_s + lag_s).yaw_rad for lag_s in np.linspace(-2, 1, 13)])
    behind_rad = np.array([math.atan2(-np.sin(yaws_rad).sum(), -np.cos(yaws_rad).sum())])
    up_rad = np.array([_CHASE_ELEVATION_RAD])
    if mesh is not None:
        up_rad = footprint_of(mesh).steepened_rad(target_m[None], behind_rad, _CHASE_ELEVATION_RAD)
    (back_m,) = _CHASE_M * backwards(behind_rad, up_rad)
    # Come in closer rather than look through a wall.
    free = 1.0 if mesh is None else 0.9 * float(mesh.cast(target_m, back_m[None])[0][0])
    return CameraView(target_m + back_m * min(max(free, 0.15), 1.0), target_m, math.radians(60))


def onboard_view(pose: Pose, mounts: tuple[Mount, ...]) -> CameraView:
    mount = mounts[0] if mounts else Mount("front", Intrinsics.from_fov(4, 3, 75))
    camera = mount.camera_at(pose)
    _, down, forward = camera.rotation_scene_camera.T
    eye_m = camera.position_m
    return CameraView(eye_m, eye_m + 10 * forward, mount.intrinsics.vertical_fov_rad, -down)


def _axes(eye_m: Floats, target_m: Floats) -> Floats:
    """Return a camera's axes as columns: right, down and forward."""
    return Camera.looking_at(Intrinsics.from_fov(1, 1, 90), eye_m, target_m).rotation_scene_camera


def _fit(points_m: Floats, aspect: float, azimuth_rad: float, elevation_rad: float) -> CameraView:
    back = backwards(azimuth_rad, elevation_rad)
    axes = _axes(back, np.zeros(3))
    seen_m = points_m @ axes
    middle_m = (seen_m.min(axis=0) + seen_m.max(axis=0)) / 2
    right_m, down_m, depth_m = (seen_m - middle_m).T
    reach = _FILL * math.tan(FOV_RAD / 2)
    needed_m = np.maximum(np.abs(right_m) / aspect, np.abs(down_m)) / reach - depth_m
    target_m = axes @ middle_m
    return CameraView(target_m + back * max(float(needed_m.max()), 8.0), target_m)


def _spread(points_m: Floats, view: CameraView) -> float:
    """Return how much of the picture's plane the points span."""
    flat_m = (points_m @ _axes(view.eye_m, view.target_m))[:, :2]
    flat_m = flat_m - flat_m.mean(axis=0)
    return math.sqrt(np.linalg.det(flat_m.T @ flat_m / len(flat_m) + 4 * np.eye(2)))


def _hidden_share(mesh: Mesh, points_m: Floats, eye_m: Floats) -> float:
    return float(np.mean(mesh.cast(points_m, eye_m - points_m)[0] < 1))
