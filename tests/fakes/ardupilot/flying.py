"""The stand-in with a body of its own, as a clock for a client."""

from tests.fakes.ardupilot.copter import Copter
from tests.fakes.px4 import Options
from tests.fakes.px4.point_mass import PointMass

_STEP_S = 0.025


class Flying(Copter):
    def __init__(self, wire=None, parameters=(), **options):
        body = PointMass(Options(stands_at_m=(0.0, 0.0, 0.0), heading_deg=0.0))
        super().__init__(body, body.options.place, {"FRAME_CLASS": 1} | dict(parameters), **options)
        self.wire, self.is_cut_off = wire, False

    def advance(self, duration_s, listen=lambda: None):
        for _ in range(max(round(duration_s / _STEP_S), 1)):
            while self.wire and (data := self.wire.read()):
                if not self.is_cut_off:
                    self.receive(data)
            demand = self.step(self.now_s + _STEP_S)
            self.body.drive(self.now_s, _STEP_S, self.armed, demand)
            if self.wire and self.outbox:
                frames, self.outbox = self.outbox, []
                if not self.is_cut_off:
                    self.wire.write(frames)
            listen()
