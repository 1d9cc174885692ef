"""The stand-in's modes, commands, parameters and telemetry."""

import math

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from tests.fakes.ardupilot.guidance import Guidance
from tests.fakes.px4.geometry import ZERO

STABILIZE, GUIDED, LOITER, RTL, LAND, BRAKE = 0, 4, 5, 6, 9, 17
ON_GROUND, IN_AIR, TAKING_OFF, LANDING = 1, 2, 3, 4

_INTEGERS = {"FRAME_CLASS": 0, "FRAME_TYPE": 1, "GUID_OPTIONS": 0, "FS_GCS_ENABLE": 0}
_INTEGERS |= {"FENCE_ENABLE": 0, "FENCE_TYPE": 7, "FENCE_ACTION": 1, "RTL_ALT": 1500}
_INTEGERS |= {"ANGLE_MAX": 3000, "SIM_GPS_DISABLE": 0, "SIM_GPS_LAG_MS": 100}
_INTEGERS |= {"FS_THR_ENABLE": 1, "RTL_CLIMB_MIN": 0}
DEFAULTS = _INTEGERS | {
    "GUID_TIMEOUT": 3.0,
    "FS_GCS_TIMEOUT": 5.0,
    "FENCE_RADIUS": 300.0,
    "FENCE_ALT_MAX": 100.0,
    "WPNAV_ACCEL": 250.0,
    "WPNAV_ACCEL_Z": 100.0,
    "PSC_JERK_XY": 5.0,
    "PSC_JERK_Z": 5.0,
    "WPNAV_SPEED": 1000.0,
    "WPNAV_SPEED_UP": 250.0,
    "WPNAV_SPEED_DN": 150.0,
    "ATC_SLEW_YAW": 6000.0,
    "LOG_FILE_RATEMAX": 0.0,
    "BARO_GND_TEMP": 0.0,
    "MOT_THST_HOVER": 0.35,
    **{f"SIM_GPS_GLITCH_{axis}": 0.0 for axis in "XYZ"},
}
_STARTED_S, _SPOOL_UP_S, _DISARM_S, _GIVE_UP_S = 1.8, 3.0, 2.0, 10.0
_RADIO, _FENCE, _PREARM = 1 << 16, 1 << 20, 1 << 28


