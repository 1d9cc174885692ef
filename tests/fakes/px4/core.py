"""The autopilot's logic, with no clock or link of its own: messages in, and frames out."""

import math
from collections import deque
from functools import partial

from tests.fakes.px4 import geometry as geo
from tests.fakes.px4 import wire
from tests.fakes.px4.commander import MODES, Commander
from tests.fakes.px4.companion import Companion
from tests.fakes.px4.missions import Missions
from tests.fakes.px4.navigator import Navigator, target_of
from tests.fakes.px4.parameters import Parameters
from tests.fakes.px4.spare_links import SpareLink, addressee
from tests.fakes.px4.telemetry import Telemetry

_ACCEPTED, _REJECTED, _DENIED, _UNSUPPORTED, _FAILED = range(5)
_SET_MODE = 176
_FORCE = 21196
_GROUND_STATION, _GIMBAL = 6, 154
_DECIDING_S = 0.007
_LONGEST_STEP_S = 0.02
_MODE_NAMES = {numbers: name for name, numbers in MODES.items()}


class Autopilot:
    def __init__(self, options, estimate):
        self.options, self.estimate = options, estimate
        self._outbox = wire.Outbox(1)
        self._mav = self._outbox.mav
        self.parameters = Parameters(self._mav, options.parameters)
        self.system = self._mav.srcSystem = self.parameters["MAV_SYS_ID"]
        self._voice = wire.Voice(self._mav)
        self.commander = Commander(options, self.parameters, estimate, self._voice)
        parts = options, self.parameters, estimate, self.commander
        self.navigator = Navigator(*parts)
        self.navigator.missions = missions = Missions(self._mav, *parts[1:])
        self.navigator.companion = companion = Companion(*parts)
        self._streams_to = partial(Telemetry, *parts, self.navigator)
        self.telemetry = self._streams_to(self._outbox)
        self.spare_links, self._forwarded = [], []
        self._undecided, self._heard_s = deque(), 0.0
        self._unasked_s = deque([0.5, 5.2])
        self._handlers = {
            "HEARTBEAT": self._on_heartbeat,
            "COMMAND_LONG": self._on_command,
            "SET_MODE": self._on_set_mode,
            "SET_POSITION_TARGET_LOCAL_NED": self._on_setpoint,
            "SET_GPS_GLOBAL_ORIGIN": self._on_origin,
            "MISSION_COUNT": missions.on_count,
            "MISSION_ITEM_INT": missions.on_item,
            "PARAM_SET": self.parameters.on_set,
            "PARAM_REQUEST_READ": self.parameters.on_read,
            "PARAM_REQUEST_LIST": self.parameters.on_list,
        } | companion.handlers

    @property
    def drives_motors(self):
        """In offboard before any setpoint no controller runs, so a simulator gets no answer."""
        mode = self.commander.mode
        return mode != "termination" and (mode != "offboard" or self.navigator.setpoint is not None)

    def add_link(self, link):
        outbox = wire.Outbox(self.system)
        self.spare_links.append(SpareLink(link, outbox, self._streams_to(outbox)))

    def receive(self, message, now_s):
        self._heard_s = now_s
        own = (message.get_srcSystem(), message.get_srcComponent()) == (self.system, 1)
        to_system = getattr(message, "target_system", 0) in (0, self.system)
        to_component = getattr(message, "target_component", 0) in (0, 1)
        if to_system and to_component and not own and message.get_type() in self._handlers:
            self._handlers[message.get_type()](message)
        self._forward(message)

    def advance(self, now_s):
        """Let time pass. After a long stall only the last second is flown."""
        commander = self.commander
        commander.now_s = max(commander.now_s, now_s - 1.0)
        while commander.now_s < now_s:
            dt_s = min(now_s - commander.now_s, _LONGEST_STEP_S)
            commander.now_s = min(commander.now_s + _LONGEST_STEP_S, now_s)
            while self._undecided and commander.now_s >= self._undecided[0][0]:
                self._decide(self._undecided.popleft()[1])
            commander.step(dt_s)
            demand = self.navigator.demand(dt_s)
            self.estimate.drive(commander.now_s, dt_s, commander.armed, demand)

    def frames(self):
        """All that it has to send by now."""
        now_s = self.commander.now_s
        if self._unasked_s and now_s >= self._unasked_s[0]:
            self._unasked_s.popleft()
            self.parameters.send("CAL_BARO0_OFF")
        self._voice.step(now_s)
        said, self._forwarded = self._outbox.take() + self._forwarded, []
        for link in self.spare_links:
            link.step(now_s, said)
        self.telemetry.step(now_s)
        private = {ids for link in self.spare_links for ids in link.heard}
        return [frame for frame in said if addressee(frame) not in private] + self._outbox.take()

    def _forward(self, message):
        """Pass a gimbal's commands and reports on. It is a build with no gimbal manager."""
        if message.get_srcComponent() == _GIMBAL:
            if message.get_type() != "HEARTBEAT":
                self._forwarded.append(bytes(message.get_msgbuf()))
        elif message.get_type() == "COMMAND_LONG" and message.target_component in (0, _GIMBAL):
            for link in self.spare_links:
                link.forward((self.system, _GIMBAL), bytes(message.get_msgbuf()))

    def _on_heartbeat(self, message):
        if message.type == _GROUND_STATION:
            self._voice.ground_station_s = self._heard_s

    def _on_setpoint(self, message):
        try:
            self.navigator.setpoint = target_of(message, self.estimate.yaw_rad)
        except ValueError as complaint:
            self.commander.say(wire.Report(None, f"{message.get_type()} {complaint}\t"))
        else:
            self.commander.heard_setpoint(self._heard_s)

    def _on_origin(self, message):
        before_m = self.estimate.position_m
        origin = message.latitude / 1e7, message.longitude / 1e7, message.altitude / 1e3
        self.estimate.move_origin(origin)
        self.navigator.shift(geo.minus(self.estimate.position_m, before_m))

    def _on_set_mode(self, message):
        custom = message.custom_mode
        self._acknowledge(message, _SET_MODE, self._set_mode(custom >> 16 & 255, custom >> 24))

    def _on_command(self, message):
        if message.command == _SET_MODE:  # Before anything is decided.
            self._acknowledge(message, _SET_MODE, _ACCEPTED)
        self._undecided.append((self._heard_s + _DECIDING_S, message))

    def _decide(self, message):
        self._acknowledge(message, message.command, self._result(message))
        if message.command == 401:
            self.commander.report_checks()

    def _result(self, message):
        commander, first, second = self.commander, message.param1, message.param2
        sender = message.get_srcSystem(), message.get_srcComponent()
        telemetry = next((x for x in self.spare_links if sender in x.heard), self).telemetry
        match message.command:
            case 20:
                done = commander.choose("return")
            case 21:
                done = self._land()
            case 22:
                done = self._take_off(message.param7)
            case 176:
                return self._set_mode(second, message.param3) if first % 2 == 1 else _REJECTED
            case 400 if first == 1:
                done = commander.arm()
            case 400:
                done = commander.disarm("external command", force=second == _FORCE)
            case 401:
                done = True
            case 511:
                return _ACCEPTED if telemetry.set_interval(first, second) else _FAILED
            case 512:
                return _ACCEPTED if telemetry.request(first) else _DENIED
            case _:
                return _UNSUPPORTED
        return _ACCEPTED if done else _REJECTED

    def _set_mode(self, main, sub):
        mode = _MODE_NAMES.get((main, sub if main == 4 else 0))
        done = (
            self._take_off(math.nan) if mode == "takeoff" else mode and self.commander.choose(mode)
        )
        return _ACCEPTED if done else _REJECTED

    def _take_off(self, to_m):
        if not self.estimate.origin or not self.commander.choose("takeoff"):
            return False
        if math.isnan(to_m):
            height_m = self.parameters["MIS_TAKEOFF_ALT"]
            text = f"Using default takeoff altitude: {height_m:.1f} m\t"
            self.commander.say(wire.DEFAULT_TAKEOFF._replace(text=text))
            to_m = self.estimate.place[2] + height_m
        self.navigator.takeoff_to_m = to_m
        return True

    def _land(self):
        if not self.commander.choose("land"):
            return False
        self.commander.say(wire.LANDING_HERE)
        # PX4 stows a gimbal, and the client hears that too.
        self._mav.command_long_send(self.system, 0, 1001, 0, self.system, 1, -1, -1, 0, 0, 0)
        return True

    def _acknowledge(self, message, command, result):
        sender = message.get_srcSystem(), message.get_srcComponent()
        self._mav.command_ack_send(command, result, 0, 0, *sender)
