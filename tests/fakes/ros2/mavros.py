"""mavros 2.12.0, and a PX4 that behaves as 1.17 was seen to."""

import math
from typing import ClassVar

import numpy as np
from scipy.spatial.transform import Rotation

from tests.fakes.ros2.base import Body, StandIn, named

_EARTH_M = 6_371_000.0
_RADIO = 1 << 16
_TOPICS = {1: "sys_status", 32: "local_position/odom", 230: "estimator_status"}
_LOSS_MODES = {3: "AUTO.RTL", 4: "AUTO.LAND", 5: "AUTO.LOITER"}


class Mavros(StandIn):
    NAMESPACE = "/mavros"
    PUBLISHES: ClassVar = {
        "state": ("mavros_msgs/msg/State", "latched", 1),
        "extended_state": ("mavros_msgs/msg/ExtendedState", "latched", 5),
        "estimator_status": ("mavros_msgs/msg/EstimatorStatus", "latched", 1),
        "sys_status": ("mavros_msgs/msg/SysStatus", "latched", 1),
        # As on a link in Normal mode, until more is asked for.
        "local_position/odom": ("nav_msgs/msg/Odometry", "sensor", 1),
        "global_position/global": ("sensor_msgs/msg/NavSatFix", "sensor", 10),
        "global_position/raw/fix": ("sensor_msgs/msg/NavSatFix", "sensor", 5),
        "global_position/raw/satellites": ("std_msgs/msg/UInt32", "sensor", 5),
        "battery": ("sensor_msgs/msg/BatteryState", "sensor", 0.5),
        "statustext/recv": ("mavros_msgs/msg/StatusText", "sensor", 0),
    }
    SUBSCRIBES: ClassVar = {"setpoint_raw/local": ("mavros_msgs/msg/PositionTarget", "sensor")}
    SERVES: ClassVar = {
        "set_mode": "mavros_msgs/srv/SetMode",
        "set_message_interval": "mavros_msgs/srv/MessageInterval",
        "cmd/arming": "mavros_msgs/srv/CommandBool",
        "param/get_parameters": "rcl_interfaces/srv/GetParameters",
    }

    def __init__(
        self,
        *,
        parameters=(),
        parameters_after_s=0.0,
        offboard_needs_s=1.0,
        refuse_arming=None,
        armed=False,
        has_radio=True,
        satellites=14,
        accuracy_m=0.4,
        stands_at_m=(30.0, -12.0, 1.0),
        yaw_deg=30.0,
        **common,
    ):
        super().__init__(Body("iris", yaw_deg), **common)
        usual = {"COM_OBL_RC_ACT": 5, "COM_OF_LOSS_T": 1.0, "MAV_TYPE": 2, "MPC_ACC_HOR": 3.0}
        usual |= {"GF_ACTION": 2, "GF_MAX_HOR_DIST": 0.0, "GF_MAX_VER_DIST": 0.0}
        usual |= {"RTL_RETURN_ALT": 60.0, "COM_RC_OVERRIDE": 1}
        self._radio = _RADIO * has_radio
        self._parameters, self._parameters_after_s = usual | dict(parameters), parameters_after_s
        self._offboard_needs_s, self._refuse_arming = offboard_needs_s, refuse_arming
        self._satellites, self._accuracy_m = satellites, accuracy_m
        self._origin_m = np.array(stands_at_m)
        self.armed, self.airborne = armed, False
        self._connected = self._has_position = self._follows = True
        self._failsafe = None
        self._setpoint, self._first_setpoint_s, self._last_setpoint_s = None, math.inf, -math.inf
        self._enter("AUTO.LOITER")

    def behave(self):
        body = self.body
        has_stream = self.now_s - self._last_setpoint_s < self._parameters["COM_OF_LOSS_T"]
        if self.mode == "OFFBOARD" and self.armed and not has_stream:
            self._failsafe = "no setpoints"
            self._enter(_LOSS_MODES[self._parameters["COM_OBL_RC_ACT"]])
        elif self._failsafe == "no setpoints" and has_stream:
            self._failsafe = None
            self._enter("OFFBOARD")
        self.airborne |= body.position_m[2] > 0.3
        if self.mode == "AUTO.LAND" and body.position_m[2] < 0.02:
            self.armed = self.airborne = False
        if not self.armed:
            body.coast()
        elif self.mode == "OFFBOARD" and self._follows:
            position_m, *rest = self._setpoint
            body.fly(position_m - self._origin_m, *rest)
        elif self.mode == "AUTO.LAND":
            body.fly(
                np.array([*self._held[0][:2], body.position_m[2]]), self._held[1], (0, 0, -0.7)
            )
        else:
            body.fly(*self._held)

    def messages(self):
        return {
            "state": self._state,
            "extended_state": lambda: {"landed_state": 2 if self.airborne else 1},
            "estimator_status": lambda: dict.fromkeys(
                ("pos_horiz_rel_status_flag", "pos_horiz_abs_status_flag"), self._has_position
            ),
            "sys_status": lambda: dict.fromkeys(("sensors_present", "sensors_health"), self._radio),
            "local_position/odom": self._odometry,
            "global_position/global": self._fix,
            "global_position/raw/fix": self._fix,
            "global_position/raw/satellites": lambda: {"data": self._satellites},
            "battery": lambda: {"percentage": self.battery, "location": "id0"},
        }

    def on_setpoint_raw_local(self, target):
        assert (target.coordinate_frame, target.type_mask) in ((1, 0), (1, 2552))
        vectors = target.position, target.velocity, target.acceleration_or_force
        position_m, *rates = (np.array([v.x, v.y, v.z]) for v in vectors)
        self._setpoint = (position_m, target.yaw)
        if target.type_mask == 0:
            self._setpoint += (*rates, target.yaw_rate)
        self._first_setpoint_s = min(self._first_setpoint_s, self.now_s)
        self._last_setpoint_s = self.now_s
        self.note("setpoint", self._setpoint)

    def on_set_mode(self, request):
        """`mode_sent` says nothing of what PX4 makes of it."""
        self.note("set_mode", request.custom_mode)
        has_stream = self.now_s - self._first_setpoint_s >= self._offboard_needs_s
        if request.custom_mode != "OFFBOARD" or has_stream:
            self._failsafe = None
            self._enter(request.custom_mode)
        return {"mode_sent": True}

    def on_set_message_interval(self, request):
        if name := _TOPICS.get(request.message_id):
            self._rates_hz[name] = request.message_rate
        return {"success": True}

    def on_cmd_arming(self, request):
        self.note("arming", request.value)
        if self._refuse_arming:
            self.say(self._refuse_arming)
            return {"success": False, "result": 1}
        self.armed = request.value
        self.say("Armed by external command\t")
        return {"success": True, "result": 0}

    def on_param_get_parameters(self, request):
        def value(found):
            if found is None or self.now_s < self._parameters_after_s:
                return {"type": 0}
            kind, field = (2, "integer_value") if isinstance(found, int) else (3, "double_value")
            return {"type": kind, field: found}

        return {"values": [value(self._parameters.get(name)) for name in request.names]}

    def say(self, text):
        for start in range(0, len(text), 50):
            self.outbox.append(("statustext/recv", {"text": text[start : start + 50]}))

    def takeover(self):
        self._enter("POSCTL")

    def failsafe(self):
        self._failsafe = "battery"
        self._enter("AUTO.RTL")

    def lose_position(self):
        self._has_position = False

    def disconnect(self):
        self._connected = False

    def jump(self, enu_m):
        self._origin_m = self._origin_m + enu_m

    def stop_following(self):
        self._follows, self._held = False, (self.body.position_m, self.body.yaw_rad)

    def _enter(self, mode):
        self.mode, self._held = mode, (self.body.position_m, self.body.yaw_rad)
        self.note("mode", mode)

    def _state(self):
        if not self._connected:
            return {"connected": False, "armed": False, "mode": "", "system_status": 0}
        status = 5 if self._failsafe else 4 if self.armed else 3
        return {"connected": True, "armed": self.armed, "mode": self.mode, "system_status": status}

    def _odometry(self):
        body = self.body
        to_world = Rotation.from_quat(body.wxyz, scalar_first=True)
        position = named("xyz", body.position_m + self._origin_m)
        return {
            "pose": {"pose": {"position": position, "orientation": named("wxyz", body.wxyz)}},
            "twist": {"twist": {"linear": named("xyz", to_world.inv().apply(body.velocity_m_s))}},
        }

    def _fix(self):
        return self.fix(self.body.position_m, _EARTH_M, _EARTH_M) | {
            "status": {"status": 0 if self._satellites > 3 else -1},
            "position_covariance": (np.eye(3).ravel() * self._accuracy_m**2).tolist(),
        }
