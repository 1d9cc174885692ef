"""In which of a policy's pictures an object was in view, by its cameras and the mesh."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.polyline import packed
from skytwin_core.geometry.transforms import Pose, matrix_from_wxyz, wxyz_from_yaw, yaw_from_bearing
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_core.utils.jit import jit
from skytwin_replay.analysis.diagnosis.search.goal_object import GoalObject
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.mesh.collision import Mesh

LEAST_PX = 5.0
"""An object that spans fewer pixels than this is too far away to count as seen."""
_SKIN_M = 0.05
"""A ray that ends this near to a point of the surface has reached it."""


@dataclass(frozen=True, eq=False)
class GoalVisibility:
    """Whether the goal was in view, for each picture that the policy was shown."""

    t_s: Floats
    """(n,): when the policy was shown pictures."""
    cameras: tuple[str, ...]
    framed: Bools
    """(n, cameras): some of the object lay inside the picture's edges."""
    large: Bools
    """(n, cameras): it was also near enough to span `LEAST_PX`."""
    clear: Bools
    """(n, cameras): the mesh also left some of that part uncovered, so it was in view."""

    @cached_property
    def seen_s(self) -> Floats:
        """Return the times at which any camera had the object in view."""
        return self.t_s[self.clear.any(axis=1)]


def sight_of(
    thing: GoalObject, mesh: Mesh, body: Trajectory, mounts: tuple[Mount, ...]
) -> GoalVisibility:
    """Test an object against each of a drone's cameras, at each of its poses."""
    cameras_m, rotations = _cameras(body, mounts)
    depths_m = _depths_m(cameras_m, rotations, _edges(mounts), thing.points_m)
    reach_m = np.array([_focal_px(mount) * thing.size_m / LEAST_PX for mount in mounts])
    candidates = depths_m <= reach_m[:, None]
    # The nearest point settles most pictures, which saves the rays to all the others.
    clear = np.zeros(depths_m.shape[:2], dtype=bool)
    large = np.asarray(candidates.any(axis=2))
    rows, cameras = large.nonzero()
    nearest = depths_m.argmin(axis=2)[large]
    clear[large] = _reaches(mesh, cameras_m[large], thing.points_m[nearest])
    candidates[rows, cameras, nearest] = False
    candidates[clear] = False
    rows, cameras, points = candidates.nonzero()
    reached = _reaches(mesh, cameras_m[rows, cameras], thing.points_m[points])
    clear[rows[reached], cameras[reached]] = True
    framed = np.asarray(np.isfinite(depths_m).any(axis=2))
    return GoalVisibility(body.t_s, tuple(mount.name for mount in mounts), framed, large, clear)


def _reaches(mesh: Mesh, cameras_m: Floats, points_m: Floats) -> Bools:
    """Return whether the mesh leaves each line from an eye to a point free."""
    if len(cameras_m) == 0:
        return np.zeros(0, dtype=bool)
    rays_m = points_m - cameras_m
    lengths_m = np.sqrt(np.einsum("ij,ij->i", rays_m, rays_m))
    return np.asarray(mesh.cast(cameras_m, rays_m)[0] * lengths_m >= lengths_m - _SKIN_M)


def _cameras(body: Trajectory, mounts: tuple[Mount, ...]) -> tuple[Floats, Floats]:
    """Return the (n, cameras, 3) positions and (n, cameras, 3, 3) rotations of `camera_at`."""
    rows = matrix_from_wxyz(packed(body.wxyz)).reshape(-1, 3)
    offsets_m = rows @ np.array([mount.offset_body_m for mount in mounts]).T
    cameras_m = body.positions_m[:, None] + offsets_m.reshape(len(body), 3, -1).swapaxes(1, 2)
    rotations = np.empty((*cameras_m.shape, 3))
    for number, mount in enumerate(mounts):
        carrier = _gimbal(mount, body.yaw_rad).reshape(-1, 3) if mount.stabilised else rows
        rotations[:, number] = (carrier @ _aim(mount)).reshape(-1, 3, 3)
    return packed(cameras_m), rotations


def _gimbal(mount: Mount, yaw_rad: Floats) -> Floats:
    """Return the (n, 3, 3) rotations of a level carrier that follows the body's yaw."""
    heading_rad = yaw_from_bearing(yaw_rad) if mount.yaw_as_bearing else yaw_rad
    return matrix_from_wxyz(wxyz_from_yaw(heading_rad))


@lru_cache(maxsize=64)
def _aim(mount: Mount) -> Floats:
    """Return the camera's rotation on a carrier that is level and faces +x."""
    yaw_rad = math.pi / 2 if mount.stabilised and mount.yaw_as_bearing else 0.0
    return mount.camera_at(Pose.level(np.zeros(3), yaw_rad)).rotation_scene_camera


def _edges(mounts: tuple[Mount, ...]) -> Floats:
    """Return each picture's left, right, top and bottom edge, at a depth of 1."""
    lenses = (mount.intrinsics for mount in mounts)
    return np.array(
        [
            [-k.cx / k.fx, (k.width - k.cx) / k.fx, -k.cy / k.fy, (k.height - k.cy) / k.fy]
            for k in lenses
        ]
    )


def _focal_px(mount: Mount) -> float:
    """Return the shorter focal length of the picture as the policy gets it."""
    lens = mount.intrinsics
    width, height = mount.delivered_size or (lens.width, lens.height)
    return min(lens.fx * width / lens.width, lens.fy * height / lens.height)


@jit()
def _depths_m(cameras_m: Floats, rotations: Floats, edges: Floats, points_m: Floats) -> Floats:
    """Return each point's depth in each picture, or infinity if it is outside the picture."""
    depths_m = np.full((len(cameras_m), len(edges), len(points_m)), np.inf)
    for row in range(len(cameras_m)):
        for camera in range(len(edges)):
            eye_m, axes = cameras_m[row, camera], rotations[row, camera]
            left, right, top, bottom = edges[camera]
            for point in range(len(points_m)):
                x = y = z = 0.0
                for axis in range(3):
                    gap_m = points_m[point, axis] - eye_m[axis]
                    x += gap_m * axes[axis, 0]
                    y += gap_m * axes[axis, 1]
                    z += gap_m * axes[axis, 2]
                if z > 0 and left * z <= x <= right * z and top * z <= y <= bottom * z:
                    depths_m[row, camera, point] = z
    return depths_m
