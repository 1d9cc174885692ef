"""What the autopilot believes about its place, and how far it trusts that."""

import math
from typing import NamedTuple

from tests.fakes.px4.geometry import ZERO, angles, local, place_of, plus

_VALID_AFTER_S, _SETTLED_AFTER_S = 2.1, 2.9
_QUICKLY_S = 0.2
_DEAD_RECKONING_S = 5.0


class Fix(NamedTuple):
    place: tuple
    velocity_m_s: tuple
    kind: int = 3
    satellites: int = 14
    accuracy_m: float = 0.3
    height_accuracy_m: float = 0.4

    @property
    def good(self):
        accurate = self.accuracy_m <= 3 and self.height_accuracy_m <= 5
        return self.kind >= 3 and self.satellites >= 6 and accurate


class Estimate:
    """A kind of aircraft adds `drive`, and keeps the motion up to date."""

    def __init__(self, options):
        self.options = options
        self.position_m = self.velocity_m_s = self.rates_rad_s = ZERO
        self.wxyz = (1.0, 0.0, 0.0, 0.0)
        self.origin = None
        self.error_m = ZERO
        """What jumps have added to the position."""
        self.resets = 7  # PX4 has counted several by the time that it is ready.
        self.fix = Fix(ZERO, ZERO, 0, 0, 99.0, 99.0)
        self.fix_s = self._good_fix_s = -math.inf
        self._good_since_s = math.inf

    @property
    def yaw_rad(self):
        return angles(self.wxyz)[2]

    @property
    def place(self):
        return place_of(self.origin, self.position_m)

    def valid(self, now_s):
        return self._fixed_for(now_s, _VALID_AFTER_S)

    def settled(self, now_s):
        return self._fixed_for(now_s, _SETTLED_AFTER_S)

    def faults(self, now_s):
        """A report for each sensor that forbids arming."""
        return []

    def take_fix(self, now_s, fix):
        """Whether it is good enough to use."""
        if self.options.fix:
            fix = Fix(fix.place, fix.velocity_m_s, *self.options.fix)
        self.fix, self.fix_s = fix, now_s
        if fix.good:
            self._note_aid(now_s)
        return fix.good

    def jump(self, by_m):
        self.position_m, self.error_m = plus(self.position_m, by_m), plus(self.error_m, by_m)
        self.resets += 1

    def move_origin(self, origin):
        self.position_m = local(origin, self.place) if self.origin else ZERO
        self.origin = origin
        self.resets += 1

    def _note_aid(self, now_s):
        if now_s - self._good_fix_s > _DEAD_RECKONING_S:
            self._good_since_s = now_s
        self._good_fix_s = now_s

    def _fixed_for(self, now_s, wait_s):
        waited = now_s - self._good_since_s >= (_QUICKLY_S if self.options.quick else wait_s)
        return waited and now_s - self._good_fix_s <= _DEAD_RECKONING_S
