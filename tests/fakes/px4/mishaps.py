"""What a test can do to a running autopilot. Each public method is a name for `do` or a `Cue`."""

import math
import os
import random
import signal

from pymavlink.dialects.v20 import common as mavlink

from tests.fakes.px4 import wire
from tests.fakes.px4.control import Target


class Mishaps:
    def __init__(self, autopilot):
        self._autopilot, self._commander = autopilot, autopilot.commander
        self._until_s = dict.fromkeys(("frozen", "garbled", "deaf", "overridden"), -math.inf)
        self._frozen_ids = None

    def takeover(self, mode="position"):
        """A pilot takes the sticks, and hovers."""
        self._autopilot.options.sticks = True
        if self._commander.choose(mode):
            self._commander.say(wire.TAKEOVER)

    def failsafe(self, mode="return"):
        """One of the autopilot's own, which lasts until someone chooses a mode."""
        self._commander.forced = mode

    def freeze(self, duration_s=math.inf, only=()):
        """Lose all telemetry, or only the messages with these names."""
        self._frozen_ids = {getattr(mavlink, f"MAVLINK_MSG_ID_{name}") for name in only}
        self._begin("frozen", duration_s)

    def garble(self, duration_s=math.inf):
        """Send random bytes in place of every message, to the simulator too."""
        self._begin("garbled", duration_s)

    def deafen(self, duration_s=math.inf):
        """Lose what the client sends. It is still recorded."""
        self._begin("deaf", duration_s)

    def stop_following(self, duration_s=math.inf):
        """Hover, whatever the setpoints and the mode."""
        self._autopilot.navigator.override = self._autopilot.navigator.stopping_place()
        self._begin("overridden", duration_s)

    def blow(self, ned_m_s=(0, 4, 0), duration_s=2.0):
        """Be swept along at this velocity, whatever the setpoints and the mode."""
        self._autopilot.navigator.override = Target(velocity_m_s=tuple(ned_m_s))
        self._begin("overridden", duration_s)

    def jump(self, ned_m=(7, 0, 0)):
        """The estimate jumps and stays wrong, and the reset counter goes up by one."""
        self._autopilot.estimate.jump(ned_m)
        self._autopilot.navigator.shift(ned_m)

    def carry(self, ned_m, turn_deg=0.0, duration_s=1.0):
        """Move a disarmed aircraft that simulates itself by this much, and put it down."""
        velocity_m_s = tuple(value / duration_s for value in ned_m)
        until_s = self._commander.now_s + duration_s
        self._autopilot.estimate.carry(velocity_m_s, math.radians(turn_deg) / duration_s, until_s)

    def battery(self, percent):
        self._commander.battery_percent = percent

    def gps(self, fix):
        """As `Options.fix`. After 5 s of a bad one, it has no position and comes down."""
        self._autopilot.options.fix = fix

    def say(self, text, severity=wire.CRITICAL):
        self._commander.say(wire.Report(None, text, severity))

    def die(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def _begin(self, name, duration_s):
        self._until_s[name] = self._commander.now_s + duration_s


class Trouble(Mishaps):
    """The side of them that a role sees: cues that fall due, and what becomes of its frames."""

    def __init__(self, autopilot, note):
        super().__init__(autopilot)
        self._note, self._cues = note, list(autopilot.options.cues)
        self._first_s = {}
        self._random = random.Random(0)

    def do(self, name, arguments):
        self._note(name)
        getattr(Mishaps, name)(self, **arguments)

    def lasts(self, name):
        return self._commander.now_s < self._until_s[name]

    def step(self):
        commander = self._commander
        if not self.lasts("overridden"):
            self._autopilot.navigator.override = None
        if not self._cues:
            return
        offboard = commander.airborne and commander.mode == "offboard"
        reached = {"armed": commander.armed, "airborne": commander.airborne, "offboard": offboard}
        for name, is_so in (reached | {"boot": True}).items():
            if is_so:
                self._first_s.setdefault(name, commander.now_s)
        for cue in self._cues[:]:
            if commander.now_s >= self._first_s.get(cue.since, math.inf) + cue.after_s:
                self._cues.remove(cue)
                self.do(cue.do, cue.arguments)

    def garbled(self, frames):
        if self.lasts("garbled"):
            return [self._random.randbytes(len(frame)) for frame in frames]
        return frames

    def telemetry(self, frames):
        if self.lasts("frozen"):
            lost = self._frozen_ids
            frames = [f for f in frames if lost and int.from_bytes(f[7:10], "little") not in lost]
        if share := self._autopilot.options.noise:
            frames = [self._noise(share) + frame for frame in frames]
        return self.garbled(frames)

    def _noise(self, share):
        draw = self._random
        return draw.randbytes(draw.randint(1, 20)) if draw.random() < share else b""
