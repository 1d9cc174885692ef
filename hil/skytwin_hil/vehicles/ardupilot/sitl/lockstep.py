"""The simulator's side of ArduPilot's JSON interface: pulses in, the true state out."""

import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from skytwin_core.geometry.local_frame import LocalFrame, SceneFromLocal
from skytwin_core.geometry.ned import swap_attitude, swap_world
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.airframe import Airframe
from skytwin_hil.vehicles.ardupilot.autopilot import EARTH_RADIUS_M
from skytwin_hil.vehicles.ardupilot.sitl.frames import ThrustCurve, copter_frame
from skytwin_hil.vehicles.base import VehicleContext
from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.sitl.lockstep import Lockstep
from skytwin_hil.vehicles.sitl.process import AutopilotProcess
from skytwin_hil.vehicles.sitl.world import SimulatedAircraft

STEP_S = 0.0025
"""The period of its main loop. With a step that does not divide that, it never becomes armable."""

_STAMP_S = STEP_S + 1e-9
"""It rounds each step down to whole microseconds, so a step must never seem a little short."""
_PULSES = struct.Struct("<HHI16H")
_MAGICS = (18458, 29569)
# Its parser allows no space after a colon, and reads `true` as 0.
_STATE = (
    b'\n{"timestamp":%.9f,"imu":{"accel_body":[%.5f,%.5f,%.5f],"gyro":[%.6f,%.6f,%.6f]},'
    b'"position":[%.4f,%.4f,%.4f],"velocity":[%.4f,%.4f,%.4f],'
    b'"quaternion":[%.7f,%.7f,%.7f,%.7f],"no_time_sync":1}\n'
)
_LOOK_EVERY_S, _HUNG_S = 0.25, 10.0
"""These are on the wall clock."""


class CopterWorld(SimulatedAircraft):
    """The simulated aircraft that ArduCopter flies. It makes its own GPS, barometer and compass."""

    step_s = STEP_S

    def __init__(
        self,
        context: VehicleContext,
        airframe: Airframe,
        faults: FaultSchedule,
        ground_z_m: float | None,
    ) -> None:
        super().__init__(context, airframe, faults, ground_z_m)
        self._outputs = copter_frame(airframe).outputs
        latitude, longitude, height_m = self.georeference.geodetic(self.pose.position_m)
        origin = round(latitude, 7), round(longitude, 7), round(height_m, 2)
        self.home = LocalFrame(origin, on_sphere=True, radius_m=EARTH_RADIUS_M)
        to_enu = SceneFromLocal.on_earth(self.home, self.georeference).inverse
        # One linear map takes the position, the velocity and the attitude to north, east, down.
        self._to_ned, self._offset = np.zeros((10, 10)), np.zeros(10)
        self._to_ned[:3, :3] = self._to_ned[3:6, 3:6] = swap_world(to_enu.vector(np.eye(3)))
        self._to_ned[6:, 6:] = swap_attitude(to_enu.wxyz(np.eye(4)))
        self._offset[:3] = swap_world(to_enu.origin_m)

    def take_pulses(self, pulses_us: list[int], curve: ThrustCurve) -> None:
        self._motors = [curve.share(pulses_us[output]) for output in self._outputs]

    def state_message(self) -> bytes:
        state = self.state
        motion = np.dot((*state.position_m, *state.velocity_m_s, *state.wxyz), self._to_ned)
        imu = self._imu.read(self._inertial_frd())
        return _STATE % (self.steps * _STAMP_S, *imu, *(motion + self._offset).tolist())


class JsonLockstep(Lockstep):
    """A clock that steps the physics once for each packet of pulses, from ArduCopter's boot on."""

    def __init__(
        self, port: socket.socket, world: CopterWorld, curve: ThrustCurve, process: AutopilotProcess
    ) -> None:
        super().__init__(world)
        self._port, self._world, self._curve, self._process = port, world, curve, process
        self._frame: int | None = None
        self.before_step: Callable[[], None] = lambda: None
        port.settimeout(_LOOK_EVERY_S)

    def accept(self, wait_s: float) -> None:
        """Wait for its first packet."""
        if not self._await_pulses(wait_s):
            why = self._process.exit_description() or f"It was silent for {wait_s:g} s."
            raise SkyTwinError(f"ArduCopter did not start. {why}")

    def step(self) -> None:
        self.before_step()
        self._world.step()
        with suppress(OSError):
            self._port.send(self._world.state_message())
        if not self._await_pulses(_HUNG_S):
            raise LinkLostError("ArduCopter stopped answering the twin: it has hung or rebooted.")

    def _await_pulses(self, timeout_s: float) -> bool:
        """Take the next frame's pulses. While it waits for us it repeats a frame, which is old."""
        end_s = time.monotonic() + timeout_s
        while time.monotonic() < end_s:
            try:
                packet, sender = self._port.recvfrom(256)
            except OSError:
                if self._process.is_running:
                    continue
                return False
            magic, _, frame, *pulses_us = _PULSES.unpack_from(packet.ljust(_PULSES.size))
            if magic in _MAGICS and frame != self._frame:
                if self._frame is None:
                    self._port.connect(sender)
                self._frame = frame
                self._world.take_pulses(pulses_us, self._curve)
                return True
        return False
