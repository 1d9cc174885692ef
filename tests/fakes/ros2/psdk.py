"""psdk_ros2 1.3.2, and a Matrice. Where DJI documents no behaviour, it takes the worse one:
the last velocity stands for ever, and the sticks do nothing while PSDK has authority.
"""

import math
from collections import deque
from typing import ClassVar

import numpy as np
from scipy.spatial.transform import Rotation

from tests.fakes.ros2.base import STEP_S, Body, StandIn, named

ATTITUDE, GPS, TAKE_OFF, LAND, RETURN, SDK, FORCED = 1, 6, 11, 12, 15, 17, 33
SETPOINTS = "flight_control_setpoint_ENUvelocity_yawrate"
_TRIGGERS = "obtain_ctrl_authority release_ctrl_authority takeoff land start_confirm_landing"
_FIX_DELAY_S = 0.1


class Psdk(StandIn):
    NAMESPACE = "/wrapper/psdk_ros2"
    PUBLISHES: ClassVar = {
        name: (kind, "reliable", hz)
        for name, kind, hz in [
            ("position_fused", "psdk_interfaces/msg/PositionFused", 50),
            ("attitude", "geometry_msgs/msg/QuaternionStamped", 100),
            ("velocity_ground_fused", "geometry_msgs/msg/Vector3Stamped", 50),
            ("gps_position_fused", "sensor_msgs/msg/NavSatFix", 10),
            ("gps_details", "psdk_interfaces/msg/GPSDetails", 5),
            ("gps_signal_level", "std_msgs/msg/UInt8", 5),
            ("rtk_position", "sensor_msgs/msg/NavSatFix", 5),
            ("rtk_position_info", "std_msgs/msg/UInt8", 5),
            ("battery", "sensor_msgs/msg/BatteryState", 1),
            # The rest come at 1 Hz until the wrapper is set up as docs/guides/dji.md says.
            ("flight_status", "psdk_interfaces/msg/FlightStatus", 50),
            ("display_mode", "psdk_interfaces/msg/DisplayMode", 50),
            ("height_above_ground", "std_msgs/msg/Float32", 50),
            ("control_mode", "psdk_interfaces/msg/ControlMode", 50),
            ("rc", "sensor_msgs/msg/Joy", 50),
            ("rc_connection_status", "psdk_interfaces/msg/RCConnectionStatus", 50),
            ("gimbal_angles", "geometry_msgs/msg/Vector3Stamped", 10),
        ]
    }
    SUBSCRIBES: ClassVar = {
        SETPOINTS: ("sensor_msgs/msg/Joy", "reliable"),
        "gimbal_rotation": ("psdk_interfaces/msg/GimbalRotation", "reliable"),
    }
    SERVES: ClassVar = dict.fromkeys(_TRIGGERS.split(), "std_srvs/srv/Trigger") | {
        "gimbal_set_mode": "psdk_interfaces/srv/GimbalSetMode"
    }

    def __init__(
        self,
        *,
        model="M350",
        denies=(),
        ignores=(),
        has_authority=False,
        has_remote=True,
        sticks=(0, 0, 0, 0),
        rtk=50,
        level=5,
        satellites=20,
        fused_turn_deg=6.0,
        yaw_deg=30.0,
        **common,
    ):
        """It answers the services in `denies` with failure, and those in `ignores` with success."""
        super().__init__(Body("matrice-350", yaw_deg), **common)
        self._model, self._denies, self._ignores = model, denies, ignores
        self.has_authority, self._has_remote, self._sticks = has_authority, has_remote, sticks
        self._rtk, self._level, self._satellites = rtk, level, satellites
        self._fused_axes = Rotation.from_euler("z", fused_turn_deg, degrees=True).as_matrix()
        self._fused_origin_m, self._fix_error_m = np.array([41.0, -17.0, 3.0]), np.zeros(3)
        self._glitch_ends_s = 0.0
        self._earlier_m = deque([self.body.position_m], round(_FIX_DELAY_S / STEP_S))
        self.status, self.display = 0, GPS
        self._was_obtained = False
        self._follows, self._runaway_m_s = True, 0.0
        self._wanted, self._anchor_m = np.zeros(4), None
        self.gimbal_pitch_rad, self._gimbal_yaw_rad = 0.0, self.body.yaw_rad
        self._gimbal_from_nose_rad = 0.0

    @property
    def gimbal_yaw_rad(self):
        is_free = self._gimbal_from_nose_rad is None
        return self._gimbal_yaw_rad if is_free else self.body.yaw_rad + self._gimbal_from_nose_rad

    def behave(self):
        height_m = self.body.position_m[2]
        self._earlier_m.append(self.body.position_m)
        if self.display == TAKE_OFF and self._runaway_m_s:
            self._wanted = np.array([0, 0, self._runaway_m_s, 0])
        elif self.display == TAKE_OFF:
            self.status = 2 if height_m > 0.2 else 1
            self._wanted = np.array([0, 0, 0.8 * (height_m < 1.1), 0])
            self.display = TAKE_OFF if height_m < 1.1 else GPS
        elif self.display in (LAND, FORCED):
            is_paused = self.display == LAND and height_m < 0.8
            self._wanted = np.array([0, 0, 0 if is_paused else -0.7, 0])
            if height_m < 0.02:
                self.status, self.display = 0, GPS
        self._move(self._wanted if self._follows else np.zeros(4))

    def messages(self):
        body, remote = self.body, int(self._has_remote)
        return {
            "position_fused": self._fused,
            "attitude": lambda: {"quaternion": named("wxyz", body.wxyz)},
            "velocity_ground_fused": lambda: {"vector": named("xyz", body.velocity_m_s)},
            "gps_position_fused": self._fix,
            "gps_details": lambda: {
                "fix_state": 3.0,
                "horizontal_accuracy": 600.0,
                "num_total_satellites_used": self._satellites,
            },
            "gps_signal_level": lambda: {"data": self._level},
            "rtk_position": self._fix,
            "rtk_position_info": lambda: {"data": self._rtk},
            "battery": lambda: {"percentage": self.battery},
            "flight_status": lambda: {"flight_status": self.status},
            "display_mode": lambda: {"display_mode": self.display},
            "height_above_ground": lambda: {"data": float(body.position_m[2])},
            "control_mode": self._control_mode,
            "rc": lambda: {"axes": list(map(float, self._sticks)), "buttons": [8000, 0]},
            "rc_connection_status": lambda: {"air_connection": 1, "ground_connection": remote},
            "gimbal_angles": lambda: {
                "vector": named("xyz", (0, self.gimbal_pitch_rad, self.gimbal_yaw_rad))
            },
        }

    def take(self, name, message):
        if name == SETPOINTS:
            return self._on_setpoint(list(message.axes))
        self.note(name)
        needs_authority = name in ("takeoff", "land") and not self.has_authority
        if name in self._denies or needs_authority:
            return {"success": False}
        if name not in self._ignores:
            super().take(name, message)
        return {"success": True}

    def on_obtain_ctrl_authority(self, _):
        self.has_authority = self._was_obtained = True

    def on_release_ctrl_authority(self, _):
        if self.has_authority:
            self.takeover(GPS if self.display == SDK else self.display)

    def on_takeoff(self, _):
        self.status, self.display = 1, TAKE_OFF

    def on_land(self, _):
        self.display = LAND

    def on_start_confirm_landing(self, _):
        if self.display == LAND and self.body.position_m[2] < 0.8:
            self.display = FORCED

    def on_gimbal_rotation(self, rotation):
        assert (rotation.payload_index, rotation.rotation_mode) == (1, 1)
        self.gimbal_pitch_rad = min(max(rotation.pitch, math.radians(-30)), math.radians(120))
        self._gimbal_from_nose_rad = None
        if abs(90 - math.degrees(rotation.yaw)) <= 180:  # The wrapper passes this on unwrapped.
            self._gimbal_yaw_rad = rotation.yaw

    def on_gimbal_set_mode(self, request):
        if request.gimbal_mode:
            self._gimbal_from_nose_rad = self.gimbal_yaw_rad - self.body.yaw_rad

    def takeover(self, display=GPS):
        self.has_authority, self.display, self._wanted = False, display, np.zeros(4)

    def move_stick(self):
        self._sticks = (0, 4000, 0, 0)

    def lose_remote(self):
        self._has_remote = False
        self.takeover(RETURN)

    def lose_rtk(self):
        self._rtk = 34

    def fall_back(self):
        self.display, self._wanted = ATTITUDE, np.zeros(4)

    def run_away(self, up_m_s):
        """Its take-off does not end."""
        self._runaway_m_s = up_m_s

    def stop_following(self):
        self._follows = False

    def jump(self, enu_m):
        self._fused_origin_m = self._fused_origin_m + enu_m

    def glitch(self, enu_m, duration_s=math.inf):
        self._fix_error_m, self._glitch_ends_s = np.array(enu_m), self.now_s + duration_s

    def _on_setpoint(self, axes):
        self.note("setpoint", axes)
        if self.has_authority and self.status == 2 and self.display in (GPS, SDK):
            self.display, self._wanted = SDK, np.array(axes)

    def _move(self, wanted):
        """At zero velocity it brakes, and then holds the place where it stopped."""
        body = self.body
        if not self.status:
            return body.coast()
        if wanted[:3].any():
            self._anchor_m = None
        elif self._anchor_m is None and math.hypot(*body.velocity_m_s) < 0.2:
            self._anchor_m = body.position_m
        at_m = body.position_m if self._anchor_m is None else self._anchor_m
        return body.fly(at_m, body.yaw_rad, wanted[:3], (0, 0, 0), wanted[3])

    def _fused(self):
        position_m = self._fused_axes @ self.body.position_m + self._fused_origin_m
        return {"position": named("xyz", position_m), "x_health": 1, "y_health": 1, "z_health": 0}

    def _fix(self):
        """On WGS 84, whose two radii of curvature differ."""
        squared, sine = 0.00669437999014, math.sin(math.radians(self.place[0]))
        east_m = 6_378_137 / math.sqrt(1 - squared * sine**2)
        north_m = east_m * (1 - squared) / (1 - squared * sine**2)
        error_m = self._fix_error_m * (self.now_s <= self._glitch_ends_s)
        return self.fix(self._earlier_m[0] + error_m, north_m, east_m)

    def _control_mode(self):
        owner = 4 if self.has_authority else 0
        if self._model == "M400":  # The other two bytes are pieces of the reason for the change.
            reason = 0 if self._has_remote else 4
            return {"control_mode": owner, "device_mode": reason, "control_auth": 0}
        # The flag stays set while the pilot flies.
        flag = int(self._was_obtained or self.has_authority)
        return {"control_mode": 2, "device_mode": owner, "control_auth": flag}
