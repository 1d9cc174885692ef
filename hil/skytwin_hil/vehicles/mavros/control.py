"""Control of PX4 through mavros.

`set_mode` only says that a request left, so `state` confirms each step. That comes once a second,
and may hide a takeover for as long. So a mode is asked for once, just after a new `state`.
"""

from collections.abc import Callable
from typing import Any

from skytwin_hil.vehicles.mavlink.offboard import OffboardControl
from skytwin_hil.vehicles.mavlink.status_texts import StatusTexts
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.px4.arming_checks import FAILSAFE_TEXT
from skytwin_hil.vehicles.ros2.subscriptions import ANSWER_S, RosBus, TopicState, stamped_now
from skytwin_hil.vehicles.setpoint_generator import TrajectorySetpoint

_SETPOINTS, _SET_MODE, _ARMING = "setpoint_raw/local", "set_mode", "cmd/arming"
_MODES = {
    "Altitude": "ALTCTL",
    "Position": "POSCTL",
    "Offboard": "OFFBOARD",
    "Hold": "AUTO.LOITER",
    "Return": "AUTO.RTL",
    "Land": "AUTO.LAND",
}
_NAMES = {theirs: name for name, theirs in _MODES.items()}
_LOCAL_FRAME, _POSITION_AND_YAW, _EVERYTHING = 1, 2552, 0

_STATE_S = 3.5
"""How long to wait for a `state`. Two in a row may be lost."""
_RECENT_S = 10.0


class MavrosControl(OffboardControl):
    def __init__(
        self, bus: RosBus, position: TopicState, telemetry: Callable[[], Telemetry], lost_s: float
    ) -> None:
        super().__init__(lambda: bus.now_s, telemetry)
        self._bus, self._position, self._lost_s = bus, position, lost_s
        self._texts, self._texts_reported = StatusTexts(), 0
        self.state = bus.listen("state", "mavros_msgs/msg/State", self._on_state, depth=10)
        bus.listen("statustext/recv", "mavros_msgs/msg/StatusText", self._on_text, depth=50)
        bus.will_publish(_SETPOINTS, "mavros_msgs/msg/PositionTarget")
        bus.will_call(_SET_MODE, "mavros_msgs/srv/SetMode")
        bus.will_call(_ARMING, "mavros_msgs/srv/CommandBool")
        bus.on_beat = self._beat

    def _transmit(self, setpoint: TrajectorySetpoint) -> None:
        self._bus.publish(_SETPOINTS, **_target(setpoint))

    def _await(self, done: Callable[[], object], timeout_s: float) -> bool:
        return self._bus.until(done, timeout_s)

    def _await_report(self) -> bool:
        old = self.state.latest
        came = self._bus.until(lambda: self.state.latest is not old, _STATE_S)
        return came and self.state.latest.connected

    def _ask_for(self, mode: str, settled: Callable[[], bool]) -> None:
        self._bus.ask(_SET_MODE, custom_mode=_MODES[mode])
        self._await(settled, _STATE_S)

    def _arm(self, check_wanted: Callable[[], None]) -> bool:
        """Ask PX4 to arm. `state` decides, as mavros reports a lost acknowledgement as failure."""
        check_wanted()
        answer = self._bus.ask(_ARMING, value=True)
        self._await(lambda: self.armed or answer.done(), ANSWER_S)
        if self._await(lambda: self.armed, _STATE_S):
            return True
        if not answer.done() or answer.result().success or not self._await_report():
            raise self._unconfirmed_arming()
        return self.armed

    def reasons(self, since_s: float) -> str:
        self._bus.run(0.5)  # Its words follow its refusal.
        since_s = min(since_s, self._bus.now_s - _RECENT_S)
        said = dict.fromkeys(f'it says "{e.text}"' for e in self._texts.whole if e.t_s >= since_s)
        return "; ".join(list(said)[-5:]) or "it gives no reason, which QGroundControl may show"

    def _beat(self) -> None:
        self._texts.finish_if_paused(self._bus.now_s)
        self._report_texts()
        if self._our_modes and (feed := self._too_silent()):
            self.lose("link_lost", self._bus.why_silent(feed), "link")
        self._repeat()

    def _too_silent(self) -> TopicState | None:
        """Return the topic that has been silent for too long, if there is one.

        If nothing at all has come for `loss_s`, PX4's failsafe may have started unseen.
        """
        position_s, state_s = self._bus.age_s(self._position), self._bus.age_s(self.state)
        is_streaming = self._sent_s is not None
        if is_streaming and (min(position_s, state_s) > self.loss_s or position_s > self._lost_s):
            return self._position
        return self.state if state_s > _STATE_S else None

    def _on_state(self, state: Any) -> None:
        if state.connected:
            mode = _NAMES.get(state.mode) or state.mode.removeprefix("AUTO.").capitalize()
            self._on_report(mode, state.armed, state.system_status)
        else:  # Such a message also says "disarmed", which it cannot know.
            self.lose("link_lost", "mavros has lost its link to PX4.", "link")

    def _on_text(self, message: Any) -> None:
        """Take a piece of a text. mavros does not pass on which pieces belong together."""
        piece = message.text
        self._texts.add(self._bus.now_s, piece, piece.startswith(FAILSAFE_TEXT), piece[-1:] == "\t")
        self._report_texts()

    def _report_texts(self) -> None:
        new, self._texts_reported = (
            self._texts.whole[self._texts_reported :],
            len(self._texts.whole),
        )
        self.events += new
        if any(event.text.startswith(FAILSAFE_TEXT) for event in new):
            self._failsafe()  # A short one can fall between two states.


def _target(setpoint: TrajectorySetpoint) -> dict[str, Any]:
    vectors = {
        "position": setpoint.position_m,
        "velocity": setpoint.velocity_m_s,
        "acceleration_or_force": setpoint.acceleration_m_s2,
    }
    has_rates = any((*setpoint.velocity_m_s, *setpoint.acceleration_m_s2, setpoint.yaw_rate_rad_s))
    return {name: dict(zip("xyz", vector, strict=True)) for name, vector in vectors.items()} | {
        "header": stamped_now(),
        "coordinate_frame": _LOCAL_FRAME,
        "type_mask": _EVERYTHING if has_rates else _POSITION_AND_YAW,
        "yaw": float(setpoint.yaw_rad),
        "yaw_rate": float(setpoint.yaw_rate_rad_s),
    }
