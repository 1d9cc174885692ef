"""The mission protocol's receiving end, and the flight of a mission along a smooth setpoint."""

import math

from tests.fakes.px4 import geometry as geo
from tests.fakes.px4.control import Target

_ACCEPTED, _UNSUPPORTED = 0, 3
_WAYPOINT, _RETURN, _LAND, _TAKEOFF = 16, 20, 21, 22
_KNOWN = (_WAYPOINT, _RETURN, _LAND, _TAKEOFF, 178, 206, 2000, 2001)
_ABOVE_SEA = (0, 5)
_ACCELERATION_M_S2, _REACHED_M = 2.0, 0.4


class Missions:
    def __init__(self, mav, parameters, estimate, commander):
        self._mav, self._parameters = mav, parameters
        self._estimate, self._commander = estimate, commander
        self._items, self._coming, self._count = [], [], 0
        self._at_m, self._speed_m_s = None, 0.0

    def on_count(self, message):
        self._coming, self._count = [], message.count
        self._mav.mission_request_int_send(*_sender(message), 0)

    def on_item(self, message):
        if message.command not in _KNOWN:
            self._mav.mission_ack_send(*_sender(message), _UNSUPPORTED)
            return
        if message.seq == len(self._coming):
            self._coming.append(message)
        if len(self._coming) < self._count:
            self._mav.mission_request_int_send(*_sender(message), len(self._coming))
            return
        self._items, self._at_m = [item for item in self._coming if item.command <= _TAKEOFF], None
        self._commander.has_mission = bool(self._items)
        self._mav.mission_ack_send(*_sender(message), _ACCEPTED)

    def target(self, dt_s):
        """After its last item it hovers there. A return or a landing is left to that mode."""
        here_m = self._estimate.position_m
        at_m = self._at_m = self._at_m or here_m
        if not self._items:
            return Target(at_m)
        item = self._items[0]
        if item.command == _RETURN:
            self._commander.choose("return")
            return Target(at_m)
        to_m = self._position_m(item, at_m)
        left_m = math.dist(at_m, to_m)
        may_go_on = item.command != _LAND or math.hypot(*self._estimate.velocity_m_s) < 0.3
        if left_m < 0.01 and math.dist(here_m, to_m) < _REACHED_M and may_go_on:
            self._items.pop(0)
            if item.command == _LAND:
                self._commander.choose("land")
        if not self._commander.airborne:
            return Target(at_m, (0.0, 0.0, -1.0))
        most_m_s = self._parameters[
            "MPC_TKO_SPEED" if item.command == _TAKEOFF else "MPC_XY_CRUISE"
        ]
        self._speed_m_s = min(
            most_m_s,
            self._speed_m_s + _ACCELERATION_M_S2 * dt_s,
            math.sqrt(2 * _ACCELERATION_M_S2 * left_m),
            left_m / dt_s if dt_s else 0.0,
        )
        velocity_m_s = geo.scaled(geo.minus(to_m, at_m), self._speed_m_s / (left_m or 1))
        self._at_m = geo.plus(at_m, velocity_m_s, dt_s)
        return Target(self._at_m, velocity_m_s)

    def _position_m(self, item, at_m):
        height_m = item.z + (0 if item.frame in _ABOVE_SEA else self._commander.home[2])
        x, y, z = geo.local(self._estimate.origin, (item.x / 1e7, item.y / 1e7, height_m))
        return x, y, at_m[2] if item.command == _LAND else z


def _sender(message):
    return message.get_srcSystem(), message.get_srcComponent()
