"""The streams of a link, at PX4's rates."""

import math

from pymavlink.dialects.v20 import common as mavlink

from tests.fakes.px4 import geometry as geo
from tests.fakes.px4.commander import BY_STICKS, MODES
from tests.fakes.px4.wire import Outbox

RATES_HZ = {
    "HEARTBEAT": 1,
    "ATTITUDE": 100,
    "ATTITUDE_QUATERNION": 50,
    "GLOBAL_POSITION_INT": 50,
    "LOCAL_POSITION_NED": 30,
    "ODOMETRY": 30,
    "GPS_RAW_INT": 10,
    "POSITION_TARGET_LOCAL_NED": 10,
    "SYS_STATUS": 5,
    "EXTENDED_SYS_STATE": 5,
    "ESTIMATOR_STATUS": 1,
    "HOME_POSITION": 0.5,
    "BATTERY_STATUS": 0.5,
    "GPS_GLOBAL_ORIGIN": 0,
    "AUTOPILOT_VERSION": 0,
    "HIL_STATE_QUATERNION": 0,
}
_NAMES = {getattr(mavlink, f"MAVLINK_MSG_ID_{name}"): name for name in RATES_HZ}
_READY, _RADIO = 1 << 28, 1 << 16
_ARMED, _HIL = 128, 32
_VERSION = 0x01110000  # 1.17.0, in development
_NO_COVARIANCE = [math.nan] * 21


