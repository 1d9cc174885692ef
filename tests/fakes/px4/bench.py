"""The stand-in's logic and a client, joined with no link and on a simulated clock."""

from tests.fakes.px4.core import Autopilot
from tests.fakes.px4.mishaps import Trouble
from tests.fakes.px4.options import Options
from tests.fakes.px4.point_mass import PointMass
from tests.fakes.px4.sensed import Sensed
from tests.fakes.px4.simulator import STEP_S, Client
from tests.fakes.px4.wire import Reader


class Bench:
    def __init__(self, simulator=None, client=None, **options):
        """With no simulator, the aircraft simulates itself."""
        options = Options(**options)
        self.aircraft = (Sensed if simulator else PointMass)(options)
        self.autopilot = Autopilot(options, self.aircraft)
        for busy in (30, 31, 32, 33, 331):  # At full rate these cost most of a test's time.
            self.autopilot.telemetry.set_interval(busy, 100_000)
        self.commander = self.autopilot.commander
        self.trouble = Trouble(self.autopilot, note=lambda text: None)
        self.client, self._simulator = client or Client(), simulator
        self._step_s = STEP_S if simulator else 0.02
        self._steps, self._reader = 0, Reader()

    def run(self, duration_s, **setpoint):
        """The client streams the setpoint, if there is one."""
        for _ in range(round(duration_s / self._step_s)):
            if self._steps % round(0.1 / self._step_s) == 0:
                self.client.heartbeat()
                if setpoint:
                    self.client.setpoint(**setpoint)
            self._steps += 1
            self._step(self._steps * self._step_s)
        return self

    def take_off(self):
        """To a hover at 5 m in offboard, if it is `quick`."""
        self.run(0.5, position=(0, 0, -5)).client.engage()
        return self.run(6, position=(0, 0, -5))

    def _step(self, now_s):
        if self._simulator:
            self._simulator.motors = self.aircraft.motors
            for message in self._reader.messages(self._simulator.step()):
                is_gps = message.get_type() == "HIL_GPS"
                (self.aircraft.locate if is_gps else self.aircraft.sense)(now_s, message)
        for message in self._reader.messages(self.client.take()):
            if not self.trouble.lasts("deaf"):
                self.autopilot.receive(message, now_s)
        self.autopilot.advance(now_s)
        self.trouble.step()
        self.client.hear(b"".join(self.trouble.telemetry(self.autopilot.frames())))