class Copter:
    """Call `receive` and `step`, and take what it sends from `outbox`.

    `body` has the estimate: position_m, velocity_m_s, wxyz and yaw_rad.
    """

    def __init__(self, body, origin, parameters=(), ready_s=43.0, mav_type=2, has_radio=True):
        self.body, self.origin, self.ready_s = body, origin, ready_s
        self.parameters = DEFAULTS | dict(parameters)
        self.mav_type, self.has_radio, self.has_position = mav_type, has_radio, True
        self.now_s, self.mode, self.armed, self.landed = 0.0, STABILIZE, False, ON_GROUND
        self.in_failsafe = self.is_beyond_fence = self.is_tied_down = False
        self.outbox, self.heard = [], []
        self._mav = mavlink.MAVLink(self, 1, 1)
        self._intervals_s, self._due_s = {0: 1.0}, {}
        self._guidance, self._lift_m = Guidance(body), None
        self._changed_s = self._target_s = 0.0

    def write(self, frame):
        self.outbox.append(bytes(frame))

    def receive(self, data):
        for message in self._mav.parse_buffer(data) or ():
            self.heard.append((self.now_s, message))
            getattr(self, f"_on_{message.get_type().lower()}", lambda _: None)(message)

    def step(self, now_s):
        """Return the acceleration and the turn that it wants, or None for no lift."""
        dt_s, self.now_s = now_s - self.now_s, now_s
        if now_s - dt_s < _STARTED_S <= now_s:
            self.mode = STABILIZE
        for number, interval_s in self._intervals_s.items():
            if now_s >= self._due_s.get(number, 0):
                self._due_s[number] = now_s + interval_s - dt_s / 2
                self._send(number)
        return self._fly(dt_s) if self.armed else None

    def switch(self, mode):
        """Change the mode, as a pilot or a failsafe does."""
        if mode != self.mode:
            self.mode, self._guidance, self._lift_m = mode, Guidance(self.body), None
            if self.landed != ON_GROUND:
                self.landed = LANDING if mode == LAND else IN_AIR
        self._send(0)

    def say(self, text):
        self._mav.statustext_send(2, text.encode())

    def _fly(self, dt_s):
        guidance, since_s = self._guidance, self.now_s - self._changed_s
        height_m, most_m_s2 = -self.body.position_m[2], self.parameters["WPNAV_ACCEL"] / 100
        if self.landed == ON_GROUND:
            if self._lift_m is None or since_s < _SPOOL_UP_S or self.is_tied_down:
                self.armed = since_s < (_DISARM_S if self.mode == LAND else _GIVE_UP_S)
                return None
            self.landed, guidance.target_m = TAKING_OFF, (*self.body.position_m[:2], -self._lift_m)
        if self.landed == TAKING_OFF:
            self.landed, most_m_s2 = (IN_AIR if height_m > 0.95 * self._lift_m else TAKING_OFF), 1.0
        elif self.mode in (LAND, LOITER):  # With the throttle stick down, Loiter sinks.
            guidance.target_m_s, most_m_s2 = (0, 0, 0.5 if self.mode == LAND else 2.5), 5.0
            if height_m < 0.05:
                self.landed, self._changed_s = ON_GROUND, self.now_s
        elif self.now_s - self._target_s > self.parameters["GUID_TIMEOUT"]:
            guidance.target_m_s = ZERO
        return guidance.demand(self.body, most_m_s2, 0.62 if self.mode == BRAKE else 2.0, dt_s)

    def _on_set_position_target_local_ned(self, target):
        if self.mode != GUIDED:
            return
        guidance, mask = self._guidance, target.type_mask
        guidance.target_m = None if mask & 0x7 else (target.x, target.y, target.z)
        guidance.target_m_s = ZERO if mask & 0x38 else (target.vx, target.vy, target.vz)
        if math.isnan(sum(guidance.target_m or ZERO)):
            raise FloatingPointError("ArduCopter SITL aborts on this.")
        guidance.yaw_rad = guidance.yaw_rad if mask & 0x400 else target.yaw
        self._target_s, self._lift_m = self.now_s, None
        self.landed = IN_AIR if self.landed == TAKING_OFF else self.landed

    def _on_command_long(self, order):
        number, first, is_done = order.command, order.param1, True
        if number == 511:
            self._intervals_s[round(first)] = order.param2 / 1e6
        elif number == 512:
            self._send(round(first))
        elif number in (176, 21):
            self.switch(round(order.param2) if number == 176 else LAND)
        elif number in (400, 401):
            is_done = self._is_ready() and self.mode not in (LAND, BRAKE)
            if not is_done:
                self.say(f"{'Arm' if number == 400 else 'PreArm'}: Need Position Estimate")
            elif number == 400:
                self.armed, self._changed_s = True, self.now_s
        elif number == 22:
            is_done = self.armed and self.mode == GUIDED and self.landed == ON_GROUND
            self._lift_m = order.param7 if is_done else self._lift_m
        self._mav.command_ack_send(number, 0 if is_done else 4)

    def _on_param_request_read(self, request):
        if (name := request.param_id) in self.parameters:
            kind = 6 if name in _INTEGERS else 9
            self._mav.param_value_send(name.encode(), self.parameters[name], kind, 1000, 65535)

    def _on_param_set(self, request):
        if request.param_id in self.parameters:
            self.parameters[request.param_id] = request.param_value
            self._on_param_request_read(request)

    def _is_ready(self):
        return self.now_s >= self.ready_s and self.has_position and self.parameters["FRAME_CLASS"]

    def _send(self, number):
        mav, body, ms = self._mav, self.body, round(self.now_s * 1000)
        name = mavlink.mavlink_map[number].msgname
        latitude, longitude, height_m = self.origin
        place = round(latitude * 1e7), round(longitude * 1e7), round(height_m * 1e3)
        is_located = self.has_position and self.now_s >= self.ready_s / 2
        if name == "HEARTBEAT":
            status = 5 if self.in_failsafe else 3 if self.landed == ON_GROUND else 4
            mav.heartbeat_send(self.mav_type, 3, 81 | 128 * self.armed, self.mode, status)
        elif name == "SYS_STATUS":
            present = _RADIO * self.has_radio | _FENCE | _PREARM
            failing = _PREARM * (not self._is_ready()) | _FENCE * self.is_beyond_fence
            mav.sys_status_send(present, present, present & ~failing, 0, 12600, 0, 100, *[0] * 6)
        elif name == "EKF_STATUS_REPORT":
            is_aided = self.has_position and self.now_s >= self.ready_s
            mav.ekf_status_report_send(831 if is_aided else 167, 0, 0, 0, 0, 0)
        elif name == "EXTENDED_SYS_STATE":
            mav.extended_sys_state_send(3, self.landed)
        elif name == "ATTITUDE_QUATERNION":
            mav.attitude_quaternion_send(ms, *body.wxyz, 0, 0, 0)
        elif name == "GPS_RAW_INT":
            mav.gps_raw_int_send(0, 6, *place, 121, 200, 0, 0, 10, 0, 200)
        elif name == "AUTOPILOT_VERSION":
            mav.autopilot_version_send(
                0, 0x040507FF, 0, 0, 0, b"stand-in", *[bytes(8)] * 2, 0, 0, 0
            )
        elif is_located and name == "LOCAL_POSITION_NED":
            mav.local_position_ned_send(ms, *body.position_m, *body.velocity_m_s)
        elif is_located and name == "GPS_GLOBAL_ORIGIN":
            mav.gps_global_origin_send(*place)
        elif is_located and name == "HOME_POSITION":
            mav.home_position_send(*place, 0, 0, 0, [1, 0, 0, 0], 0, 0, 0)
