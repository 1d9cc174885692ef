"""The simulator's side of PX4 SITL: each sensor sample moves PX4's clock, and is answered."""

import time
from collections import deque

from pymavlink.dialects.v20 import common as mavlink

from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.mavlink.connection import codec, only_id_in
from skytwin_hil.vehicles.mavlink.transport import Port, StreamPort, wait_for
from skytwin_hil.vehicles.px4.sim_sensors import SIMULATOR_IDS, STEP_S, STEP_US, Px4World
from skytwin_hil.vehicles.sitl.lockstep import Lockstep

# These are on the wall clock.
_FREE_WAIT_S = 0.004
_ANSWER_WAIT_S = 0.25
_LAST_WAIT_S = 5.0
_CATCH_UP_S = 1.0

# These are in simulated time.
_PING_S = 0.2
_OLDEST_S = 0.15

_BOOT_STEPS = 5000
_SILENT_STEPS = 100
_PROGRESS_IDS = (None, mavlink.MAVLINK_MSG_ID_PING, mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED)


class Px4Lockstep(Lockstep):
    """A clock that steps the physics, and waits for PX4 to answer each sensor sample.

    PX4 does not answer while it boots or when no controller runs, yet it needs time to pass. So an
    unanswered sample is followed by more, up to a limit.
    """

    def __init__(self, port: StreamPort, world: Px4World) -> None:
        super().__init__(world)
        self._port, self._world = port, world
        self._mav = codec(port, SIMULATOR_IDS)
        self._answered_step: int | None = None
        self._is_terminated = False
        self.tolerates_silence = False
        """Whether time goes on however long PX4 leaves the samples unanswered."""

    @property
    def is_silent(self) -> bool:
        """Whether PX4 has left so many samples unanswered that time has stopped for it."""
        missed = self._world.steps - (self._answered_step or 0)
        return missed > _SILENT_STEPS and not self._is_terminated

    def boot(self) -> None:
        while self._answered_step is None:
            self.step()

    def terminate(self) -> None:
        """Stop the motors, and from now on let time pass although PX4 does not answer."""
        self._is_terminated = True
        self._world.stop_motors()

    def step(self) -> None:
        world = self._world
        world.step()
        world.send_sensors(self._mav, world.steps - 1, with_truth=True)
        missed = world.steps - 1 - (self._answered_step or 0)
        booting = self._answered_step is None
        is_patient = self._is_terminated or self.tolerates_silence
        if is_patient or missed < (_BOOT_STEPS if booting else _SILENT_STEPS):
            self._await_answer(_FREE_WAIT_S if booting or missed else _ANSWER_WAIT_S)
        elif not self._await_answer(_LAST_WAIT_S):
            how = "never answered" if booting else "stopped answering"
            raise LinkLostError(
                f"PX4 {how} the twin's sensors: it has hung, or has terminated the flight."
            )

    def _await_answer(self, timeout_s: float) -> bool:
        world, end_s = self._world, time.monotonic() + timeout_s
        while data := self._port.read_within(end_s - time.monotonic()):
            for message in self._mav.parse_buffer(data) or ():
                if message.get_type() == "HIL_ACTUATOR_CONTROLS":
                    world.take_controls(message.controls)
                    self._answered_step = message.time_usec // STEP_US
            if (self._answered_step or 0) >= world.steps:
                return True
            if time.monotonic() > end_s:
                break
        return False


class PacedPort:
    """A port that makes simulated time wait for PX4's MAVLink threads, which are not in lockstep.

    On a busy machine they fall behind, and a tenth of a second without a core would look like a
    lost link to both sides. An answered ping shows that PX4 has read what we sent, and a recent
    position shows that its own sending is up to date. Injected faults are applied on top of this.
    """

    def __init__(self, port: Port, pings: bool = True) -> None:
        """Wrap a port. Leave out the `pings` where PX4 would forward them to a user's program."""
        self._port, self._mav, self._sends_pings = port, codec(port), pings
        self._unread: deque[bytes] = deque()
        self._pings, self._pinged_s = 0, 0.0
        self._answered: int | None = None
        self._position_s = 0.0
        self.write, self.keep_peer = port.write, port.keep_peer
        self.fileno, self.close = port.fileno, port.close

    def read(self) -> bytes:
        return self._unread.popleft() if self._unread else self._read_anew()

    def let_px4_catch_up(self, now_s: float) -> None:
        if now_s - self._pinged_s < _PING_S:
            return
        end_s = time.monotonic() + _CATCH_UP_S
        while not self._has_caught_up(now_s) and (left_s := end_s - time.monotonic()) > 0:
            if wait_for(self._port, left_s) and (data := self._read_anew()):
                self._unread.append(data)
        self._pings, self._pinged_s = self._pings + 1, now_s
        if self._sends_pings:
            self._mav.ping_send(0, self._pings, 0, 0)

    def still_reports(self, now_s: float) -> bool:
        """Return whether PX4 went on sending positions after its last answer to the sensors."""
        return now_s - self._position_s < 0.75 * _SILENT_STEPS * STEP_S

    def _has_caught_up(self, now_s: float) -> bool:
        has_read_ours = self._answered is None or self._answered >= self._pings
        return has_read_ours and now_s - self._position_s < _OLDEST_S

    def _read_anew(self) -> bytes:
        data = self._port.read()
        if data and only_id_in(data) in _PROGRESS_IDS:
            for message in self._mav.parse_buffer(data) or ():
                if message.get_type() == "LOCAL_POSITION_NED":
                    self._position_s = message.time_boot_ms / 1000
                elif message.get_type() == "PING" and message.target_system:
                    self._answered = message.seq
        return data
