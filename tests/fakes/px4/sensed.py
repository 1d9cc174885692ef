"""An aircraft that someone else simulates: known by its sensors alone, and flown by four motors."""

import math

from pygeomag import GeoMag

from tests.fakes.px4 import geometry as geo
from tests.fakes.px4.control import motor_commands
from tests.fakes.px4.estimate import Estimate, Fix
from tests.fakes.px4.geometry import DOWN, GRAVITY_M_S2, ZERO, minus, plus
from tests.fakes.px4.wire import Report

_IMU, _COMPASS, _BAROMETER = 0x003F, 0x01C0, 0x1A00
_USUAL_STEP_S = 0.004
_FIELD_YEAR = 2025.8
_IDLE = 0.05

# How fast each difference from a sensor is taken up.
_POSITION_1_S, _VELOCITY_1_S, _TILT_1_S2, _HEADING_1_S = 1.0, 2.0, 1.0, 0.5
_BAROMETER_1_S, _BAROMETER_BIAS_1_S = 0.3, 0.1

_NO_COMPASS = Report(32165976, "Preflight Fail: Compass Sensor 0 missing")
_NO_BAROMETER = Report(21872809, "Preflight Fail: barometer 0 missing")
_INTERFERENCE = Report(32490591, "Preflight Fail: Strong magnetic interference")
_BAD_HEADING = Report(33420013, "Preflight Fail: heading estimate not stable")
_NO_IMU = Report(None, "Preflight Fail: No valid data from Accel 0")
_STALE_COMPASS = Report(None, "Preflight Fail: No valid data from Compass 0")
_BAD_HEIGHT = Report(None, "Preflight Fail: height estimate not stable")
_BAD_GRAVITY = Report(None, "Preflight Fail: High Accelerometer Bias")
_TIPPED = Report(None, "Preflight Fail: Attitude failure (roll)")


class _Sensor:
    """PX4 drops one that falls silent, or whose value stops changing."""

    def __init__(self, most_repeats):
        self.heard_s, self.value = -math.inf, None
        self._most_repeats, self._repeats = most_repeats, 0

    @property
    def stale(self):
        return self._repeats > self._most_repeats

    def take(self, now_s, value):
        """Returns the time that this sample stands for."""
        self._repeats = self._repeats + 3 if value == self.value else 0
        span_s, self.heard_s, self.value = min(now_s - self.heard_s, 0.2), now_s, value
        return span_s

    def missing(self, now_s):
        return now_s - self.heard_s > 0.3


