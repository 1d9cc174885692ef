"""MAVLink 2 frames, and the two ways in which PX4 explains itself: events and texts."""

import struct
from collections import deque
from typing import NamedTuple

from pymavlink.dialects.v20 import common as mavlink

CRITICAL, INFO = 2, 6
_CHUNK = 50
_GROUND_STATION_TIMEOUT_S = 2.5
_TEXT_KEPT_S = 5.0


class Report(NamedTuple):
    event: int | None
    text: str = ""
    severity: int = CRITICAL
    arguments: bytes = b""


ARMED = Report(26266355, "Armed by external command\t", INFO)
DISARMED = Report(32794487, severity=INFO)
ARMING_DENIED = Report(16910493, "Arming denied: Resolve system health failures first\t")
DISARMING_DENIED = Report(25868725, "Disarming denied: not landed\t")
MODE_REFUSED = Report(27280279)
FAILSAFE = Report(31382480, "Failsafe activated\t")
TAKEOVER = Report(18523838, "Pilot took over using sticks\t", INFO)
DEFAULT_TAKEOFF = Report(20656071, severity=INFO)
TAKEOFF_DETECTED = Report(21054825, "Takeoff detected\t", INFO)
LANDING_HERE = Report(20099806, "Landing at current position\t", INFO)
LANDING_DETECTED = Report(26622124, "Landing detected\t", INFO)

# The list of checks lies between these two. Each entry's arguments name the modes that it blocks.
CHECKS_BEGIN, CHECKS_END = Report(27825120, severity=8), Report(18691879, severity=8)
NO_LOCAL_POSITION = Report(30612409, "", 3, bytes.fromhex("7c007e0011"))
NO_GLOBAL_POSITION = Report(26788467, "", 3, bytes.fromhex("3800000018"))
NO_MISSION = Report(17154777, "", INFO, bytes.fromhex("0800000014"))
NO_OFFBOARD_SIGNAL = Report(19865031, "", 3, bytes.fromhex("0040000014"))
NO_MANUAL_INPUT = Report(17231145, "", 4, bytes.fromhex("ffffffff07"))
LOW_BATTERY = Report(21826980, "Critical battery\t")


class Event(mavlink.MAVLink_message):
    """EVENT, which pymavlink does not know."""

    def __init__(self, report, now_s, sequence):
        super().__init__(410, "EVENT")
        head = report.event, round(now_s * 1e3) % 2**32, sequence % 2**16, report.severity * 0x11
        self._bytes = struct.pack("<IIHxxB", *head) + report.arguments

    def pack(self, mav, force_mavlink1=False):
        return self._pack(mav, 160, self._bytes)


class Reader:
    def __init__(self):
        self._parser = mavlink.MAVLink(None)
        self._parser.robust_parsing = True

    def messages(self, data):
        """Those that these bytes complete, less noise and unknown kinds."""
        parsed = self._parser.parse_buffer(data) if data else None
        return [message for message in parsed or () if message.get_msgId() >= 0]


class Outbox:
    """`mav.NAME_send(...)` adds a frame, and `take` empties it."""

    def __init__(self, system, component=1):
        self.mav = mavlink.MAVLink(self, system, component)
        self._frames = []

    def write(self, frame):
        self._frames.append(frame)

    def take(self):
        frames, self._frames = self._frames, []
        return frames


class Voice:
    """Events go to anyone. Texts wait a while for a ground station."""

    def __init__(self, mav):
        self.ground_station_s = float("-inf")
        self._mav, self._texts = mav, deque()
        self._events_sent = self._texts_sent = 0

    def say(self, now_s, report):
        if report.text:
            self._texts.append((now_s, report))
            self.step(now_s)
        if report.event:
            self._mav.send(Event(report, now_s, self._events_sent))
            self._events_sent += 1

    def step(self, now_s):
        while self._texts and now_s - self.ground_station_s < _GROUND_STATION_TIMEOUT_S:
            said_s, report = self._texts.popleft()
            if now_s - said_s < _TEXT_KEPT_S:
                self._send_text(report.severity, report.text.encode())

    def _send_text(self, severity, text):
        for index, start in enumerate(range(0, len(text), _CHUNK)):
            chunk = text[start : start + _CHUNK]
            self._mav.statustext_send(severity, chunk, self._texts_sent % 2**16, index)
        self._texts_sent += 1
