"""Where a DJI aircraft is.

`position_fused` is quick and smooth, but its origin is arbitrary and its axes are only roughly
east and north, so its error grows with distance. It carries the position from one satellite fix to
the next, and each fix draws the position back to the Earth.
"""

import math
from typing import Any

import numpy as np

from skytwin_core.geometry.local_frame import LocalFrame
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats
from skytwin_hil.vehicles.dji.settings import Settings
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.offboard.preflight import fix_refusal
from skytwin_hil.vehicles.ros2.subscriptions import (
    SLOW_TOPICS_S,
    RosBus,
    TopicState,
    geodetic,
    wxyz,
    xyz,
)

_FIX_TOPICS = {"rtk": "rtk_position", "gps": "gps_position_fused"}
_RTK_FIXED = 50
_RTK_STATES = {0: "has no solution", 16: "is a single-point solution", 34: "is a float solution"}
_GOOD_LEVEL = 5
_AIRBORNE = 2

_DRAW_S = 0.5
"""The time constant with which the position follows the fixes."""
_FIX_LATE_S = 0.4
"""How much older than its arrival a fix may be, without that being taken for a jump."""
_DISPUTE_S = 0.35
"""How long the fixes must disagree to prevail. One stray fix is no jump, and a jump of
`position_fused` must not be undone before the safety monitor has seen it."""
_FIX_LASTS_S = 1.2
_MOST_GAP_S = 0.2


class Navigation:
    def __init__(self, bus: RosBus, settings: Settings) -> None:
        self._bus, self._safety, self._by_rtk = bus, settings.safety, settings.position == "rtk"
        listen = bus.listen
        self._fused = listen("position_fused", "psdk_interfaces/msg/PositionFused", self._on_fused)
        self._attitude = listen("attitude", "geometry_msgs/msg/QuaternionStamped")
        self._velocity = listen("velocity_ground_fused", "geometry_msgs/msg/Vector3Stamped")
        self.status = listen("flight_status", "psdk_interfaces/msg/FlightStatus")
        self._level = listen("gps_signal_level", "std_msgs/msg/UInt8")
        self._quality = (
            listen("rtk_position_info", "std_msgs/msg/UInt8")
            if self._by_rtk
            else listen("gps_details", "psdk_interfaces/msg/GPSDetails")
        )
        self._fix = listen(
            _FIX_TOPICS[settings.position], "sensor_msgs/msg/NavSatFix", self._on_fix
        )
        self.vital: list[TopicState] = [self._fused, self._attitude, self._velocity]
        """The topics that the telemetry needs. While one of them is stale, so is it."""
        self.feeds = [*self.vital, self.status, self._level, self._quality, self._fix]
        self.frame: LocalFrame | None = None
        """The local frame, which the first good fix sets."""
        self.telemetry: Telemetry | None = None
        self._offset_m = np.zeros(3)
        self._drawn_s, self._unfixed_s = -math.inf, math.inf
        self._resets = 0

    def refusals(self) -> list[str]:
        reasons = [self._bad_fix()]
        if (level := self._level.latest.data) < _GOOD_LEVEL:
            reasons.append(
                f"Its GPS signal level is {level}, and the wrapper's height jumps when that first "
                f"reaches {_GOOD_LEVEL}. Wait under open sky."
            )
        return [reason for reason in reasons if reason]

    def _bad_fix(self) -> str | None:
        quality = self._quality.latest
        if self._bus.age_s(self._quality) > SLOW_TOPICS_S:
            return "The quality of its fix is no longer reported. See the wrapper's log."
        if not self._by_rtk:
            satellites, accuracy_m = quality.num_total_satellites_used, quality.horizontal_accuracy
            return fix_refusal(round(quality.fix_state), satellites, accuracy_m / 1000)
        if quality.data == _RTK_FIXED:
            return None
        state = _RTK_STATES.get(quality.data, f"is in state {quality.data}")
        return f'Its RTK {state}, not a fixed one. Wait for that, or set `position = "gps"`.'

    def _on_fix(self, fix: Any) -> None:
        place = geodetic(fix)
        if not (self.telemetry and self._quality.latest) or self._bad_fix():
            return
        if not (math.isfinite(sum(place)) and any(place[:2])):
            return
        here_m = xyz(self._fused.latest.position)
        apart_s = self._fix.heard_s - self._fused.heard_s
        if apart_s > self._safety.stale_s or not np.isfinite(here_m).all():
            return
        if self.frame is None:
            # The origin is put where it leaves the position as it is.
            self.frame = LocalFrame(LocalFrame(place).geodetic(-here_m))
        velocity_m_s = np.nan_to_num(self.telemetry.velocity_m_s)
        here_m += self._offset_m + velocity_m_s * apart_s
        error_m = self.frame.position_enu_m(np.array(place)) - here_m
        self._draw(error_m, float(np.linalg.norm(velocity_m_s)), self._fix.heard_s)

    def _draw(self, error_m: Floats, speed_m_s: float, heard_s: float) -> None:
        if np.linalg.norm(error_m) <= self._safety.jump_m + speed_m_s * _FIX_LATE_S:
            self._offset_m -= error_m * math.expm1((self._drawn_s - heard_s) / _DRAW_S)
        elif heard_s - self._drawn_s < _DISPUTE_S:
            return
        else:  # Eased in, a jump would pass for motion, and the aircraft would fly to undo it.
            self._offset_m += error_m
            self._resets += 1
        self._drawn_s, self._unfixed_s = heard_s, 0.0

    def _on_fused(self, fused: Any) -> None:
        heard_s, oldest_s = self._fused.heard_s, min(feed.heard_s for feed in self.vital)
        if heard_s - oldest_s > self._safety.stale_s or not self.status.latest:
            return
        pose = Pose(xyz(fused.position) + self._offset_m, wxyz(self._attitude.latest.quaternion))
        velocity_m_s = xyz(self._velocity.latest.vector)
        finite = np.isfinite([*pose.position_m, *pose.wxyz, *velocity_m_s]).all()
        # A gap in all the telemetry is the link's fault, and no reason to doubt the fixes.
        gap_s = heard_s - self.telemetry.heard_s if self.telemetry else 0.0
        self._unfixed_s += min(gap_s, _MOST_GAP_S)
        # In real flight `z_health` stays 0.
        trusted = fused.x_health and fused.y_health and self._unfixed_s < _FIX_LASTS_S
        airborne = self.status.latest.flight_status == _AIRBORNE
        self.telemetry = Telemetry(
            heard_s, pose, velocity_m_s, airborne, bool(finite and trusted), self._resets
        )
