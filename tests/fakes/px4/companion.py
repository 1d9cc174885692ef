"""What the autopilot makes of a companion computer's sensors, and of a joystick."""

import math

from tests.fakes.px4 import geometry as geo

_NED, _BODY, _DOWNWARD = 1, 12, 25
_STALE_S = 0.5
_STICK_M_S, _BRAKING_1_S = 5.0, 0.6


class Companion:
    def __init__(self, options, parameters, estimate, commander):
        self._options = options
        self._parameters, self._estimate, self._commander = parameters, estimate, commander
        self._range_m, self._stick = None, 0.0
        self._obstacles, self._obstacles_s = None, -math.inf
        self.handlers = {
            "DISTANCE_SENSOR": self._on_range,
            "OPTICAL_FLOW_RAD": self._on_flow,
            "ODOMETRY": self._on_odometry,
            "OBSTACLE_DISTANCE": self._on_obstacles,
            "MANUAL_CONTROL": self._on_sticks,
        }

    def stick_velocity_m_s(self):
        """What the forward stick asks for, within collision prevention. None if it is at rest."""
        if not self._stick:
            return None
        speed_m_s, yaw_rad = self._stick * _STICK_M_S, self._estimate.yaw_rad
        if (keep_m := self._parameters["CP_DIST"]) > 0:
            is_fresh = self._commander.now_s - self._obstacles_s < _STALE_S
            room_m = self._obstacles.distances[0] / 100 - keep_m if is_fresh else 0.0
            speed_m_s = min(speed_m_s, _BRAKING_1_S * room_m)
        return speed_m_s * math.cos(yaw_rad), speed_m_s * math.sin(yaw_rad), math.nan

    def _on_sticks(self, message):
        self._stick, self._options.sticks = message.x / 1000, True

    def _on_obstacles(self, message):
        if message.frame == _BODY:
            self._obstacles, self._obstacles_s = message, self._commander.now_s

    def _on_range(self, message):
        if message.orientation == _DOWNWARD:
            self._range_m = message.current_distance / 100 if message.signal_quality != 1 else None

    def _on_flow(self, flow):
        if flow.quality and self._range_m:
            scale = self._range_m / (flow.integration_time_us / 1e6)
            forward_m_s = (flow.integrated_y - flow.integrated_ygyro) * scale
            right_m_s = (flow.integrated_xgyro - flow.integrated_x) * scale
            down_m_s = geo.to_body(self._estimate.wxyz, self._estimate.velocity_m_s)[2]
            self._aid((forward_m_s, right_m_s, down_m_s), None)

    def _on_odometry(self, message):
        has_frames = (message.frame_id, message.child_frame_id) == (_NED, _BODY)
        if has_frames and self._parameters["EKF2_EV_CTRL"]:
            self._aid((message.vx, message.vy, message.vz), (message.x, message.y, message.z))

    def _aid(self, body_m_s, position_m):
        if not self._parameters["EKF2_GPS_CTRL"]:
            self._estimate.take_aid(self._commander.now_s, body_m_s, position_m)
