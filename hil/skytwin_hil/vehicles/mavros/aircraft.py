"""A PX4 behind mavros, as an `Aircraft`."""

import math
from typing import Any

import numpy as np

from skytwin_core.geometry.local_frame import LocalFrame
from skytwin_core.geometry.transforms import Pose, matrix_from_wxyz
from skytwin_core.utils.arrays import vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.mavlink.arming_checks import heartbeat_refusals
from skytwin_hil.vehicles.mavlink.client import message_id
from skytwin_hil.vehicles.mavlink.messages import RATES_HZ, hears_radio
from skytwin_hil.vehicles.mavros.control import MavrosControl
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.offboard.failsafes import Failsafes, radio_refusal
from skytwin_hil.vehicles.offboard.preflight import fix_refusal
from skytwin_hil.vehicles.px4.failsafes import (
    LOSS_PARAMETERS,
    PARAMETERS,
    STICK_PARAMETERS,
    briefing,
    failsafes_of,
    loss_action_refusal,
)
from skytwin_hil.vehicles.ros2.settings import RosAircraftSettings
from skytwin_hil.vehicles.ros2.subscriptions import SLOW_TOPICS_S, RosBus, geodetic, wxyz, xyz
from skytwin_replay.episode.episode import Event

_GET_PARAMETERS, _SET_RATE = "param/get_parameters", "set_message_interval"
_NEEDED = (*LOSS_PARAMETERS, "MAV_TYPE")
_PARAMETERS = (*PARAMETERS, *STICK_PARAMETERS, "MAV_TYPE")
_PARAMETERS_S = 20.0
"""mavros begins to fetch them 10 s after it connects, and until then they read as not set."""
_VALUE_FIELDS = {2: "integer_value", 3: "double_value"}
_ON_GROUND = 1


