"""The downward rangefinder, and the ring of distances that collision prevention reads."""

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.geometry.transforms import matrix_from_wxyz
from skytwin_hil.sim.sensors.companion import SensorModel
from skytwin_hil.sim.sensors.sampling import noise_of
from skytwin_hil.sim.sensors.surfaces import Surfaces
from skytwin_hil.vehicles.mavlink.connection import Message
from skytwin_hil.vehicles.sim.dynamics import State
from skytwin_hil.vehicles.sim.estimator import pose_of
from skytwin_hil.vehicles.sitl.sensor_settings import ObstacleSettings, RangefinderSettings

_SECTORS, _SECTOR_DEG, _RAYS_IN_SECTOR = 72, 5, 5
_UNKNOWN_CM = 65535
_NO_SIGNAL, _FULL_SIGNAL = 1, 100


class Rangefinder(SensorModel):
    """One ray along the body's downward axis, as DISTANCE_SENSOR."""

    def __init__(self, settings: RangefinderSettings, surfaces: Surfaces, seed: int) -> None:
        self._settings, self._surfaces, self.rate_hz = settings, surfaces, settings.rate_hz
        self._random = noise_of("rangefinder", seed)

    def message(self, now_s: float, state: State) -> Message:
        settings = self._settings
        range_m = self._surfaces.below_m(state.position_m, matrix_from_wxyz(np.array(state.wxyz)))
        is_seen = settings.min_m <= range_m <= settings.max_m
        range_m += self._random.normal(0, settings.noise_m)
        return mavlink.MAVLink_distance_sensor_message(
            time_boot_ms=round(now_s * 1000),
            min_distance=_cm(settings.min_m),
            max_distance=_cm(settings.max_m),
            current_distance=min(_cm(np.clip(range_m, 0, 650)), _cm(settings.max_m) + 1),
            type=mavlink.MAV_DISTANCE_SENSOR_LASER,
            id=0,
            orientation=mavlink.MAV_SENSOR_ROTATION_PITCH_270,
            covariance=min(_cm(settings.noise_m) ** 2, 254),
            signal_quality=_FULL_SIGNAL if is_seen else _NO_SIGNAL,
        )


class ObstacleRing(SensorModel):
    """The nearest surface in each sector of a level ring, as OBSTACLE_DISTANCE.

    The sectors run clockwise, and the first is centred on the nose. The ring stays level, so the
    ground is no obstacle when the aircraft tilts.
    """

    def __init__(self, settings: ObstacleSettings, surfaces: Surfaces, seed: int) -> None:
        self._settings, self._surfaces, self.rate_hz = settings, surfaces, settings.rate_hz
        self._random = noise_of("obstacles", seed)
        middles_deg = np.arange(_SECTORS) * _SECTOR_DEG
        spread_deg = ((np.arange(_RAYS_IN_SECTOR) + 0.5) / _RAYS_IN_SECTOR - 0.5) * _SECTOR_DEG
        self._clockwise_rad = np.radians(middles_deg[:, None] + spread_deg).ravel()
        self._is_unseen = np.minimum(middles_deg, 360 - middles_deg) > settings.fov_deg / 2

    def message(self, now_s: float, state: State) -> Message:
        settings, yaws_rad = self._settings, pose_of(state).yaw_rad - self._clockwise_rad
        rays = np.column_stack([np.cos(yaws_rad), np.sin(yaws_rad), np.zeros_like(yaws_rad)])
        ranges_m = self._surfaces.ranges_m(state.position_m, rays).reshape(_SECTORS, -1).min(axis=1)
        ranges_m += self._random.normal(0, settings.noise_m, _SECTORS)
        least_cm, most_cm = _cm(settings.min_m), _cm(settings.max_m)
        # An autopilot ignores a distance at the minimum, and takes one past the maximum for clear.
        ranges_cm = np.rint(100 * ranges_m).clip(least_cm + 1, most_cm + 1).astype(int)
        return mavlink.MAVLink_obstacle_distance_message(
            time_usec=round(now_s * 1e6),
            sensor_type=mavlink.MAV_DISTANCE_SENSOR_LASER,
            distances=np.where(self._is_unseen, _UNKNOWN_CM, ranges_cm).tolist(),
            increment=_SECTOR_DEG,
            min_distance=least_cm,
            max_distance=most_cm,
            frame=mavlink.MAV_FRAME_BODY_FRD,
        )


def _cm(metres: float) -> int:
    return round(100 * float(metres))
