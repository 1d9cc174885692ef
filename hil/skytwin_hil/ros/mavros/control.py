"""Taking control of PX4 through mavros, noticing when it is gone, and giving it back.

`set_mode` only says that a request left, so `state` confirms each step. That comes once a second,
and may hide a takeover for as long. So a mode is asked for once, just after a new `state`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from skytwin_hil.piloting.aircraft import Telemetry
from skytwin_hil.px4.refusals import FAILSAFE_TEXT
from skytwin_hil.ros.bus import Bus, Feed, stamped_now
from skytwin_hil.vehicles.pacing import Guidance
from skytwin_replay.episode import Event, Layer
from skytwin_scene.arrays import vec3
from skytwin_scene.errors import SkyTwinError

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
_FAILSAFES = (5, 6, 8)
"""MAV_STATE: critical, emergency and flight termination."""
_LOCAL_FRAME, _POSITION_AND_YAW, _EVERYTHING = 1, 2552, 0
_TEXT_CHUNK = 50

_LEAD_IN_S = 1.2
_STATE_S = 3.5
"""Two in a row may be lost."""
_BRAKE_S, _BRAKED_M_S = 2.0, 0.5
_RECENT_S = 10.0


class Control:
    def __init__(
        self, bus: Bus, position: Feed, telemetry: Callable[[], Telemetry], lost_s: float
    ) -> None:
        self._bus, self._position, self._telemetry, self._lost_s = bus, position, telemetry, lost_s
        self.news: list[Event] = []
        self.loss_s = 1.0
        """How long PX4 waits for a setpoint before its failsafe."""
        self.mode, self.armed = "", False
        self._ours: set[str] = set()
        """The modes that we have asked for. Any other means that control has gone."""
        self._sent_s: float | None = None
        self._standing: Guidance | None = None
        """What is sent on every beat, while the pilot waits for us."""
        self._said: list[Event] = []
        self._unfinished_text = ""
        self.state = bus.listen("state", "mavros_msgs/msg/State", self._on_state, depth=10)
        bus.listen("statustext/recv", "mavros_msgs/msg/StatusText", self._on_text, depth=50)
        bus.will_publish(_SETPOINTS, "mavros_msgs/msg/PositionTarget")
        bus.will_call(_SET_MODE, "mavros_msgs/srv/SetMode")
        bus.will_call(_ARMING, "mavros_msgs/srv/CommandBool")
        bus.on_beat = self._beat

    def engage(self, check_wanted: Callable[[], None]) -> None:
        began_s = self._sent_s = self._bus.now_s
        self._standing = self._here()
        try:
            self._bus.run(_LEAD_IN_S)
            if not self._hear_anew() or self.armed:
                raise SkyTwinError("It was not armed: mavros no longer shows it disarmed.")
            if not self._switch("Offboard"):
                raise SkyTwinError(f"PX4 refused to enter Offboard: {self._reasons(began_s)}.")
            check_wanted()
            if not self._arm():
                raise SkyTwinError(f"PX4 refused to arm: {self._reasons(began_s)}.")
        except SkyTwinError:
            self._back_out()
            raise
        finally:
            self._standing = None
        self._ours = {"Offboard"}
        self._judge(self.state.latest)

    def send(self, guidance: Guidance) -> None:
        """PX4 re-enters Offboard by itself when setpoints resume, so after a failsafe none may."""
        if self._sent_s is None:
            return
        gap_s, self._sent_s = self._bus.now_s - self._sent_s, self._bus.now_s
        if self._ours and gap_s > self.loss_s:
            self._lose("link_lost", f"No setpoint left for {gap_s:.1f} s.", "link")
        else:
            self._bus.publish(_SETPOINTS, **_target(guidance))

    def hold(self) -> None:
        """It brakes first, in Offboard, since Hold takes twice the distance to stop."""

        def is_slow() -> bool:
            return float(np.linalg.norm(self._telemetry().velocity_m_s)) < _BRAKED_M_S

        self._standing = self._here() if self._telemetry().valid else None
        try:
            self._bus.until(lambda: not (self._standing and self._ours) or is_slow(), _BRAKE_S)
            self._hand_to("Hold")
        finally:
            self._sent_s = self._standing = None

    def land(self) -> None:
        self._hand_to("Land")

    def _hand_to(self, mode: str) -> None:
        began_s = self._bus.now_s
        if not (self._ours and self._hear_anew() and self._ours):
            raise SkyTwinError(f"{mode} was not commanded, since PX4 is no longer ours to command.")
        self._ours.add(mode)
        if not self._switch(mode):
            raise SkyTwinError(f"PX4 did not enter {mode}: {self._reasons(began_s)}.")
        self._ours &= {mode}

    def _hear_anew(self) -> bool:
        old = self.state.latest
        came = self._bus.until(lambda: self.state.latest is not old, _STATE_S)
        return came and self.state.latest.connected

    def _switch(self, mode: str) -> bool:
        was_ours = bool(self._ours)
        self._bus.ask(_SET_MODE, custom_mode=_MODES[mode])
        self._bus.until(lambda: self.mode == mode or (was_ours and not self._ours), _STATE_S)
        return self.mode == mode

    def _arm(self) -> bool:
        accepted = self._bus.call(_ARMING, value=True).success
        return bool(accepted) and self._bus.until(lambda: self.armed, _STATE_S)

    def _back_out(self) -> None:
        """Left in Offboard with no stream, it could not be armed again."""
        if self.mode == "Offboard" and self._hear_anew() and self.mode == "Offboard":
            self._switch("Hold")
        self._sent_s = None

    def _reasons(self, since_s: float) -> str:
        self._bus.run(0.5)  # Its words follow its refusal.
        since_s = min(since_s, self._bus.now_s - _RECENT_S)
        said = dict.fromkeys(f'it says "{e.text}"' for e in self._said if e.t_s >= since_s)
        return "; ".join(list(said)[-5:]) or "it gives no reason, which QGroundControl may show"

    def _here(self) -> Guidance:
        pose = self._telemetry().pose
        return Guidance(vec3(pose.position_m), pose.yaw_rad)

    def _beat(self) -> None:
        if self._ours and (feed := self._too_silent()):
            self._lose("link_lost", self._bus.why_silent(feed), "link")
        if self._standing:
            self.send(self._standing)

    def _too_silent(self) -> Feed | None:
        """If nothing at all has come for `loss_s`, PX4's failsafe may have started unseen."""
        position_s, state_s = self._bus.age_s(self._position), self._bus.age_s(self.state)
        is_streaming = self._sent_s is not None
        if is_streaming and (min(position_s, state_s) > self.loss_s or position_s > self._lost_s):
            return self._position
        return self.state if state_s > _STATE_S else None

    def _lose(self, ending: str, text: str, layer: Layer | None = None) -> None:
        if self._ours:
            self.news.append(Event(self._bus.now_s, ending, text, layer))
            self._ours, self._sent_s = set(), None

    def _on_state(self, state: Any) -> None:
        if not state.connected:  # Such a message also says "disarmed", which it cannot know.
            return self._lose("link_lost", "mavros has lost its link to PX4.", "link")
        now_s = self._bus.now_s
        mode = _NAMES.get(state.mode) or state.mode.removeprefix("AUTO.").capitalize()
        if mode != self.mode:
            self.news.append(Event(now_s, "mode", mode))
        if state.armed != self.armed:
            self.news.append(Event(now_s, "armed" if state.armed else "disarmed"))
        self.mode, self.armed = mode, state.armed
        return self._judge(state) if self._ours else None

    def _judge(self, state: Any) -> None:
        if state.system_status in _FAILSAFES:
            self._failsafe()
        elif not self.armed and "Land" in self._ours:
            self._ours = set()
        elif not self.armed:
            self._lose("takeover", "PX4 was disarmed.")
        elif self.mode not in self._ours:
            self._lose("takeover", f"PX4 was switched to {self.mode}.")

    def _failsafe(self) -> None:
        text = "PX4's failsafe took over" + ("" if self.mode in self._ours else f", in {self.mode}")
        if self._telemetry().valid:
            self._lose("safety_stop", f"{text}.", "vehicle")
        else:
            self._lose("safety_stop", f"{text}: it had lost its position.", "estimator")

    def _on_text(self, message: Any) -> None:
        """mavros passes on the pieces of a long text one by one. A full piece is never the last."""
        self._unfinished_text += message.text
        if len(message.text) < _TEXT_CHUNK:
            event = Event(self._bus.now_s, "message", self._unfinished_text.strip())
            self._unfinished_text = ""
            self._said.append(event)
            self.news.append(event)
            if event.text.startswith(FAILSAFE_TEXT):  # A short one can fall between two states.
                self._failsafe()


def _target(guidance: Guidance) -> dict[str, Any]:
    vectors = {
        "position": guidance.position_m,
        "velocity": guidance.velocity_m_s,
        "acceleration_or_force": guidance.acceleration_m_s2,
    }
    has_rates = any((*guidance.velocity_m_s, *guidance.acceleration_m_s2, guidance.yaw_rate_rad_s))
    return {name: dict(zip("xyz", vector, strict=True)) for name, vector in vectors.items()} | {
        "header": stamped_now(),
        "coordinate_frame": _LOCAL_FRAME,
        "type_mask": _EVERYTHING if has_rates else _POSITION_AND_YAW,
        "yaw": float(guidance.yaw_rad),
        "yaw_rate": float(guidance.yaw_rate_rad_s),
    }
