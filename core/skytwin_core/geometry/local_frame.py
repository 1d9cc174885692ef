"""An autopilot's own east, north, up frame, and how it lies in a scene."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skytwin_core.geometry.geodesic import WGS84, Earth
from skytwin_core.geometry.georeference import Georeference
from skytwin_core.geometry.transforms import Pose, matrix_from_wxyz, wxyz_from_yaw
from skytwin_core.utils.arrays import Floats, Vec3

SOMEWHERE = Georeference(
    "+proj=tmerc +lat_0=47.397742 +lon_0=8.545594 +ellps=WGS84 +units=m", (0.0, 0.0, 488.0)
)
"""For simulating GPS in a scene with no georeference: PX4's usual home, with +y to the north."""

PX4_EARTH_RADIUS_M = 6_371_000.0
_PROBE_M = 100.0


@dataclass(frozen=True)
class LocalFrame:
    """An east, north, up frame about a point on the Earth.

    Distances and bearings from its origin are true (azimuthal equidistant).
    """

    origin: Vec3
    """Latitude and longitude in degrees, and height in metres."""
    on_sphere: bool = False
    """PX4 takes the Earth for a sphere, so its metres are out by some tenths of a percent."""
    radius_m: float = PX4_EARTH_RADIUS_M
    """That sphere's radius."""

    def geodetic(self, position_enu_m: Floats) -> Vec3:
        """Return the latitude, longitude and height of a position in this frame."""
        east_m, north_m, up_m = position_enu_m.tolist()
        with np.errstate(invalid="ignore"):
            latitude_rad, gained_rad = self._earth.onwards(
                np.radians(self.origin[0]), math.atan2(east_m, north_m), math.hypot(east_m, north_m)
            )
            longitude_deg = self.origin[1] + np.degrees(gained_rad)
            longitude_deg -= 360 * np.round(longitude_deg / 360)
        return math.degrees(latitude_rad), float(longitude_deg), self.origin[2] + up_m

    def position_enu_m(self, geodetic: Floats) -> Floats:
        """Return the position of one (latitude, longitude, height), or of rows of them."""
        latitude, longitude, height_m = np.array(geodetic, dtype=np.float64).T
        with np.errstate(invalid="ignore"):
            bearing_rad, far_m = self._earth.between(
                *map(np.radians, (self.origin[0], latitude, longitude - self.origin[1]))
            )
        east_m, north_m = far_m * np.sin(bearing_rad), far_m * np.cos(bearing_rad)
        return np.stack([east_m, north_m, height_m - self.origin[2]], axis=-1)

    @property
    def _earth(self) -> Earth:
        return Earth(self.radius_m) if self.on_sphere else WGS84


@dataclass(frozen=True, eq=False)
class SceneFromLocal:
    """The transform from a local east, north, up frame to the scene's. Up is up in both."""

    axes: Floats
    """(3, 3): a local metre along each axis, as a column in the scene frame."""
    origin_m: Floats

    @staticmethod
    def on_earth(frame: LocalFrame, georeference: Georeference) -> "SceneFromLocal":
        """Return the transform through the Earth, allowing for grid north and both maps' scales."""
        probes_m = _PROBE_M * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
        seen_m = georeference.position_m(np.array([frame.geodetic(p) for p in probes_m]))
        return SceneFromLocal((seen_m[1:4] - seen_m[4:]).T / (2 * _PROBE_M), seen_m[0])

    @staticmethod
    def at(origin_m: Floats, georeference: Georeference) -> "SceneFromLocal":
        """Return the transform from the frame that has its origin at a point of the scene."""
        return SceneFromLocal.on_earth(LocalFrame(georeference.geodetic(origin_m)), georeference)

    @staticmethod
    def joining(local: Pose, scene: Pose) -> "SceneFromLocal":
        """Return the transform that maps a local position and heading onto those in the scene."""
        axes = matrix_from_wxyz(wxyz_from_yaw(scene.yaw_rad - local.yaw_rad))
        return SceneFromLocal(axes, scene.position_m - axes @ local.position_m)

    @cached_property
    def turn_rad(self) -> float:
        """The angle to add to a local yaw to get the yaw in the scene."""
        return math.atan2(self.axes[1, 0] - self.axes[0, 1], self.axes[0, 0] + self.axes[1, 1])

    @cached_property
    def inverse(self) -> "SceneFromLocal":
        """The transform from the scene to the local frame."""
        axes = np.linalg.inv(self.axes)
        return SceneFromLocal(axes, -axes @ self.origin_m)

    def shifted(self, offset_m: Floats) -> "SceneFromLocal":
        return SceneFromLocal(self.axes, self.origin_m + offset_m)

    def position_m(self, local_m: Floats) -> Floats:
        """Return a local position in the scene. Like `vector` and `wxyz`, it also takes rows."""
        return self.vector(local_m) + self.origin_m

    def vector(self, local: Floats) -> Floats:
        return local @ self.axes.T

    def wxyz(self, local_wxyz: Floats) -> Floats:
        return local_wxyz @ self._turning

    def pose(self, local: Pose) -> Pose:
        return Pose(self.position_m(local.position_m), self.wxyz(local.wxyz))

    @cached_property
    def _turning(self) -> Floats:
        """The matrix that multiplies a quaternion by the quaternion of `turn_rad`."""
        c, s = math.cos(self.turn_rad / 2), math.sin(self.turn_rad / 2)
        return np.array([[c, 0, 0, s], [0, c, s, 0], [0, -s, c, 0], [-s, 0, 0, c]])
