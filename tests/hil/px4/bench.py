"""The `mavlink` vehicle and the stand-in in one process, on a simulated clock.

All of the pilot runs, but no process, socket or sleep, so a flight takes a moment and always goes
the same way. `test_wall_clock.py` covers the rest.
"""

from collections import deque

from skytwin_hil.piloting import remote
from skytwin_hil.piloting.line import Failed
from skytwin_hil.piloting.process import Service
from skytwin_hil.px4.autopilot import Px4
from skytwin_hil.px4.client import Client
from skytwin_hil.px4.link import Link
from skytwin_scene.errors import SkyTwinError
from tests.autopilot import Options, Record
from tests.autopilot.journal import Journal
from tests.autopilot.roles import Flying
from tests.hil.aircraft import FENCE, Obliging, corner_task, fly_on

_STEP_S = 0.025


class End:
    """One end of a wire, or of a line."""

    def __init__(self, incoming, outgoing):
        self.incoming, self.outgoing = incoming, outgoing

    def read(self):
        return self.incoming.popleft() if self.incoming else b""

    def write(self, data):
        self.outgoing.append(data if isinstance(data, bytes | bytearray) else b"".join(data))

    def receive(self, timeout_s=0):
        return self.incoming.popleft() if self.incoming else None

    def send(self, message):
        self.outgoing.append(message)

    def keep_peer(self):
        pass


def ends():
    there, back = deque(), deque()
    return End(back, there), End(there, back)


class Stepped(Flying):
    """The stand-in, as a clock."""

    now_s = 0.0

    def __init__(self, options, journal, wire):
        super().__init__(options, journal, takes_orders=False)
        self._link = self.wire = wire

    def advance(self, duration_s, listen):
        for _ in range(max(round(duration_s / _STEP_S), 1)):
            self.now_s += _STEP_S
            while self._link.incoming:
                self._hear(self.now_s)
            if frames := self._step(self.now_s):
                self._link.write(frames)
            listen()

    def do(self, mishap, **arguments):
        self._trouble.do(mishap, arguments)


class Bench:
    def __init__(self, scene, folder, monkeypatch):
        self._scene, self._folder = scene, folder
        self.path = folder / "out" / "flight.mcap"
        bench = self

        class InProcess(remote.Remote):
            def _check(self):
                self._line, theirs = ends()
                bench.vehicle, settings = self, self.settings
                client = Client(Link(bench._wire, "the bench"), bench.autopilot)
                aircraft = Px4(client, settings.connect_s, settings.safety.least_battery)
                service = Service(theirs, aircraft, settings, self._sortie)
                self._process, take = service, self._line.receive

                def receive(timeout_s=0):
                    while timeout_s and not self._line.incoming:
                        try:
                            service.turn()
                        except SkyTwinError as error:
                            return Failed(str(error))
                    return take()

                self._line.receive = receive
                return take()

            def close(self, episode=None):
                pass

        monkeypatch.setattr(remote, "Remote", InProcess)

    def fly(self, task=None, policy=None, *, operator=None, vehicle=(), **options):
        options["parameters"] = {"COM_OBL_RC_ACT": 5} | options.get("parameters", {})
        self._wire, theirs = ends()
        self._journal = Journal(self._folder / "journal.jsonl")
        self.autopilot = Stepped(Options(quick=True, **options), self._journal, theirs)
        self.operator = operator or Obliging("arm")
        settings = {"kind": "mavlink", "connect": "udp://:1", "placement": "virtual"}
        settings |= {"fence": FENCE} | dict(vehicle)
        flight = task or corner_task(), self.path, policy, self.operator
        return fly_on(settings, self._scene, *flight, frames="none")

    @property
    def record(self):
        self._journal.flush()
        return Record(self._folder / "journal.jsonl").refresh()

    @property
    def setpoints(self):
        return self.record.received("SET_POSITION_TARGET_LOCAL_NED")

    def at_step(self, step, policy, mishap, **arguments):
        """That policy, with the mishap happening when it is asked at that step."""
        act = policy.act

        def act_after_mishap(observation):
            if observation.step == step and not self.record.noted(mishap):
                self.autopilot.do(mishap, **arguments)
            return act(observation)

        policy.act = act_after_mishap
        return policy
