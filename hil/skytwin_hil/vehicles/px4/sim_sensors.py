"""The twin as PX4's world: physics, and the sensors that PX4 reads it through."""

import math
from collections.abc import Callable, Iterator
from operator import add
from typing import Any

import numpy as np
from pygeomag import GeoMag

from skytwin_core.geometry.local_frame import LocalFrame, SceneFromLocal
from skytwin_core.geometry.ned import swap_attitude, swap_body, swap_world
from skytwin_core.utils.arrays import Floats, Vec3, vec3
from skytwin_hil.vehicles.airframe import Airframe
from skytwin_hil.vehicles.base import VehicleContext
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.faults.sensors import (
    FaultyGps,
    Freezer,
    height_bias_m,
    yaw_bias_rad,
)
from skytwin_hil.vehicles.sim.dynamics import State
from skytwin_hil.vehicles.sim.vectors import to_body
from skytwin_hil.vehicles.sitl.world import SimulatedAircraft, clamped

STEP_US = 4000
STEP_S = STEP_US / 1e6
SIMULATOR_IDS = (1, 51)

_FIELD_YEAR = 2025.0
_SLOW_EVERY, _GPS_EVERY = 5, 25
_IMU_FIELDS, _ALL_FIELDS = 0x003F, 0x1BFF
# Accelerometer, gyro, magnetometer, barometer. PX4 drops the last two if they have no noise.
_NOISE = np.array([*[0.05] * 3, *[0.003] * 3, *[0.002] * 3, 0.02])
_NOISE_STREAM = 0x53454E53


class Px4World(SimulatedAircraft):
    """The simulated aircraft that PX4 flies: motor commands in, sensor messages out."""

    step_s = STEP_S

    def __init__(
        self,
        context: VehicleContext,
        airframe: Airframe,
        faults: FaultSchedule,
        ground_z_m: float | None,
    ) -> None:
        super().__init__(context, airframe, faults, ground_z_m)
        self.send_battery: Callable[[float], None] = lambda charge: None
        """It reports the charge to PX4, whose simulator link has no message for that."""
        self._gps = FaultyGps(faults)
        settings, clock = faults.settings, faults.time_s
        self._magnetometer: Freezer[list[float]] = Freezer(settings.magnetometer.frozen, clock)
        self._barometer: Freezer[float] = Freezer(settings.barometer.frozen, clock)
        self._noise = _noise(context.seed)
        launch = LocalFrame(self.georeference.geodetic(self.way_m[0]))
        self._to_enu = SceneFromLocal.on_earth(launch, self.georeference).inverse
        field_gauss = _field_enu_gauss(launch.origin)
        self.declination_deg = math.degrees(math.atan2(field_gauss[0], field_gauss[1]))
        self._field_gauss = vec3(self._to_enu.inverse.vector(field_gauss))

    @property
    def state(self) -> State:
        return self._physics.state

    def take_controls(self, controls: list[float]) -> None:
        count = len(self._motors)
        self._motors = [min(value, 1.0) if value > 0 else 0.0 for value in controls[:count]]

    def send_sensors(self, mav: Any, since_step: int, with_truth: bool) -> None:
        """Send the sensor samples that are due. The IMU goes last, as it moves PX4's clock."""
        if self.steps // _GPS_EVERY > since_step // _GPS_EVERY:
            self._send_fix(mav, with_truth)
            self.send_battery(self._faults.settings.battery.charge(self._faults.time_s()))
        noise = next(self._noise)
        imu = self._imu.read(list(map(add, self._inertial_frd(), noise[:6])))
        field_gauss, pressure_hpa, fields = [0.0, 0.0, 0.0], 0.0, _IMU_FIELDS
        if self.steps // _SLOW_EVERY > since_step // _SLOW_EVERY:
            field_gauss = self._magnetometer.read(self._field_frd_gauss(noise[6:9]))
            pressure_hpa = self._barometer.read(self._pressure_hpa() + noise[9])
            fields = _ALL_FIELDS
        # PX4 ignores the height that goes with the pressure.
        sensed = (*imu, *field_gauss, pressure_hpa, 0.0, 0.0, 20.0)
        mav.hil_sensor_send(self.steps * STEP_US, *sensed, fields)

    def _field_frd_gauss(self, noise: list[float]) -> list[float]:
        half_rad = yaw_bias_rad(self._faults) / 2
        turn = math.cos(half_rad), 0.0, 0.0, math.sin(half_rad)
        x, y, z = to_body(self._physics.state.wxyz, to_body(turn, self._field_gauss))
        return list(map(add, (x, -y, -z), noise))

    def _pressure_hpa(self) -> float:
        height_m = self._physics.state.position_m[2] + self.georeference.origin_m[2]
        height_m += height_bias_m(self._faults)
        return float(1013.25 * max(1 - 2.25577e-5 * height_m, 0.0) ** 5.25588)

    def _send_fix(self, mav: Any, with_truth: bool) -> None:
        state = self._physics.state
        position_m, velocity_m_s = np.array(state.position_m), np.array(state.velocity_m_s)
        if with_truth:
            wxyz = swap_attitude(self._to_enu.wxyz(np.array(state.wxyz))).tolist()
            rates = swap_body(np.array(state.rates_body_rad_s)).tolist()
            place, speeds = self._on_earth(position_m, velocity_m_s)
            mav.hil_state_quaternion_send(
                self.steps * STEP_US, wxyz, *rates, *place, *speeds, 0, 0, 0, 0, 0
            )
        fix = self._gps.fix(position_m, velocity_m_s)
        if fix is None:
            mav.hil_gps_send(0, 0, 0, 0, 0, 65535, 65535, 0, 0, 0, 0, 65535, 0)
            return
        place, (north, east, down) = self._on_earth(*fix)
        speed, course = math.hypot(north, east), math.degrees(math.atan2(east, north)) % 360
        # PX4 reads these as accuracies in cm, not as dilutions.
        level_cm, vertical_cm, satellites = 30, 40, 14
        motion = (round(speed), north, east, down, int(course * 100))
        mav.hil_gps_send(0, 3, *place, level_cm, vertical_cm, *motion, satellites)

    def _on_earth(self, position_m: Floats, velocity_m_s: Floats) -> tuple[list[int], list[int]]:
        """Return a position and a velocity in MAVLink's units.

        Those are degrees times 1e7 and millimetres; and north, east and down in cm/s.
        """
        latitude, longitude, height_m = self.georeference.geodetic(position_m)
        ned_m_s = clamped(vec3(swap_world(self._to_enu.vector(velocity_m_s))), 300.0)
        place = [round(latitude * 1e7), round(longitude * 1e7), round(height_m * 1e3)]
        return place, [round(speed_m_s * 100) for speed_m_s in ned_m_s]


def _field_enu_gauss(geodetic: Vec3) -> Floats:
    """Return the Earth's magnetic field at a place, from the World Magnetic Model.

    With the wrong declination, PX4 flies askew with no error.
    """
    model = GeoMag(coefficients_file="wmm/WMM_2025.COF")
    field = model.calculate(geodetic[0], geodetic[1], geodetic[2] / 1000, _FIELD_YEAR)
    return swap_world(np.array([field.x, field.y, field.z]) / 1e5)


def _noise(seed: int) -> Iterator[list[float]]:
    random = np.random.default_rng([seed, _NOISE_STREAM])
    while True:
        yield from (random.standard_normal((250, len(_NOISE))) * _NOISE).tolist()
