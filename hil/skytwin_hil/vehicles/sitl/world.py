"""The twin as an autopilot's world: an aircraft's physics, at a place on the Earth."""

from dataclasses import replace

import numpy as np

from skytwin_core.geometry.local_frame import SOMEWHERE
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Vec3, vec3
from skytwin_hil.vehicles.airframe import Airframe
from skytwin_hil.vehicles.base import VehicleContext
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.faults.sensors import Freezer, imu_biases
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.offboard.transit import launch_site
from skytwin_hil.vehicles.sim.dynamics import State
from skytwin_hil.vehicles.sim.estimator import pose_of
from skytwin_hil.vehicles.sim.faulty_physics import FaultyPhysics
from skytwin_hil.vehicles.sim.vectors import plus

# An IMU's range. PX4 packs these into 16 bits without clamping, so a crash would wrap round.
_MOST_M_S2, _MOST_RAD_S = 150.0, 34.0


class SimulatedAircraft:
    """The aircraft that an autopilot flies. A subclass speaks that autopilot's protocol."""

    step_s: float

    def __init__(
        self,
        context: VehicleContext,
        airframe: Airframe,
        faults: FaultSchedule,
        ground_z_m: float | None,
    ) -> None:
        self.georeference = context.georeference or SOMEWHERE
        site = launch_site(context, ground_z_m)
        self.way_m = site.way_m
        self._physics = FaultyPhysics(airframe, faults, context.mesh, site.level_ground_z_m)
        self._physics.rest(Pose.level(site.way_m[0], context.start.yaw_rad))
        self._motors = [0.0] * len(airframe.rotors)
        self.steps = 0
        self._faults, self._touched = faults, False
        self._imu: Freezer[list[float]] = Freezer(faults.settings.imu.frozen, faults.time_s)

    @property
    def now_s(self) -> float:
        return self.steps * self.step_s

    @property
    def state(self) -> State:
        return self._physics.state

    @property
    def pose(self) -> Pose:
        return pose_of(self._physics.state)

    def with_truth(self, telemetry: Telemetry) -> Telemetry:
        """Return the telemetry with the true pose, and any contact, added."""
        return replace(telemetry, true=self.pose, touching=self._touched)

    def forget_touch(self) -> None:
        self._touched = False

    def step(self) -> None:
        self._physics.step(self._motors, self.step_s)
        self._touched |= self._physics.touching
        self.steps += 1

    def take_throttle(self) -> float | None:
        return self._physics.take_throttle()

    def stop_motors(self) -> None:
        self._motors = [0.0] * len(self._motors)

    def _inertial_frd(self) -> list[float]:
        """Return the accelerometer's reading, in m/s², and then the gyro's, in rad/s."""
        state, (bias_m_s2, bias_rad_s) = self._physics.state, imu_biases(self._faults)
        ax, ay, az = clamped(plus(state.specific_force_body_m_s2, 1.0, bias_m_s2), _MOST_M_S2)
        p, q, r = clamped(plus(state.rates_body_rad_s, 1.0, bias_rad_s), _MOST_RAD_S)
        return [ax, -ay, -az, p, -q, -r]


def clamped(vector: Vec3, limit: float) -> Vec3:
    if max(map(abs, vector)) <= limit:
        return vector
    return vec3(np.clip(vector, -limit, limit))
