"""Where each mode goes, and when the aircraft has left or met the ground."""

import math

from tests.fakes.px4 import geometry as geo
from tests.fakes.px4.commander import BY_STICKS
from tests.fakes.px4.control import PositionLoop, Target
from tests.fakes.px4.geometry import UNSET

_LOCAL_NED, _BODY_NED = 1, 8
_FORCE = 1 << 9
_DETECTING_TAKEOFF_S, _LIGHT_ON_LEGS_S, _DETECTING_LANDING_S = 0.8, 1.0, 1.05
_STILL_M_S = 0.25
_NEAR_M = 0.5
_COMPASS_RESET_M = 1.5


def target_of(setpoint, yaw_rad):
    """From a SET_POSITION_TARGET_LOCAL_NED. A ValueError carries PX4's complaint."""
    names = "x", "y", "z", "vx", "vy", "vz", "afx", "afy", "afz", None, "yaw", "yaw_rate"
    values = [
        getattr(setpoint, name) if name and not setpoint.type_mask >> bit & 1 else math.nan
        for bit, name in enumerate(names)
    ]
    position, velocity, acceleration = (tuple(values[i : i + 3]) for i in (0, 3, 6))
    if setpoint.coordinate_frame == _BODY_NED:
        heading, position = geo.turn((0, 0, yaw_rad)), UNSET
        velocity, acceleration = (geo.to_world(heading, v) for v in (velocity, acceleration))
    elif setpoint.coordinate_frame != _LOCAL_NED:
        raise ValueError(f"coordinate frame {setpoint.coordinate_frame} unsupported")
    if setpoint.type_mask & _FORCE and any(map(math.isfinite, acceleration)):
        raise ValueError("force not supported")
    if not any(map(math.isfinite, position + velocity + acceleration)):
        raise ValueError("invalid")
    return Target(position, velocity, acceleration, *values[10:])


