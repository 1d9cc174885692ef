"""Pinhole cameras, and how they sit on a drone. Camera axes are x right, y down, z forward."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from skytwin_core.geometry.transforms import Pose, matrix_from_wxyz, yaw_from_bearing
from skytwin_core.utils.arrays import Floats, Image, Vec3

Look = Literal["native", "huge-bench"]
"""`native` draws splats as they are. `huge-bench` draws spheres of base colour on black."""


@dataclass(frozen=True)
class Intrinsics:
    """A camera's image size, focal lengths and principal point, in pixels.

    The centre of the top-left pixel is at (0.5, 0.5).
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @staticmethod
    def from_fov(width: int, height: int, horizontal_fov_deg: float) -> "Intrinsics":
        focal = width / 2 / math.tan(math.radians(horizontal_fov_deg) / 2)
        return Intrinsics(width, height, focal, focal, width / 2, height / 2)

    def resized(self, width: int, height: int) -> "Intrinsics":
        """Return the intrinsics of the same view with another number of pixels."""
        x, y = width / self.width, height / self.height
        return Intrinsics(width, height, x * self.fx, y * self.fy, x * self.cx, y * self.cy)

    @property
    def vertical_fov_rad(self) -> float:
        return 2 * math.atan(self.height / 2 / self.fy)


@dataclass(frozen=True, eq=False)
class Camera:
    """A pinhole camera, placed in the scene."""

    intrinsics: Intrinsics
    rotation_scene_camera: Floats
    """(3, 3). Its columns are the camera's axes in the scene frame."""
    position_m: Floats
    look: Look = "native"
    near_m: float = 0.2

    @staticmethod
    def looking_at(
        intrinsics: Intrinsics, position_m: Floats, target_m: Floats, look: Look = "native"
    ) -> "Camera":
        """Return an upright camera aimed at a point. Looking straight down, +y is at the top."""
        x, y, z = target_m - position_m
        yaw = math.atan2(y, x) if x or y else math.pi / 2
        rotation = _aim(yaw, math.atan2(z, math.hypot(x, y)))
        return Camera(intrinsics, rotation, np.asarray(position_m, dtype=np.float64), look)

    def pixel_rays(self) -> Floats:
        """Return each pixel's direction in the scene, with unit z-depth, as (height, width, 3)."""
        lens = self.intrinsics
        x = (np.arange(lens.width) + 0.5 - lens.cx) / lens.fx
        y = (np.arange(lens.height) + 0.5 - lens.cy) / lens.fy
        right, down, forward = self.rotation_scene_camera.T
        return np.asarray(x[None, :, None] * right + y[:, None, None] * down + forward)


@dataclass(frozen=True)
class Mount:
    """A camera as fitted to the drone."""

    name: str
    intrinsics: Intrinsics
    pitch_deg: float = 0.0
    """Up is positive: -90 looks straight down, with the nose at the top of the image."""
    yaw_deg: float = 0.0
    """Left is positive."""
    offset_body_m: Vec3 = (0.0, 0.0, 0.0)
    stabilised: bool = True
    """A gimbal follows the body's yaw alone; a fixed mount rolls and pitches with it."""
    look: Look = "native"
    delivered_size: tuple[int, int] | None = None
    """The width and height to which frames are squashed before a policy sees them."""
    yaw_as_bearing: bool = False
    """The gimbal takes the body's yaw for a bearing, as in HUGE-Bench's `overall` obstacle runs."""

    def camera_at(self, body: Pose) -> Camera:
        """Return the camera in the scene when the drone has this pose."""
        yaw_rad, pitch_rad = math.radians(self.yaw_deg), math.radians(self.pitch_deg)
        if self.stabilised:
            heading_rad = yaw_from_bearing(body.yaw_rad) if self.yaw_as_bearing else body.yaw_rad
            rotation = _aim(heading_rad + yaw_rad, pitch_rad)
        else:
            rotation = matrix_from_wxyz(body.wxyz) @ _aim(yaw_rad, pitch_rad)
        position_m = body.position_m
        if any(self.offset_body_m):
            position_m = position_m + matrix_from_wxyz(body.wxyz) @ np.array(self.offset_body_m)
        return Camera(self.intrinsics, rotation, position_m, self.look)

    def deliver(self, image: Image) -> Image:
        """Return the image at the size at which a policy receives it."""
        import PIL.Image

        if self.delivered_size is None:
            return image
        picture = PIL.Image.fromarray(image)
        return np.array(picture.resize(self.delivered_size, PIL.Image.Resampling.BILINEAR))


def _aim(yaw_rad: float, pitch_rad: float) -> Floats:
    """Return the rotation whose columns are a camera's right, down and forward axes.

    It is written out for speed, because every frame needs it.
    """
    x, y = math.cos(yaw_rad), math.sin(yaw_rad)
    level, up = math.cos(pitch_rad), math.sin(pitch_rad)
    return np.array([[y, x * up, x * level], [-x, y * up, y * level], [0.0, -level, up]])
