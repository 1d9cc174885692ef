"""The `mavlink` vehicle and the stand-in in one process, on a simulated clock.

All of the pilot runs, but no process, socket or sleep, so a flight takes a moment and always goes
the same way. `test_wall_clock.py` covers the rest.
"""

from dataclasses import replace

import numpy as np

from skytwin_hil.vehicles import external
from skytwin_hil.vehicles.mavlink.connection import MavlinkConnection
from tests.fakes.px4 import Options, Record
from tests.fakes.px4.journal import Journal
from tests.fakes.px4.roles import Flying
from tests.hil.vehicles.aircraft import FENCE, SITE, Obliging, corner_task, fly_on
from tests.hil.vehicles.in_process import SupervisorBench, ends
from tests.support.scenes.yard import route_task

ARM, SET_MODE = 400, 176
LONG = route_task([(x, 0, 3) for x in range(-20, 10)])

_REQUESTS = {401, 511, 512}
_STEP_S = 0.025


def place_of(position_m):
    return SITE.geodetic(np.array(position_m, dtype=float))


class Stepped(Flying):
    """The stand-in, as a clock."""

    now_s = _own_s = 0.0

    def __init__(self, options, journal, wire):
        super().__init__(options, journal, takes_orders=False)
        self._link = self.wire = wire

    def advance(self, duration_s, listen):
        for _ in range(max(round(duration_s / _STEP_S), 1)):
            self.now_s += _STEP_S
            self._own_s += _STEP_S * self._options.clock_pace
            while self._link.incoming:
                self._hear(self._own_s)
            if frames := self._step(self._own_s):
                self._link.write(frames)
            listen()

    def do(self, mishap, **arguments):
        self._trouble.do(mishap, arguments)


class Bench(SupervisorBench):
    def __init__(self, scene, folder, monkeypatch):
        super().__init__(monkeypatch)
        self._scene, self._folder = scene, folder
        self.path = folder / "out" / "flight.mcap"
        self._journal = None
        monkeypatch.setattr(external, "KIND", replace(external.KIND, make=self._aircraft))

    def fly(self, task=None, policy=None, *, operator=None, vehicle=(), **options):
        options["parameters"] = {"COM_OBL_RC_ACT": 5} | options.get("parameters", {})
        options = {"sticks": True} | options
        self._wire, theirs = ends()
        self.close()
        self._journal = Journal(self._folder / "journal.jsonl")
        self.autopilot = Stepped(Options(quick=True, **options), self._journal, theirs)
        self.operator = operator or Obliging("arm")
        settings = {"kind": "mavlink", "connect": "udp://:1", "placement": "virtual"}
        settings |= {"fence": FENCE} | dict(vehicle)
        flight = task or corner_task(), self.path, policy, self.operator
        return fly_on(settings, self._scene, *flight, frames="none")

    def close(self):
        if self._journal:
            self._journal.close()

    @property
    def record(self):
        self._journal.flush()
        return Record(self._folder / "journal.jsonl").refresh()

    @property
    def setpoints(self):
        return self.record.received("SET_POSITION_TARGET_LOCAL_NED")

    @property
    def commanded_nothing(self):
        numbers = {arrival.message.command for arrival in self.record.commands()}
        changes = self.record.received("PARAM_SET", "SET_GPS_GLOBAL_ORIGIN", "SYSTEM_TIME")
        return numbers <= _REQUESTS and not self.setpoints and not changes

    def do(self, mishap, **arguments):
        self.autopilot.do(mishap, **arguments)

    def _aircraft(self, settings, context):
        link = MavlinkConnection(self._wire, "the bench")
        return external.autopilot_on(link, self.autopilot, settings)
