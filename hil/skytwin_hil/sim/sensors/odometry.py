"""Visual odometry: the true motion, with noise and drift. It does not look at pictures."""

import math

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_core.geometry.ned import swap_attitude, swap_body, swap_world
from skytwin_core.geometry.transforms import matrix_from_wxyz, wxyz_from_yaw
from skytwin_core.utils.arrays import vec3
from skytwin_hil.sim.sensors.companion import SensorModel
from skytwin_hil.sim.sensors.sampling import noise_of
from skytwin_hil.vehicles.mavlink.connection import Message
from skytwin_hil.vehicles.sim.dynamics import State
from skytwin_hil.vehicles.sim.vectors import to_body, turned, vec4
from skytwin_hil.vehicles.sitl.sensor_settings import OdometrySettings


class VisualOdometry(SensorModel):
    """ODOMETRY in a north, east, down frame whose origin is where the aircraft started.

    Each metre flown adds `drift` metres of error, in a level direction that the seed picks. The
    heading drifts with time, and turns all later motion with it.
    """

    frame: int = mavlink.MAV_FRAME_LOCAL_NED

    def __init__(self, settings: OdometrySettings, start: SceneFromLocal, seed: int) -> None:
        self._settings, self.rate_hz = settings, settings.rate_hz
        self._to_local, self._true_m, self._position_m = start.inverse, start.origin_m, np.zeros(3)
        self._random = noise_of("odometry", seed)
        side_rad = self._random.uniform(0, math.tau)
        self._drift = settings.drift * np.array([math.cos(side_rad), math.sin(side_rad), 0.0])

    def message(self, now_s: float, state: State) -> Message:
        settings, noise = self._settings, self._random.standard_normal((3, 3))
        yaw_error_rad, noise_rad = np.radians(
            [settings.yaw_drift_deg_s * now_s, settings.noise_deg]
        )
        skew = SceneFromLocal(matrix_from_wxyz(wxyz_from_yaw(yaw_error_rad)), np.zeros(3))
        moved_m = self._to_local.vector(state.position_m - self._true_m)
        self._true_m = np.array(state.position_m)
        self._position_m += skew.vector(moved_m) + self._drift * np.linalg.norm(moved_m)
        noisy_wxyz = np.array(turned(state.wxyz, vec3(noise_rad * noise[0])))
        velocity_m_s = to_body(state.wxyz, state.velocity_m_s) + settings.noise_m_s * noise[1]
        return mavlink.MAVLink_odometry_message(
            round(now_s * 1e6),
            self.frame,
            mavlink.MAV_FRAME_BODY_FRD,
            *swap_world(self._position_m + settings.noise_m * noise[2]),
            vec4(swap_attitude(skew.wxyz(self._to_local.wxyz(noisy_wxyz)))),
            *swap_body(velocity_m_s),
            *swap_body(np.array(state.rates_body_rad_s)),
            pose_covariance=_covariance(settings.noise_m, noise_rad),
            velocity_covariance=_covariance(settings.noise_m_s, 0.0),
            reset_counter=0,
            estimator_type=mavlink.MAV_ESTIMATOR_TYPE_VIO,
            quality=100,
        )


class FrdOdometry(VisualOdometry):
    """Visual odometry whose frame is called local FRD, the only one that ArduCopter takes."""

    frame = mavlink.MAV_FRAME_LOCAL_FRD


def _covariance(linear: float, angular: float) -> list[float]:
    """Return the upper triangle of the 6 × 6 covariance of these standard deviations."""
    return list(np.diag(np.repeat([linear, angular], 3) ** 2)[np.triu_indices(6)])
