"""Modes, arming, failsafes, and the list of checks."""

import math

from tests.fakes.px4 import wire

MODES = {
    "manual": (1, 0),
    "altitude": (2, 0),
    "position": (3, 0),
    "takeoff": (4, 2),
    "hold": (4, 3),
    "mission": (4, 4),
    "return": (4, 5),
    "land": (4, 6),
    "offboard": (6, 0),
    "stabilized": (7, 0),
    "termination": (10, 0),
}
BY_STICKS = ("manual", "altitude", "position", "stabilized")

_ON_OFFBOARD_LOSS = dict(
    enumerate(
        ("position", "altitude", "stabilized", "return", "land", "hold", "termination", "disarm")
    )
)
_NEED_POSITION = ("position", "takeoff", "hold", "mission", "return", "offboard")
_NOTICING_S = 0.04
_CHECKS_EVERY_S = 2.0


class Commander:
    def __init__(self, options, parameters, estimate, voice):
        self._options, self._parameters = options, parameters
        self._estimate, self._voice = estimate, voice
        self.now_s = 0.0
        self.armed = self.airborne = self.has_flown = self.has_mission = False
        self.armed_s = self._landed_s = self.setpoint_s = -math.inf
        self.chosen = self._after_disarming = "hold"
        self.failsafe = self.forced = None
        """The mode of the failsafe in force, and of one that lasts until a mode is chosen."""
        self.home = None
        self.battery_percent = options.battery_percent
        self._stream_began_s = math.inf
        self._checks, self._checks_s = [wire.NO_LOCAL_POSITION], 0.0

    @property
    def mode(self):
        return self.failsafe or self.chosen

    @property
    def streaming(self):
        return self.now_s - self.setpoint_s < self._parameters["COM_OF_LOSS_T"] + _NOTICING_S

    @property
    def ready(self):
        """To arm in the present mode."""
        ending = self.mode in ("land", "return") and not self.armed
        healthy = self._estimate.settled(self.now_s) and not self._faults()
        return healthy and self._can_run(self.mode) and not ending

    @property
    def announces_ready(self):
        """SYS_STATUS waits for the list of checks, and dips just after arming in offboard."""
        waiting = wire.NO_LOCAL_POSITION in self._checks and not self._options.quick
        dipping = self.mode == "offboard" and 0.1 < self.now_s - self.armed_s < 0.9
        return self.ready and not waiting and not dipping

    def say(self, report):
        self._voice.say(self.now_s, report)

    def heard_setpoint(self, at_s):
        if not self.streaming:
            self._stream_began_s = at_s
        self.setpoint_s = at_s

    def choose(self, mode):
        """While disarmed, any mode is accepted."""
        needs_s = self._options.offboard_needs_s if mode == "offboard" else 0
        too_soon = needs_s and not (self.streaming and self.now_s - self._stream_began_s >= needs_s)
        if too_soon or (self.armed and not self._can_run(mode)) or self.mode == "termination":
            text = f"Switching to {mode.title()} is currently not available\t"
            self.say(wire.MODE_REFUSED._replace(text=text))
            return False
        self.chosen, self.failsafe, self.forced = mode, None, None
        if mode not in ("takeoff", "land", "return"):
            self._after_disarming = mode
        return True

    def arm(self):
        if self.armed:
            return True
        if self._options.refuse_arming or not self.ready:
            text = self._options.refuse_arming or wire.ARMING_DENIED.text
            self.say(wire.ARMING_DENIED._replace(text=text))
            return False
        self.armed, self.armed_s, self.has_flown = True, self.now_s, False
        self.home = self._estimate.place
        self.say(wire.ARMED)
        return True

    def disarm(self, reason, force=False):
        if self.airborne and not force:
            self.say(wire.DISARMING_DENIED)
            return False
        if self.armed:
            self.armed = self.airborne = False
            self.chosen, self.failsafe, self.forced = self._after_disarming, None, None
            self.say(wire.DISARMED._replace(text=f"Disarmed by {reason}\t"))
        return True

    def took_off(self):
        self.airborne = self.has_flown = True
        self.say(wire.TAKEOFF_DETECTED)

    def landed(self):
        self.airborne, self._landed_s = False, self.now_s
        self.say(wire.LANDING_DETECTED)

    def report_checks(self):
        self._checks, self._checks_s = self._failed_checks(), self.now_s
        for report in (wire.CHECKS_BEGIN, *self._checks, wire.CHECKS_END):
            self.say(report)

    def step(self, dt_s):
        if not self.armed and self._estimate.valid(self.now_s):
            self.home = self.home or self._estimate.place
        if self.now_s - self._checks_s >= _CHECKS_EVERY_S and self._failed_checks() != self._checks:
            self.report_checks()
        if self.armed:
            # PX4's simulated battery would last a minute, but stops at half.
            drained = max(self.battery_percent - dt_s * 100 / 60, 50)
            self.battery_percent = min(self.battery_percent, drained)
            self._watch_failsafes()
        if self.armed and not self.airborne:
            self._disarm_when_idle()

    def _watch_failsafes(self):
        if self.mode == "termination":
            return
        action = self.forced
        if not action and self.chosen == "offboard" and not self.streaming:
            action = _ON_OFFBOARD_LOSS.get(self._parameters["COM_OBL_RC_ACT"], "position")
        if (action or self.chosen) in _NEED_POSITION and not self._estimate.valid(self.now_s):
            action = "land"
        if action and not self.failsafe:
            self.say(wire.FAILSAFE)
        self.failsafe = action
        if action == "disarm":
            self.disarm("failsafe", force=True)

    def _disarm_when_idle(self):
        parameters = self._parameters
        if self.has_flown:
            if 0 < parameters["COM_DISARM_LAND"] <= self.now_s - self._landed_s:
                self.disarm("landing")
            return
        idle_s = self.now_s - self.armed_s - parameters["COM_SPOOLUP_TIME"]
        if 0 < parameters["COM_DISARM_PRFLT"] <= idle_s:
            self.disarm("auto preflight disarming")

    def _can_run(self, mode):
        return not (
            mode == "termination"
            or (mode == "mission" and not self.has_mission)
            or (mode in _NEED_POSITION and not self._estimate.valid(self.now_s))
            or (mode in BY_STICKS and not self._options.sticks)
            or (mode == "offboard" and not self.streaming)
        )

    def _faults(self):
        flat = self.battery_percent < 100 * self._parameters["BAT_CRIT_THR"]
        return self._estimate.faults(self.now_s) + [wire.LOW_BATTERY] * flat

    def _failed_checks(self):
        """For all modes, so a healthy aircraft fails some too."""
        lost = not self._estimate.settled(self.now_s)
        # PX4 counts position setpoints as no signal while it has no position.
        followed = self.streaming and self._estimate.valid(self.now_s)
        return [
            *self._faults(),
            *[wire.NO_LOCAL_POSITION, wire.NO_GLOBAL_POSITION] * lost,
            *[wire.NO_MISSION] * (not self.has_mission),
            *[wire.NO_OFFBOARD_SIGNAL] * (not followed),
            *[wire.NO_MANUAL_INPUT] * (not self._options.sticks),
        ]