class Navigator:
    def __init__(self, options, parameters, estimate, commander):
        self._options, self._parameters = options, parameters
        self._estimate, self._commander = estimate, commander
        self.setpoint = self.override = None
        """The client's latest target, and one that a mishap puts in place of any other."""
        self.missions = self.companion = None
        self.followed = Target()
        """What it reports as its setpoint: a client's or a mission's, and otherwise nothing."""
        self.takeoff_to_m = 0.0
        """Above sea level."""
        self._mode, self._held = None, Target()
        self._loop = PositionLoop(parameters)
        self._eager_s = self._resting_s = self._flown_s = 0.0
        self._compass_reset = False

    def stopping_place(self):
        estimate = self._estimate
        x, y, z = estimate.velocity_m_s
        braking_s = 0.6 + math.hypot(x, y) / (2 * self._parameters["MPC_ACC_HOR"])
        stop_m = geo.plus(estimate.position_m, (x * braking_s, y * braking_s, z * 0.5))
        return Target(stop_m, yaw_rad=estimate.yaw_rad, speed_m_s=self._parameters["MPC_XY_CRUISE"])

    def shift(self, by_m):
        """The local frame has moved. A place that it holds moves along; a client's does not."""
        self._held = self._held._replace(position_m=geo.plus(self._held.position_m, by_m))

    def demand(self, dt_s):
        """None while the motors give no lift."""
        commander = self._commander
        if commander.mode != self._mode or not commander.armed:
            self._mode, self._held = commander.mode, self.stopping_place()
        if not commander.armed or self._mode == "termination":
            return None
        target = self._target(dt_s)
        self.followed = target if self._mode in ("offboard", "mission") else Target()
        if not commander.airborne:
            self._watch_takeoff(target, dt_s)
            return None
        target = self._ramped(self.override or target, dt_s)
        demand = self._loop.demand(self._estimate, target, dt_s)
        self._watch_height()
        self._watch_landing(target, demand, dt_s)
        return demand

    def _target(self, dt_s):
        mode, commander = self._mode, self._commander
        if mode == "offboard":
            return self.setpoint
        unguided = mode in BY_STICKS and not self._options.sticks
        if unguided or not self._estimate.valid(commander.now_s):
            return self._descent(UNSET)
        if mode == "position" and (pushed_m_s := self.companion.stick_velocity_m_s()):
            down_m = self._held.position_m[2]
            self._held = self._held._replace(position_m=(*self._estimate.position_m[:2], down_m))
            return self._held._replace(position_m=(*UNSET[:2], down_m), velocity_m_s=pushed_m_s)
        if mode == "land":
            return self._descent(self._held.position_m)
        if mode == "mission":
            return self.missions.target(dt_s)
        if mode == "takeoff":
            return self._climb()
        return self._way_home() if mode == "return" else self._held

    def _descent(self, over_m):
        velocity_m_s = math.nan, math.nan, self._parameters["MPC_LAND_SPEED"]
        return self._held._replace(position_m=(*over_m[:2], math.nan), velocity_m_s=velocity_m_s)

    def _climb(self):
        top_m = *self._held.position_m[:2], self._estimate.origin[2] - self.takeoff_to_m
        if self._commander.airborne and self._estimate.position_m[2] < top_m[2] + _NEAR_M:
            self._commander.choose("hold")
            self._mode, self._held = "hold", self._held._replace(position_m=top_m)
        return self._held._replace(position_m=top_m, climb_m_s=self._parameters["MPC_TKO_SPEED"])

    def _way_home(self):
        here_m, held_m = self._estimate.position_m, self._held.position_m
        home_m = geo.local(self._estimate.origin, self._commander.home)
        if math.dist(here_m[:2], home_m[:2]) < 4 * _NEAR_M:
            return self._descent(home_m)
        cruise_m = min(home_m[2] - self._parameters["RTL_RETURN_ALT"], held_m[2])
        over_m = home_m if here_m[2] < cruise_m + 2 * _NEAR_M else held_m
        return self._held._replace(position_m=(*over_m[:2], cruise_m))

    def _ramped(self, target, dt_s):
        self._flown_s += dt_s
        share = (self._flown_s - _LIGHT_ON_LEGS_S) / max(self._parameters["MPC_TKO_RAMP_T"], 0.01)
        if share >= 1 or self._options.quick:
            return target
        climb_m_s = min(target.climb_m_s, self._parameters["MPC_Z_VEL_MAX_UP"])
        return target._replace(climb_m_s=max(share, 0.0) * climb_m_s)

    def _watch_takeoff(self, target, dt_s):
        commander = self._commander
        upwards = (
            target.position_m[2] < self._estimate.position_m[2] - 0.2
            or target.velocity_m_s[2] < 0
            or target.acceleration_m_s2[2] < 0
        )
        spooled = commander.now_s - commander.armed_s >= self._parameters["COM_SPOOLUP_TIME"]
        self._eager_s = self._eager_s + dt_s if upwards and spooled else 0.0
        if self._eager_s >= _DETECTING_TAKEOFF_S or (upwards and self._options.quick):
            self._loop = PositionLoop(self._parameters)
            self._eager_s = self._resting_s = self._flown_s = 0.0
            commander.took_off()

    def _watch_height(self):
        """Once clear of the ground, PX4 aligns its heading anew, and counts that as a reset."""
        if self._compass_reset:
            return
        if self._estimate.place[2] - self._commander.home[2] > _COMPASS_RESET_M:
            self._estimate.resets += 1
            self._compass_reset = True

    def _watch_landing(self, target, demand, dt_s):
        pressing = target.velocity_m_s[2] > 1.1 * _STILL_M_S and demand.acceleration_m_s2[2] > 1
        still = abs(self._estimate.velocity_m_s[2]) < _STILL_M_S
        self._resting_s = self._resting_s + dt_s if pressing and still else 0.0
        if self._resting_s >= _DETECTING_LANDING_S:
            self._commander.landed()
