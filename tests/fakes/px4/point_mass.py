"""An aircraft that simulates itself: a point mass with lag and drag, over level ground."""

import math

from tests.fakes.px4 import geometry as geo
from tests.fakes.px4.estimate import Estimate, Fix
from tests.fakes.px4.geometry import GRAVITY_M_S2, ZERO, minus, plus

_LAG_S = 0.12
_DRAG_1_S = 0.25 / 1.5
_FIX_EVERY_S = 0.1


class PointMass(Estimate):
    def __init__(self, options):
        super().__init__(options)
        self.true_position_m = ZERO
        """From where it first stood."""
        self.position_m = tuple(options.stands_at_m)
        self._first_origin = geo.place_of(options.place, minus(ZERO, self.position_m))
        self._heading_rad, self._ground_m = math.radians(options.heading_deg), 0.0
        self._push_m_s2 = ZERO
        self._hand = None

    def carry(self, velocity_m_s, turn_rad_s, until_s):
        self._hand = velocity_m_s, turn_rad_s, until_s

    def drive(self, now_s, dt_s, armed, demand):
        """With no demand, the motors give no lift."""
        if self._hand and not armed:
            self._be_carried(now_s, dt_s)
        else:
            self._fly(dt_s, demand)
        level_m_s2 = geo.to_body(geo.turn((0, 0, self._heading_rad)), self._push_m_s2)
        lift_m_s2 = (*level_m_s2[:2], level_m_s2[2] - GRAVITY_M_S2)
        self.wxyz = geo.leaning(lift_m_s2 if demand else (0, 0, -1), self._heading_rad)
        if now_s - self.fix_s >= _FIX_EVERY_S:
            place = geo.place_of(self.options.place, self.true_position_m)
            if self.take_fix(now_s, Fix(place, self.velocity_m_s)):
                self.origin = self.origin or self._first_origin

    def _fly(self, dt_s, demand):
        standing = self.true_position_m[2] >= self._ground_m
        wanted_m_s2, turn_rad_s = demand or ((0, 0, 0 if standing else GRAVITY_M_S2), 0.0)
        share = -math.expm1(-dt_s / _LAG_S)
        self._push_m_s2 = plus(self._push_m_s2, minus(wanted_m_s2, self._push_m_s2), share)
        net_m_s2 = plus(self._push_m_s2, self.velocity_m_s, -_DRAG_1_S)
        self.velocity_m_s = plus(self.velocity_m_s, net_m_s2, dt_s)
        gap_m = self._ground_m - self.true_position_m[2]
        if self.velocity_m_s[2] * dt_s >= gap_m:
            self._move((0, 0, gap_m), 0.0, dt_s)
            self.velocity_m_s, self._ground_m = ZERO, self.true_position_m[2]
        else:
            self._move(geo.scaled(self.velocity_m_s, dt_s), turn_rad_s, dt_s)

    def _be_carried(self, now_s, dt_s):
        self.velocity_m_s, turn_rad_s, until_s = self._hand
        held_s = geo.clip(until_s - (now_s - dt_s), 0.0, dt_s)
        self._move(geo.scaled(self.velocity_m_s, held_s), turn_rad_s, held_s)
        if now_s >= until_s:  # It is put down on something at that height.
            self._hand, self.velocity_m_s, self._ground_m = None, ZERO, self.true_position_m[2]

    def _move(self, by_m, turn_rad_s, dt_s):
        self.true_position_m = plus(self.true_position_m, by_m)
        self.position_m = plus(self.position_m, by_m)
        self._heading_rad += turn_rad_s * dt_s
        self.rates_rad_s = (0.0, 0.0, turn_rad_s)
