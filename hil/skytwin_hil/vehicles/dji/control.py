"""Flying a DJI aircraft from take-off to landing, and noticing when it is no longer ours."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.dji.authority import TRIGGER, Authority
from skytwin_hil.vehicles.dji.gimbal import Gimbal
from skytwin_hil.vehicles.dji.navigation import Navigation
from skytwin_hil.vehicles.dji.position_controller import BRAKE, Rates, rates
from skytwin_hil.vehicles.offboard.aircraft import MAY_BE_ARMED, Telemetry
from skytwin_hil.vehicles.offboard.settings import Safety
from skytwin_hil.vehicles.ros2.subscriptions import BEAT_S, RosBus, stamped_now
from skytwin_hil.vehicles.setpoint_generator import TrajectorySetpoint
from skytwin_replay.episode.episode import Event, Layer
from skytwin_replay.episode.flight_modes import dji_mode_name

_SETPOINTS = "flight_control_setpoint_ENUvelocity_yawrate"
_TAKE_OFF, _LAND, _CONFIRM_LANDING = "takeoff", "land", "start_confirm_landing"
_TAKING_OFF = {"Motors starting", "Takeoff", "Assisted takeoff"}
_LANDING = {"Land", "Forced landing"}
_IGNORES_VELOCITY = {"Manual", "Attitude", "Hotpoint", "Return", *_LANDING}
"""The modes in which it ignores velocities, although the wrapper reports no failure."""

_EXPLAINED_S = 0.3
"""A takeover changes the mode too, and the new mode may be reported first."""
_START_S, _TAKE_OFF_S, _BRAKE_S, _CONFIRM_S = 10.0, 20.0, 8.0, 4.0
_BRAKED_M_S = 0.5
_PAUSE_BELOW_M, _PAUSE_M_S, _PAUSE_S = 1.2, 0.1, 1.0

_Phase = Literal["idle", "take-off", "flight", "landing"]


class DjiControl:
    def __init__(
        self,
        bus: RosBus,
        navigation: Navigation,
        authority: Authority,
        gimbal: Gimbal | None,
        safety: Safety,
    ) -> None:
        self._bus, self._navigation, self._authority = bus, navigation, authority
        self._gimbal, self._safety = gimbal, safety
        self.events: list[Event] = []
        self._phase: _Phase = "idle"
        self._setpoint: TrajectorySetpoint | None = None
        self._setpoint_s = self._mode_s = self._asked_s = self._sinking_s = 0.0
        self._mode, self.motors_are_on = "", False
        self._display = bus.listen("display_mode", "psdk_interfaces/msg/DisplayMode", self._on_mode)
        self._height = bus.listen("height_above_ground", "std_msgs/msg/Float32")
        self.feeds = [self._display]
        bus.will_publish(_SETPOINTS, "sensor_msgs/msg/Joy")
        for service in (_TAKE_OFF, _LAND, _CONFIRM_LANDING):
            bus.will_call(service, TRIGGER)
        bus.on_beat = self._beat

    @property
    def telemetry(self) -> Telemetry:
        assert self._navigation.telemetry
        return replace(self._navigation.telemetry, taking_off=self._phase == "take-off")

    def engage(self, check_wanted: Callable[[], None]) -> None:
        """Take off, and return as the motors start. A takeover ends the flight, with no error."""
        if self._gimbal:
            self._gimbal.point(self.telemetry.pose.yaw_rad)
        self._authority.obtain()
        # From here on, to be blind to a takeover is to have no telemetry.
        self._navigation.vital += [self._authority.owner, self._authority.sticks]
        self._phase, self._asked_s = "take-off", self._bus.now_s
        self._bus.run(BEAT_S)
        check_wanted()
        if self._phase == "take-off":
            self._start_motors()

    def send(self, setpoint: TrajectorySetpoint) -> None:
        self._setpoint, self._setpoint_s = setpoint, self._bus.now_s

    def hold(self) -> None:
        """Stop, and go on sending zeros: it has no hold mode, and silence may not be safe."""
        if self._phase == "take-off":
            self.release()
            raise SkyTwinError("A take-off cannot be called back, so the remote has control.")
        self._setpoint = None
        self._bus.until(lambda: self._phase != "flight" or self._is_slow(), _BRAKE_S)
        self._must_be_ours("A hold")
        if not self._is_slow():
            self.release()
            raise SkyTwinError(f"It has not stopped after {_BRAKE_S:g} s of being told to.")

    def land(self) -> None:
        self._bus.run(BEAT_S)
        self._must_be_ours("A landing")
        self._phase, self._asked_s, self._sinking_s = "landing", self._bus.now_s, self._bus.now_s
        if not (
            self._bus.call(_LAND).success
            and self._bus.until(lambda: self._mode in _LANDING, _CONFIRM_S)
        ):
            self.release()
            raise SkyTwinError("The aircraft did not begin to land. Its remote may show why.")

    def release(self) -> None:
        """Brake, and give control authority back."""
        if self._phase == "flight" and self._authority.is_ours:
            self._publish(BRAKE)  # The last velocity must not be left standing.
        self._phase = "idle"
        self._authority.release()

    def _start_motors(self) -> None:
        def has_begun() -> bool:
            return self.motors_are_on or self._mode in _TAKING_OFF or self._phase == "idle"

        def is_refused() -> bool:
            return answer.done() and not answer.result().success

        answer = self._bus.ask(_TAKE_OFF)
        self._bus.until(lambda: has_begun() or is_refused(), _START_S)
        if has_begun():
            return
        if is_refused():
            raise SkyTwinError("The aircraft refused to take off. Its remote may show why.")
        raise SkyTwinError(
            f"Commands were not followed: it showed no take-off within {_START_S:g} s of being "
            f"asked. {MAY_BE_ARMED}"
        )

    def _must_be_ours(self, what: str) -> None:
        if self._phase != "flight":
            raise SkyTwinError(f"{what} was not commanded: the aircraft is no longer ours.")

    def _is_slow(self) -> bool:
        return float(np.linalg.norm(self.telemetry.velocity_m_s)) < _BRAKED_M_S

    def _is_low(self) -> bool:
        return bool(self._height.latest and self._height.latest.data < _PAUSE_BELOW_M)

    def _has_taken_off(self) -> bool:
        return self.telemetry.airborne and self._mode not in _TAKING_OFF and self._is_slow()

    def _beat(self) -> None:
        self._note_motors()
        self._authority.keep_releasing()
        if self._phase == "landing" and not self.telemetry.airborne:
            self.release()
        if self._phase != "idle" and (ending := self._ending()):
            self.release()
            self.events.append(Event(self._bus.now_s, *ending))
        if self._phase == "take-off" and self._has_taken_off():
            self._phase = "flight"
        if self._phase == "flight":
            now_s, setpoint = self._bus.now_s, self._setpoint
            wanted = setpoint and rates(
                setpoint, self._setpoint_s, self.telemetry, now_s, self._safety
            )
            self._publish(wanted or BRAKE)
        elif self._phase == "landing":
            self._confirm_if_paused()

    def _ending(self) -> tuple[str, str, Layer | None] | None:
        bus, authority, mode = self._bus, self._authority, self._mode
        if not authority.has_remote:
            return "safety_stop", "The aircraft lost its remote.", "link"
        if not authority.is_ours and mode == "Forced landing" and self._phase != "landing":
            return "safety_stop", "The aircraft's failsafe took over, to land.", "vehicle"
        if not authority.is_ours:
            return "takeover", "Control authority went back to the remote.", None
        if authority.stick_has_moved:
            return "takeover", "The pilot moved a stick, so control authority was given back.", None
        if bus.age_s(oldest := max(self._navigation.vital, key=bus.age_s)) > self._safety.lost_s:
            return "link_lost", bus.why_silent(oldest), "link"
        if how := self._not_following():
            return "safety_stop", f"Commands were not followed: {how}.", "vehicle"
        return None

    def _not_following(self) -> str | None:
        now_s, mode, is_landing = self._bus.now_s, self._mode, self._phase == "landing"
        ignores_velocity = mode in (
            _IGNORES_VELOCITY - _LANDING if is_landing else _IGNORES_VELOCITY
        )
        if ignores_velocity and now_s - self._mode_s > _EXPLAINED_S:
            return f"it went into {mode} mode"
        if self._phase == "take-off" and now_s - self._asked_s > _TAKE_OFF_S:
            return f"it had not finished its take-off after {_TAKE_OFF_S:g} s"
        idle_s = now_s - max(self._asked_s, self._mode_s)
        if is_landing and mode not in _LANDING and idle_s > _CONFIRM_S:
            return "it is no longer landing"
        return None

    def _confirm_if_paused(self) -> None:
        """Confirm a landing that has stopped about 0.7 m up to ask. It is never forced."""
        if (
            not self._is_low()
            or self._mode != "Land"
            or abs(self.telemetry.velocity_m_s[2]) > _PAUSE_M_S
        ):
            self._sinking_s = max(self._sinking_s, self._bus.now_s)
        elif self._bus.now_s - self._sinking_s > _PAUSE_S:
            self._sinking_s = math.inf
            self._bus.ask(_CONFIRM_LANDING)

    def _publish(self, wanted: Rates) -> None:
        self._bus.publish(_SETPOINTS, header=stamped_now(), axes=list(wanted))

    def _note_motors(self) -> None:
        status = self._navigation.status.latest
        if status and bool(status.flight_status) != self.motors_are_on:
            self.motors_are_on = not self.motors_are_on
            self.events.append(
                Event(self._bus.now_s, "armed" if self.motors_are_on else "disarmed")
            )

    def _on_mode(self, message: Any) -> None:
        mode = dji_mode_name(message.display_mode)
        if (self._mode, mode) == ("Land", "Forced landing") and self._is_low():
            return  # Every landing ends in that mode, once it is confirmed.
        if mode != self._mode:
            self._mode, self._mode_s = mode, self._bus.now_s
            self.events.append(Event(self._mode_s, "mode", mode))
