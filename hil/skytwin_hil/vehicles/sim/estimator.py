"""Where the built-in autopilot believes that it is, when its sensors have faults."""

import math

import numpy as np

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.faults.schedule import FaultSchedule, changes_of
from skytwin_hil.vehicles.faults.sensors import FaultyGps, Freezer, height_bias_m, yaw_bias_rad
from skytwin_hil.vehicles.faults.settings import VehicleFaults
from skytwin_hil.vehicles.sim.dynamics import State
from skytwin_hil.vehicles.sim.vectors import ZERO, plus


class Estimator:
    """An estimate that takes on each sensor's whole error, with no filter to reject it.

    Its velocity, tilt and body rates are true.
    """

    def __init__(self, faults: FaultSchedule) -> None:
        check_sensors(faults.settings)
        self._faults, self._gps = faults, FaultyGps(faults)
        self._barometer: Freezer[float] = Freezer(faults.settings.barometer.frozen, faults.time_s)
        self._compass: Freezer[float] = Freezer(faults.settings.magnetometer.frozen, faults.time_s)
        self.is_exact = not faults.has("gps", "barometer", "magnetometer")
        self._error_m, self._error_rad = ZERO, 0.0

    def sense(self, state: State) -> None:
        """Read the sensors. Their errors stand until the next reading."""
        if self.is_exact:
            return
        true = pose_of(state)
        fix = self._gps.fix(true.position_m, np.array(state.velocity_m_s))
        assert fix, "see `check_sensors`"
        z_m, yaw_rad = state.position_m[2], true.yaw_rad
        too_high_m = self._barometer.read(z_m + height_bias_m(self._faults)) - z_m
        self._error_m = vec3(fix[0] - true.position_m + (0, 0, too_high_m))
        self._error_rad = self._compass.read(yaw_rad + yaw_bias_rad(self._faults)) - yaw_rad

    def believed(self, state: State) -> State:
        """Return the state as the autopilot has it."""
        if self.is_exact:
            return state
        w, x, y, z = state.wxyz
        cos, sin = math.cos(self._error_rad / 2), math.sin(self._error_rad / 2)
        wxyz = cos * w - sin * z, cos * x - sin * y, cos * y + sin * x, cos * z + sin * w
        return state._replace(position_m=plus(state.position_m, 1.0, self._error_m), wxyz=wxyz)


def pose_of(state: State) -> Pose:
    return Pose(np.array(state.position_m), np.array(state.wxyz))


def check_sensors(faults: VehicleFaults, where: object = "The vehicle") -> None:
    """Raise for a fault that acts only through an inertial filter, which this estimator lacks."""
    key = "gps.lost" if faults.gps.lost else "imu" if changes_of("imu", faults.imu) else None
    if key:
        raise SkyTwinError(
            f"{where}: `{key}` has no meaning on the quadrotor, which does not navigate by an "
            "IMU. Leave it out, or use --vehicle px4."
        )
