"""The three ways in which the autopilot meets a clock and a link. Each runs until it is ended.

They note `imu timeout`, `time jump`, `stale barometer`, `stale compass`, `simulator connected`,
`simulator left`, and the first `HIL_STATE_QUATERNION` or `SYSTEM_TIME` on the telemetry link.
"""

import json
import math
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress

from tests.fakes.px4.core import Autopilot
from tests.fakes.px4.links import HOST, Udp, offboard_link
from tests.fakes.px4.mishaps import Trouble
from tests.fakes.px4.point_mass import PointMass
from tests.fakes.px4.sensed import Sensed
from tests.fakes.px4.wire import Outbox, Reader

_IMU_TIMEOUT_S = 0.5
_LEAST_HIL_BYTES_S = 5000
_LONGEST_LIFE_S = 1800
"""So that one which a failed test leaves behind does not stay for ever."""


class Role:
    def __init__(self, options, estimate, journal, takes_orders):
        self.autopilot = Autopilot(options, estimate)
        self._options, self._estimate, self._journal = options, estimate, journal
        self._commander = self.autopilot.commander
        self._trouble = Trouble(self.autopilot, self._note)
        self._orders = [sys.stdin] * takes_orders
        self._reader, self._noted = Reader(), set()
        self._link = None
        self._began_s = time.monotonic()

    def _wait(self, sources, timeout_s):
        """Until a source can be read. Meanwhile it does what the test orders, and ends with it."""
        readable = select.select(sources + self._orders, [], [], timeout_s)[0]
        if sys.stdin in readable:
            if not (line := sys.stdin.readline()):
                sys.exit()
            self._trouble.do(*json.loads(line))
            os.write(sys.stdout.fileno(), b"done\n")
        if time.monotonic() - self._began_s > _LONGEST_LIFE_S:
            sys.exit("The stand-in autopilot was left running.")
        return any(source in readable for source in sources)

    def _hear(self, now_s):
        spare = [message for link in self.autopilot.spare_links for message in link.messages()]
        for message in self._reader.messages(self._link.read()) + spare:
            self._journal.arrival(now_s, message)
            if message.get_type() in ("HIL_STATE_QUATERNION", "SYSTEM_TIME"):
                self._note_once(message.get_type())
            if not self._trouble.lasts("deaf"):
                self._take(now_s, message)

    def _take(self, now_s, message):
        self.autopilot.receive(message, now_s)

    def _step(self, now_s):
        self.autopilot.advance(now_s)
        self._trouble.step()
        self._journal.state(self._commander, self._estimate)
        return self._trouble.telemetry(self.autopilot.frames())

    def _note(self, text):
        self._journal.note(self._commander.now_s, text)

    def _note_once(self, text):
        if text not in self._noted:
            self._noted.add(text)
            self._note(text)


class Flying(Role):
    def __init__(self, options, journal, takes_orders):
        super().__init__(options, PointMass(options), journal, takes_orders)

    def run(self, link):
        self._link = link
        while True:
            self._wait([link], 0.01)
            now_s = (time.monotonic() - self._began_s) * self._options.clock_pace
            self._hear(now_s)
            link.write(self._step(now_s))


class _Simulated(Role):
    def __init__(self, options, journal, takes_orders):
        super().__init__(options, Sensed(options), journal, takes_orders)
        self._motors = Outbox(self.autopilot.system)
        self._samples = self._answers = 0

    @property
    def _silent(self):
        limit = self._options.silent_after
        return limit is not None and self._answers >= limit

    def _sense(self, now_s, message):
        estimate = self._estimate
        if message.get_type() == "HIL_GPS" and self.autopilot.parameters.get("EKF2_GPS_CTRL", 1):
            estimate.locate(now_s, message)
        elif message.get_type() == "HIL_SENSOR":
            self._samples += 1
            estimate.sense(now_s, message)
            if estimate.barometer.stale:
                self._note_once("stale barometer")
            if estimate.compass.stale:
                self._note_once("stale compass")

    def _lose_imu(self, note):
        self._note_once(note)
        if self._commander.armed:
            self._commander.forced = "termination"

    def _answer(self, mode, flags):
        """The motors' frame, if it has one to give."""
        if self._samples <= self._options.ignore_samples or not self.autopilot.drives_motors:
            return []
        if self._answers == self._options.die_after:
            self._trouble.do("die", {})
        self._answers += 1
        controls = [*self._estimate.motors, *[0.0] * 12]
        now_us, mode = round(self._commander.now_s * 1e6), mode | 128 * self._commander.armed
        self._motors.mav.hil_actuator_controls_send(now_us, controls, mode, flags)
        return self._trouble.garbled(self._motors.take())


class Board(_Simulated):
    def run(self, link):
        self._link, due_s = link, 0.0
        while True:
            self._wait([link], 0.005)
            now_s = time.monotonic() - self._began_s
            self._hear(now_s)
            if now_s - (self._estimate.imu_s or math.inf) > _IMU_TIMEOUT_S:
                self._lose_imu("imu timeout")
            if now_s >= due_s and not self._silent:
                due_s = max(due_s + 0.005, now_s)
                link.write(self._step(now_s) + self._answer(mode=33, flags=0))

    def _take(self, now_s, message):
        if self._options.link_bytes_s > _LEAST_HIL_BYTES_S:
            self._sense(now_s, message)
        super()._take(now_s, message)


class Sitl(_Simulated):
    def run(self, instance):
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        self._instance, self._answered_s = instance, -math.inf
        with self._dial(4560 + instance) as simulator, suppress(ConnectionError):
            self._note("simulator connected")
            self._motors.mav.command_long_send(0, 0, 511, 0, 115, 5000, 0, 0, 0, 0, 0)
            self._motors.mav.heartbeat_send(0, 12, 0, 0, 0)
            simulator.sendall(b"".join(self._motors.take()))
            self._serve(simulator)
        self._note("simulator left")
        while True:  # PX4 never dials again.
            self._wait([], 1.0)

    def _dial(self, port):
        while True:
            with suppress(ConnectionError):
                simulator = socket.create_connection((HOST, port))
                simulator.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return simulator
            self._wait([], 0.02)

    def _serve(self, simulator):
        reader = Reader()
        while True:
            if not self._wait([simulator], 0.1):
                self._journal.flush()
                continue
            if not (data := simulator.recv(65536)):
                return
            for message in reader.messages(data):
                is_sample = message.get_type() == "HIL_SENSOR" and message.id == 0
                now_s = message.time_usec / 1e6 if is_sample else self._commander.now_s
                self._journal.arrival(now_s, message)
                self._sense(now_s, message)
                if is_sample and not self._silent:
                    simulator.sendall(b"".join(self._tick(now_s)))

    def _tick(self, now_s):
        """Nothing happens, not even a command, but when a sample moves the clock."""
        if self._link is None:
            self._link = offboard_link(self._instance)
            self.autopilot.add_link(Udp(14280 + self._instance, 14030 + self._instance))
            # PX4 also calls 14550 unasked, where a developer's own ground station may listen.
            self.autopilot.add_link(Udp(18570 + self._instance))
            self._commander.now_s = now_s
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: sys.exit())
        if not 0 <= now_s - self._commander.now_s <= _IMU_TIMEOUT_S:
            self._lose_imu("time jump")
        self._hear(self._commander.now_s)
        self._link.write(self._step(now_s))
        if now_s - self._answered_s < 0.9 / self.autopilot.parameters["IMU_INTEG_RATE"]:
            return []
        self._answered_s = now_s
        return self._answer(mode=1, flags=1)