class Telemetry:
    """Each stream is sent by the method of its name, which says nothing if it knows nothing."""

    def __init__(self, options, parameters, estimate, commander, navigator, outbox):
        self._navigator = navigator
        self._options, self._estimate, self._commander = options, estimate, commander
        self._outbox, self._mav = outbox, outbox.mav
        self._hil = _HIL if parameters["SYS_HITL"] > 0 and options.hil_bit else 0
        self._camera = Outbox(42, 100)
        self._every_s = {name: 1 / rate for name, rate in RATES_HZ.items() if rate}
        self._due_s = dict.fromkeys(RATES_HZ, 0.0) | {"HEARTBEAT": 0.18}
        self._announced = None

    def step(self, now_s):
        for name, every_s in self._every_s.items():
            if now_s >= self._due_s[name]:
                self._due_s[name] += every_s * (1 + (now_s - self._due_s[name]) // every_s)
                self._send(name)
        if self._estimate.origin != self._announced:
            self._announced = self._estimate.origin
            self._gps_global_origin()

    def request(self, message_id):
        """Whether it was sent."""
        return message_id in _NAMES and self._send(_NAMES[message_id]) is not False

    def set_interval(self, message_id, interval_us):
        """Zero restores the usual rate, and less stops the stream."""
        if name := _NAMES.get(message_id):
            self._every_s.pop(name, None)
            self._due_s[name] = self._commander.now_s
            if interval_us > 0 or (interval_us == 0 and RATES_HZ[name]):
                self._every_s[name] = interval_us / 1e6 or 1 / RATES_HZ[name]
        return message_id in mavlink.mavlink_map

    def _send(self, name):
        return getattr(self, f"_{name.lower()}")()

    @property
    def _us(self):
        return round(self._commander.now_s * 1e6)

    @property
    def _ms(self):
        return self._us // 1000 % 2**32

    def _heartbeat(self):
        commander, mode = self._commander, self._commander.mode
        if self._options.foreign_heartbeat:
            self._camera.mav.heartbeat_send(mavlink.MAV_TYPE_CAMERA, 8, 0, 0, 4)
            self._outbox.write(*self._camera.take())
        if mode == "offboard":
            flags = 17 if commander.setpoint_s > -math.inf else 1
        else:
            flags = 81 if mode in BY_STICKS else 29
        if commander.armed:
            status = 8 if mode == "termination" else 5 if commander.failsafe else 4
        else:
            status = 3 if commander.ready else 0
        flags |= _ARMED * commander.armed | self._hil
        custom = MODES[mode][0] << 16 | MODES[mode][1] << 24
        self._mav.heartbeat_send(2, self._options.autopilot_type, flags, custom, status)

    def _sys_status(self):
        commander = self._commander
        health = 52480063 | _READY * commander.announces_ready
        battery = 15300, -100, round(commander.battery_percent)
        radio = _RADIO * self._options.sticks
        self._mav.sys_status_send(
            50380847 | radio, 50446383, health | radio, 120, *battery, *[0] * 6
        )

    def _battery_status(self):
        cells_mv, percent = [15300] + [65535] * 9, round(self._commander.battery_percent)
        self._mav.battery_status_send(0, 1, 1, 32767, cells_mv, -100, -1, -1, percent)

    def _extended_sys_state(self):
        aloft = {"takeoff": 3, "land": 4}.get(self._commander.mode, 2)
        self._mav.extended_sys_state_send(0, aloft if self._commander.airborne else 1)

    def _estimator_status(self):
        now_s = self._commander.now_s
        valid = self._estimate.valid(now_s) and now_s >= self._estimate.options.doubts_until_s
        at_rest = 0 if self._commander.airborne else mavlink.ESTIMATOR_CONST_POS_MODE
        flags, accuracy_m = (831 | at_rest, 0.17) if valid else (165, 10.0)
        ratios = 0.02, 0.01, 0.01, 0.01, math.nan, math.nan
        self._mav.estimator_status_send(self._us, flags, *ratios, accuracy_m, accuracy_m)

    def _attitude(self):
        estimate = self._estimate
        self._mav.attitude_send(self._ms, *geo.angles(estimate.wxyz), *estimate.rates_rad_s)

    def _attitude_quaternion(self):
        estimate = self._estimate
        self._mav.attitude_quaternion_send(self._ms, *estimate.wxyz, *estimate.rates_rad_s)

    def _local_position_ned(self):
        estimate = self._estimate
        self._mav.local_position_ned_send(self._ms, *estimate.position_m, *estimate.velocity_m_s)

    def _position_target_local_ned(self):
        if not self._commander.armed:
            return False
        target = self._navigator.followed
        motion = *target.position_m, *target.velocity_m_s, *target.acceleration_m_s2
        rest = target.yaw_rad, target.yaw_rate_rad_s
        return self._mav.position_target_local_ned_send(self._ms, 1, 0, *motion, *rest)

    def _odometry(self):
        estimate = self._estimate
        motion = *estimate.position_m, estimate.wxyz, *estimate.velocity_m_s, *estimate.rates_rad_s
        rest = _NO_COVARIANCE, _NO_COVARIANCE, estimate.resets % 256, 8
        self._mav.odometry_send(self._us, 1, 1, *motion, *rest)

    def _global_position_int(self):
        estimate, home = self._estimate, self._commander.home
        if not (home and estimate.valid(self._commander.now_s)):
            return False
        place = estimate.place
        above_home_mm = _whole((place[2] - home[2]) * 1e3, 31)
        heading = round(math.degrees(estimate.yaw_rad) * 100) % 36000
        rest = above_home_mm, *_cm(estimate.velocity_m_s), heading
        return self._mav.global_position_int_send(self._ms, *_integers(place), *rest)

    def _gps_raw_int(self):
        fix = self._estimate.fix
        if self._commander.now_s - self._estimate.fix_s > 1.5:
            return False
        north, east, _ = fix.velocity_m_s
        course = round(math.degrees(math.atan2(east, north)) * 100) % 36000
        place = _integers(fix.place)
        # In simulation the dilutions are 0, and only the accuracies say anything.
        motion = 0, 0, _whole(math.hypot(north, east) * 100, 15), course, fix.satellites
        accuracies_mm = round(fix.accuracy_m * 1e3), round(fix.height_accuracy_m * 1e3), 250
        rest = *motion, place[2], *accuracies_mm
        return self._mav.gps_raw_int_send(self._us, fix.kind, *place, *rest)

    def _home_position(self):
        if not (home := self._commander.home):
            return False
        rest = *geo.local(self._estimate.origin, home), (1, 0, 0, 0), 0, 0, 0, self._us
        return self._mav.home_position_send(*_integers(home), *rest)

    def _gps_global_origin(self):
        if not (origin := self._estimate.origin):
            return False
        return self._mav.gps_global_origin_send(*_integers(origin), self._us)

    def _autopilot_version(self):
        commit = list(b"stand-in")
        self._mav.autopilot_version_send(
            59647, _VERSION, _VERSION, 0, 1, commit, commit, [0] * 8, 0, 0, 1
        )

    def _hil_state_quaternion(self):
        estimate = self._estimate
        if not hasattr(estimate, "true_position_m"):
            return False
        place = _integers(geo.place_of(self._options.place, estimate.true_position_m))
        motion = estimate.wxyz, *estimate.rates_rad_s, *place, *_cm(estimate.velocity_m_s)
        return self._mav.hil_state_quaternion_send(0, *motion, *[0] * 5)


def _integers(place):
    return round(place[0] * 1e7), round(place[1] * 1e7), _whole(place[2] * 1e3, 31)


def _cm(vector_m):
    return [_whole(value * 100, 15) for value in vector_m]


def _whole(value, bits):
    """An estimate that has run away must still fit its field."""
    return round(geo.clip(value, -(2**bits), 2**bits - 1))
