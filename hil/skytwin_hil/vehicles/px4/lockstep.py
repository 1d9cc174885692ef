"""The simulator's side of PX4 SITL: each sensor sample moves PX4's clock, and is answered."""

import time
from collections.abc import Callable

from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.mavlink.connection import codec
from skytwin_hil.vehicles.mavlink.transport import Stream
from skytwin_hil.vehicles.px4.sim_sensors import SIMULATOR_IDS, STEP_S, STEP_US, World

# These are on the wall clock.
_FREE_WAIT_S = 0.004
_ANSWER_WAIT_S = 0.25
_LAST_WAIT_S = 5.0

_BOOT_STEPS = 5000
_SILENT_STEPS = 100


class Lockstep:
    """PX4 does not answer while it boots or when no controller runs, yet it needs time to pass.

    So an unanswered sample is followed by more, up to a limit.
    """

    def __init__(self, port: Stream, world: World) -> None:
        self._port, self._world = port, world
        self._mav = codec(port, SIMULATOR_IDS)
        self._due_s = 0.0
        self._answered_step: int | None = None

    @property
    def now_s(self) -> float:
        return self._world.steps * STEP_S

    def advance(self, duration_s: float, listen: Callable[[], None]) -> None:
        self._due_s = max(self._due_s, self.now_s - STEP_S) + duration_s
        while self.now_s < self._due_s - STEP_S / 2:
            self.step()
        listen()

    def boot(self) -> None:
        while self._answered_step is None:
            self.step()

    def step(self) -> None:
        world = self._world
        world.step()
        world.send_sensors(self._mav, world.steps - 1, with_truth=True)
        missed = world.steps - 1 - (self._answered_step or 0)
        booting = self._answered_step is None
        if missed < (_BOOT_STEPS if booting else _SILENT_STEPS):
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
