"""Taking control of an autopilot, noticing when it is gone, and giving it back, on any link.

A request can be acknowledged and then refused, so only the autopilot's own report confirms a step.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.utils.arrays import vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.offboard.aircraft import MAY_BE_ARMED, Telemetry
from skytwin_hil.vehicles.setpoint_generator import TrajectorySetpoint
from skytwin_replay.episode.episode import Event, Layer

_FAILSAFES = (
    mavlink.MAV_STATE_CRITICAL,
    mavlink.MAV_STATE_EMERGENCY,
    mavlink.MAV_STATE_FLIGHT_TERMINATION,
)
_LEAD_IN_S = 1.2
"""PX4's guide asks for a second of setpoints before Offboard."""
_BRAKE_S, _BRAKED_M_S = 2.0, 0.5


class OffboardControl(ABC):
    """The part of `Control` that every link to a MAVLink autopilot shares.

    A subclass calls `_on_report` with each of its reports, and `_repeat` while it waits.
    """

    name = "PX4"
    offboard_mode, hold_mode = "Offboard", "Hold"
    """The modes in which it follows setpoints, and in which it hovers without any."""

    def __init__(self, now_s: Callable[[], float], telemetry: Callable[[], Telemetry]) -> None:
        self._now_s, self._telemetry = now_s, telemetry
        self.events: list[Event] = []
        self.loss_s = 1.0
        """How long the autopilot waits for a setpoint before it gives up."""
        self.mode, self.armed, self.in_failsafe = "", False, False
        self._our_modes: set[str] = set()
        """The modes that we have asked for. Any other means that control has gone."""
        self._sent_s: float | None = None
        """When the last setpoint left. It is None while no setpoint may leave."""
        self._repeated: TrajectorySetpoint | None = None
        """The setpoint that is repeated while the supervisor waits for a call to return."""
        self._engaged_s = 0.0

    def engage(self, check_wanted: Callable[[], None]) -> None:
        self._sent_s, self._repeated = self._now_s(), self._lead_in()
        try:
            self._enter_and_arm(check_wanted)
        except SkyTwinError:
            self._sent_s = None
            raise
        finally:
            self._repeated = None
        self._our_modes, self._engaged_s = {self.offboard_mode}, self._now_s()
        self._check_control()

    def send(self, setpoint: TrajectorySetpoint) -> None:
        """Send a setpoint, unless control has been lost.

        PX4 re-enters Offboard by itself when setpoints resume, so after a failsafe none may leave.
        """
        if self._sent_s is None:
            return
        gap_s, self._sent_s = self._now_s() - self._sent_s, self._now_s()
        if self._our_modes and gap_s > self.loss_s:
            self.lose("link_lost", f"No setpoint left for {gap_s:.1f} s.", "link")
        else:
            self._transmit(setpoint)

    def hold(self) -> None:
        """Brake in Offboard and then enter Hold, which alone takes twice the distance to stop."""

        def is_slow() -> bool:
            return float(np.linalg.norm(self._telemetry().velocity_m_s)) < _BRAKED_M_S

        self._repeated = self._here() if self._telemetry().valid else None
        try:
            self._await(lambda: not (self._repeated and self._our_modes) or is_slow(), _BRAKE_S)
            self._hand_to(self.hold_mode)
        finally:
            self._sent_s = self._repeated = None

    def land(self) -> None:
        self._hand_to("Land")

    def lose(self, ending: str, text: str, layer: Layer | None = None) -> None:
        """Report that control has been lost, and stop sending setpoints."""
        if self._our_modes:
            self.events.append(Event(self._now_s(), ending, text, layer))
            self._our_modes, self._sent_s = set(), None

    @abstractmethod
    def _transmit(self, setpoint: TrajectorySetpoint) -> None: ...

    @abstractmethod
    def _await(self, done: Callable[[], object], timeout_s: float) -> bool:
        """Let time pass until `done`, and return whether that came in time."""

    @abstractmethod
    def _await_report(self) -> bool:
        """Wait for the autopilot's next report of its mode."""

    @abstractmethod
    def _ask_for(self, mode: str, settled: Callable[[], bool]) -> None:
        """Request a mode, and wait a little for `settled` to come true."""

    @abstractmethod
    def _arm(self, check_wanted: Callable[[], None]) -> bool:
        """Arm, and return False if it refuses. Raise if the result is unknown."""

    @abstractmethod
    def reasons(self, since_s: float) -> str:
        """Return the autopilot's own reasons for refusing, from this time on, as a clause."""

    def _unconfirmed_arming(self) -> SkyTwinError:
        return SkyTwinError(f"{self.name} did not confirm arming. {MAY_BE_ARMED}")

    def _is_offboard(self) -> bool:
        return self.mode == self.offboard_mode

    def _lost_position(self) -> bool:
        return not self._telemetry().valid

    def _missed_setpoints(self) -> bool:
        """Return whether it has just reported missing setpoints, if the link passes that on."""
        return False

    def _enter_and_arm(self, check_wanted: Callable[[], None]) -> None:
        began_s = self._now_s()
        is_still_free = not self._await(lambda: self.armed, _LEAD_IN_S) and self._await_report()
        if not is_still_free or self.armed:
            raise SkyTwinError(
                f"It was not armed: {self.name} is silent, or someone else has armed it."
            )
        try:
            if not self._switch(self.offboard_mode):
                raise SkyTwinError(
                    f"{self.name} refused to enter {self.offboard_mode}: {self.reasons(began_s)}."
                )
            if not self._arm(check_wanted):
                raise SkyTwinError(f"{self.name} refused to arm: {self.reasons(began_s)}.")
        except SkyTwinError:
            self._leave_offboard()
            raise

    def _leave_offboard(self) -> None:
        """Left in Offboard with no stream, PX4 could not be armed, and SITL would fall silent."""
        if self._is_offboard() and self._await_report() and self._is_offboard():
            self._switch(self.hold_mode)

    def _hand_to(self, mode: str) -> None:
        # The pilot may have taken over since the last report, and must not be overruled.
        began_s = self._now_s()
        if not (self._our_modes and self._await_report() and self._our_modes):
            raise SkyTwinError(
                f"{mode} was not commanded, since {self.name} is no longer ours to command."
            )
        self._our_modes.add(mode)
        if not self._switch(mode):
            self._sent_s = None
            raise SkyTwinError(f"{self.name} did not enter {mode}: {self.reasons(began_s)}.")
        self._our_modes &= {mode}

    def _switch(self, mode: str) -> bool:
        was_ours = bool(self._our_modes)
        self._ask_for(mode, lambda: self.mode == mode or (was_ours and not self._our_modes))
        return self.mode == mode

    def _lead_in(self) -> TrajectorySetpoint | None:
        """Return the setpoint to repeat while it is being armed, if it needs one."""
        return self._here()

    def _repeat(self) -> None:
        if self._repeated:
            self.send(self._repeated)

    def _here(self) -> TrajectorySetpoint:
        pose = self._telemetry().pose
        return TrajectorySetpoint(vec3(pose.position_m), pose.yaw_rad)

    def _on_report(self, mode: str, armed: bool, system_status: int) -> None:
        if mode != self.mode:
            self.events.append(Event(self._now_s(), "mode", mode))
        if armed != self.armed:
            self.events.append(Event(self._now_s(), "armed" if armed else "disarmed"))
        self.mode, self.armed, self.in_failsafe = mode, armed, system_status in _FAILSAFES
        self._check_control()

    def _check_control(self) -> None:
        if self.in_failsafe:
            self._failsafe()
        elif not self.armed and "Land" in self._our_modes:
            self._our_modes = set()
        elif not self.armed:
            self.lose("takeover", f"{self.name} was disarmed.")
        elif self.mode not in self._our_modes:
            self.lose("takeover", f"{self.name} was switched to {self.mode}.")

    def _failsafe(self) -> None:
        if not self._our_modes:
            return
        text = f"{self.name}'s failsafe took over" + (
            "" if self.mode in self._our_modes else f", in {self.mode}"
        )
        if self._lost_position():
            self.lose("safety_stop", f"{text}: it had lost its position.", "estimator")
        elif self._sent_s is not None and self._missed_setpoints():
            self.lose("link_lost", f"{text}: setpoints were not reaching it.", "link")
        else:
            self.lose("safety_stop", f"{text}.", "vehicle")