class Sensed(Estimate):
    def __init__(self, options):
        super().__init__(options)
        self.motors = (0.0,) * 4
        self.imu_s = None
        self.compass, self.barometer = _Sensor(1000), _Sensor(100)
        self._armed = False
        self._stamp_s = self._clock_s = self._corrected_s = 0.0
        self._felt_m_s2 = GRAVITY_M_S2
        self._field = self._barometer_bias_m = None

    def sense(self, now_s, sample):
        """Take a HIL_SENSOR."""
        if sample.fields_updated & _IMU == _IMU:
            self._predict(now_s, sample)
        if self.imu_s is None:
            return
        if sample.fields_updated & _COMPASS == _COMPASS:
            self._correct_heading((sample.xmag, sample.ymag, sample.zmag))
        if sample.fields_updated & _BAROMETER == _BAROMETER:
            self._correct_height(sample.abs_pressure)
        if not self._armed and self._clock_s - self._corrected_s > 1:
            self._correct_velocity(ZERO)  # With no GPS, it assumes that it stands still.

    def locate(self, now_s, gps):
        """Take a HIL_GPS."""
        place = gps.lat / 1e7, gps.lon / 1e7, gps.alt / 1e3
        velocity_m_s = gps.vn / 100, gps.ve / 100, gps.vd / 100
        quality = gps.fix_type, gps.satellites_visible, gps.eph / 100, gps.epv / 100
        if not self.take_fix(now_s, Fix(place, velocity_m_s, *quality)):
            return
        self.origin = self.origin or place
        measured_m = plus(geo.local(self.origin, place), self.error_m)
        if self._field is None:
            self._field = GeoMag().calculate(*place[:2], 0, _FIELD_YEAR)
            self._turn((0, 0, math.radians(self._field.d)))
            self.position_m, self._barometer_bias_m = measured_m, None
        span_s = self._correct_velocity(velocity_m_s)
        miss_m = minus(measured_m, self.position_m)
        self.position_m = plus(self.position_m, miss_m, _POSITION_1_S * span_s)

    def take_aid(self, now_s, body_m_s, position_m):
        """Take a velocity, and perhaps a position, in the place of GPS."""
        self._note_aid(now_s)
        self.origin = self.origin or self.options.place
        span_s = self._correct_velocity(geo.to_world(self.wxyz, body_m_s))
        miss_m = minus(position_m or self.position_m, self.position_m)
        self.position_m = plus(self.position_m, miss_m, _POSITION_1_S * span_s)

    def drive(self, now_s, dt_s, armed, demand):
        self._armed = armed
        self.motors = motor_commands(self, demand) if demand else (_IDLE * armed,) * 4

    def faults(self, now_s):
        if self.imu_s is None or now_s - self.imu_s > 0.5:
            return [_NO_IMU]
        found = {
            _NO_COMPASS: self.compass.missing(self._clock_s),
            _STALE_COMPASS: self.compass.stale,
            _NO_BAROMETER: self.barometer.missing(self._clock_s),
        }
        if not self._armed:
            found[_BAD_GRAVITY] = abs(self._felt_m_s2 - GRAVITY_M_S2) > 1
            found[_TIPPED] = geo.to_world(self.wxyz, DOWN)[2] < 0.5
        if self._field and self.compass.value:
            north, east, down = geo.to_world(self.wxyz, self.compass.value)
            dip_deg = math.degrees(math.atan2(down, math.hypot(north, east)))
            found[_INTERFERENCE] = abs(math.hypot(north, east, down) - self._field.f / 1e5) > 0.2
            found[_BAD_HEADING] = abs(dip_deg - self._field.i) > 20
        if self._field and self.barometer.value is not None:
            found[_BAD_HEIGHT] = abs(_height_m(self.barometer.value) - self.fix.place[2]) > 500
        return [report for report, is_so in found.items() if is_so]

    def jump(self, by_m):
        super().jump(by_m)
        self._barometer_bias_m = None

    def move_origin(self, origin):
        super().move_origin(origin)
        self._barometer_bias_m = None

    def _predict(self, now_s, sample):
        # A real board goes by arrival. The stamps spare a flight the jitter of a loaded machine.
        dt_s, self._stamp_s = sample.time_usec / 1e6 - self._stamp_s, sample.time_usec / 1e6
        dt_s = dt_s if 0 < dt_s < 0.1 else _USUAL_STEP_S
        force_m_s2 = sample.xacc, sample.yacc, sample.zacc
        if self.imu_s is None:
            self.wxyz = geo.leaning(force_m_s2, 0.0)
        self.imu_s, self._clock_s = now_s, self._clock_s + dt_s
        self._felt_m_s2 += 0.02 * (math.hypot(*force_m_s2) - self._felt_m_s2)
        self.rates_rad_s = sample.xgyro, sample.ygyro, sample.zgyro
        self.wxyz = geo.product(self.wxyz, geo.turn(geo.scaled(self.rates_rad_s, dt_s)))
        acceleration_m_s2 = plus(geo.to_world(self.wxyz, force_m_s2), DOWN, GRAVITY_M_S2)
        self.velocity_m_s = plus(self.velocity_m_s, acceleration_m_s2, dt_s)
        self.position_m = plus(self.position_m, self.velocity_m_s, dt_s)

    def _correct_velocity(self, measured_m_s):
        """A tilt that is wrong shows as a velocity that drifts, so this corrects both."""
        span_s, self._corrected_s = min(self._clock_s - self._corrected_s, 0.4), self._clock_s
        miss_m_s = minus(measured_m_s, self.velocity_m_s)
        self.velocity_m_s = plus(self.velocity_m_s, miss_m_s, _VELOCITY_1_S * span_s)
        self._turn(geo.scaled(geo.cross(miss_m_s, DOWN), _TILT_1_S2 * span_s / GRAVITY_M_S2))
        return span_s

    def _correct_heading(self, field_gauss):
        span_s = self.compass.take(self._clock_s, field_gauss)
        if self.compass.stale:
            return
        north, east, _ = geo.to_world(self.wxyz, field_gauss)
        declination_rad = math.radians(self._field.d) if self._field else 0.0
        miss_rad = geo.wrapped(declination_rad - math.atan2(east, north))
        aligning = abs(miss_rad) > 0.1 and not self._armed
        self._turn((0, 0, miss_rad * (1.0 if aligning else _HEADING_1_S * span_s)))

    def _correct_height(self, pressure_hpa):
        span_s = self.barometer.take(self._clock_s, pressure_hpa)
        if self.barometer.stale:
            return
        offset_m = -_height_m(pressure_hpa) - self.position_m[2]
        if self._barometer_bias_m is None:
            self._barometer_bias_m = offset_m
        miss_m = offset_m - self._barometer_bias_m
        self._barometer_bias_m += miss_m * max(_BAROMETER_BIAS_1_S, 2 * (not self._armed)) * span_s
        self.position_m = plus(self.position_m, DOWN, miss_m * _BAROMETER_1_S * span_s)

    def _turn(self, rotation_rad):
        self.wxyz = geo.product(geo.turn(rotation_rad), self.wxyz)


def _height_m(pressure_hpa):
    return (1 - (max(pressure_hpa, 0) / 1013.25) ** (1 / 5.25588)) / 2.25577e-5