class Mavros:
    def __init__(self, bus: RosBus, settings: RosAircraftSettings) -> None:
        self._bus, self._settings = bus, settings
        self._odometry = bus.listen("local_position/odom", "nav_msgs/msg/Odometry")
        self.control = MavrosControl(
            bus, self._odometry, lambda: self.telemetry, settings.safety.lost_s
        )
        self._landed = bus.listen("extended_state", "mavros_msgs/msg/ExtendedState")
        self._estimator = bus.listen("estimator_status", "mavros_msgs/msg/EstimatorStatus")
        self._status = bus.listen("sys_status", "mavros_msgs/msg/SysStatus")
        self._place = bus.listen("global_position/global", "sensor_msgs/msg/NavSatFix")
        self._fix = bus.listen("global_position/raw/fix", "sensor_msgs/msg/NavSatFix")
        self._satellites = bus.listen("global_position/raw/satellites", "std_msgs/msg/UInt32")
        self._battery = bus.listen("battery", "sensor_msgs/msg/BatteryState", self._on_battery, 5)
        self._charges: dict[str, float] = {}
        bus.will_call(_GET_PARAMETERS, "rcl_interfaces/srv/GetParameters")
        bus.will_call(_SET_RATE, "mavros_msgs/srv/MessageInterval")
        self.failsafes = Failsafes()

    @property
    def now_s(self) -> float:
        return self._bus.now_s

    @property
    def telemetry(self) -> Telemetry:
        odometry, status = self._odometry.latest, self._estimator.latest
        pose = Pose(xyz(odometry.pose.pose.position), wxyz(odometry.pose.pose.orientation))
        body_m_s = xyz(odometry.twist.twist.linear)
        usable = np.isfinite([*pose.position_m, *pose.wxyz, *body_m_s]).all() and pose.wxyz.any()
        trusted = not status or status.pos_horiz_rel_status_flag or status.pos_horiz_abs_status_flag
        return Telemetry(
            heard_s=self._odometry.heard_s,
            pose=pose,
            velocity_m_s=matrix_from_wxyz(pose.wxyz) @ body_m_s if usable else np.zeros(3),
            airborne=self._landed.latest.landed_state != _ON_GROUND,
            valid=bool(usable and trusted),
        )

    @property
    def charge(self) -> float | None:
        return min(self._charges.values(), default=None)

    def connect(self) -> dict[str, object]:
        bus = self._bus
        bus.connect([self.control.state], self._settings.connect_s)
        self._ask_for_rates()
        bus.connect([self._odometry, self._landed], self._settings.connect_s)
        slow = (self._status, self._battery, self._place, self._fix, self._satellites)
        bus.until(lambda: all(feed.latest for feed in slow), SLOW_TOPICS_S)
        end_s = bus.now_s + _PARAMETERS_S
        while not _is_whole(parameters := self._parameters()) and bus.now_s < end_s:
            bus.run(1.0)
        return {"autopilot": "PX4", **briefing(parameters)}

    def local_frame(self) -> LocalFrame:
        """Work the origin back from the aircraft's position, as mavros hears it once at most."""
        place = self._place.latest
        if not place or place.status.status < 0 or self._bus.age_s(self._place) > SLOW_TOPICS_S:
            raise SkyTwinError("PX4 does not know where on Earth it is. Wait for a GPS fix.")
        here = LocalFrame(vec3(np.array(geodetic(place))), on_sphere=True)
        return LocalFrame(here.geodetic(-self.telemetry.pose.position_m), on_sphere=True)

    def refusals(self) -> list[str]:
        parameters = self._parameters()
        reasons = [self._bad_fix(), self._no_radio()]
        if not parameters.keys() >= set(_NEEDED):
            reasons.append(
                f"mavros does not have the parameters {', '.join(_NEEDED)}. The autopilot must "
                "be PX4, and mavros must have fetched them, which takes a while over a radio."
            )
        else:
            reasons.append(loss_action_refusal(parameters))
            reasons += heartbeat_refusals(round(parameters["MAV_TYPE"]), self.control.armed)
        if names := self._bus.unanswered():
            reasons.append(f"mavros does not offer {', '.join(names)}. Check its list of plugins.")
        return [reason for reason in reasons if reason]

    def run(self, duration_s: float) -> list[Event]:
        self._bus.run(duration_s)
        events, self.control.events = self.control.events, []
        return events

    def close(self) -> None:
        self._bus.close()

    def _parameters(self) -> dict[str, float]:
        if _GET_PARAMETERS in self._bus.unanswered():
            return {}
        values = self._bus.call(_GET_PARAMETERS, names=list(_PARAMETERS)).values
        found = {
            name: float(getattr(value, _VALUE_FIELDS[value.type]))
            for name, value in zip(_PARAMETERS, values, strict=False)
            if value.type in _VALUE_FIELDS
        }
        self.control.loss_s = found.get("COM_OF_LOSS_T", self.control.loss_s)
        self.failsafes = failsafes_of(found)
        return found

    def _ask_for_rates(self) -> None:
        """Ask PX4 for its messages often enough. A link in Normal mode has a position at 1 Hz."""
        if _SET_RATE in self._bus.unanswered():
            return
        for name, rate_hz in RATES_HZ.items():
            if name != "ODOMETRY":  # Its reset counter does not come through mavros.
                self._bus.call(_SET_RATE, message_id=message_id(name), message_rate=float(rate_hz))

    def _no_radio(self) -> str | None:
        if self._settings.simulator:
            return None
        if self._bus.age_s(self._status) > SLOW_TOPICS_S:
            return f"Whether it hears a radio is unknown. {self._bus.why_silent(self._status)}"
        status = self._status.latest
        return radio_refusal(hears_radio(status.sensors_present, status.sensors_health))

    def _bad_fix(self) -> str | None:
        fix, satellites = self._fix.latest, self._satellites.latest
        if not (fix and satellites) or self._bus.age_s(self._fix) > SLOW_TOPICS_S:
            return fix_refusal(0, 0, 0)
        accuracy_m = math.sqrt(max(fix.position_covariance[0], 0))
        return fix_refusal(3 if fix.status.status >= 0 else 0, satellites.data, accuracy_m)

    def _on_battery(self, battery: Any) -> None:
        """Note one battery's charge. All share the topic; an unknown one is negative or NaN."""
        self._charges.pop(battery.location, None)
        if battery.percentage >= 0:
            self._charges[battery.location] = battery.percentage


def _is_whole(parameters: dict[str, float]) -> bool:
    """Return whether mavros has fetched them all. A PX4 has only one of those for the sticks."""
    return len(parameters) >= len(_PARAMETERS) - 1
