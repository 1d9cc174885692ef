"""A stand-in and the whole pilot in one process, on a simulated clock and with no ROS.

A flight takes a moment and always goes the same way. `test_over_dds.py` covers the wire.
"""

from concurrent.futures import Future
from types import SimpleNamespace

from skytwin_hil.ros2.node import Subscription
from skytwin_hil.vehicles.ros2 import subscriptions
from tests.fakes.ros2.base import STEP_S
from tests.fakes.ros2.mavros import Mavros
from tests.fakes.ros2.psdk import Psdk
from tests.hil.vehicles.aircraft import FENCE, Obliging, corner_task, fly_on
from tests.hil.vehicles.in_process import SupervisorBench

STAND_INS = {"mavros": Mavros, "dji": Psdk}
MEASURED = {"reaction": "hover", "after_s": 0.5}


def vehicle(kind, **settings):
    usual = {"kind": kind, "placement": "virtual", "fence": FENCE}
    return (
        usual | ({"model": "M350", "lost_setpoints": MEASURED} if kind == "dji" else {}) | settings
    )


class Blank(SimpleNamespace):
    """A message to be filled in, whose nested ones appear as they are asked for."""

    def __getattr__(self, name):
        return self.__dict__.setdefault(name, Blank())


def message_of(fields):
    if isinstance(fields, dict):
        return SimpleNamespace(**{name: message_of(value) for name, value in fields.items()})
    return [message_of(one) for one in fields] if isinstance(fields, list) else fields


class Wired:
    """The node and the clock, as the adapters see them."""

    def __init__(self, stand_in):
        self._stand_in, self._callbacks = stand_in, {}

    @property
    def now_s(self):
        return self._stand_in.now_s

    def beat(self, duration_s, period_s, work):
        stand_in = self._stand_in
        for _ in range(max(round(duration_s / STEP_S), 1)):
            stand_in.step()
            while stand_in.outbox:
                name, fields = stand_in.outbox.pop(0)
                if name in self._callbacks:
                    self._callbacks[name](message_of(fields))
            work()

    def subscribe(self, name, type_name, callback, depth):
        assert self._stand_in.PUBLISHES[name][0] == type_name
        self._callbacks[name] = callback
        return Subscription(f"{self._stand_in.NAMESPACE}/{name}", type_name)

    def publisher(self, name, type_name, depth):
        assert self._stand_in.SUBSCRIBES[name][0] == type_name
        return SimpleNamespace(
            msg_type=Blank,
            publish=lambda message: self._stand_in.take(name, message),
            get_subscription_count=lambda: 1,
        )

    def client(self, name, type_name):
        def call_async(request):
            future = Future()
            future.set_result(message_of(self._stand_in.take(name, request)))
            return future

        assert self._stand_in.SERVES[name] == type_name
        kind = SimpleNamespace(Request=Blank)
        return SimpleNamespace(srv_type=kind, call_async=call_async, service_is_ready=lambda: True)

    def why_silent(self, topic, silent_s):
        return f"Nothing arrived on {topic.name} for {silent_s:g} s."

    def close(self):
        pass


class Bench(SupervisorBench):
    def __init__(self, kind, scene, folder, monkeypatch):
        self._kind, self._scene, self.path = kind, scene, folder / "flight.mcap"
        super().__init__(monkeypatch)
        monkeypatch.setattr(subscriptions, "Node", lambda name, namespace: self.wired)
        monkeypatch.setattr(subscriptions, "WallClock", lambda: self.wired)

    def fly(self, task=None, policy=None, *, operator=None, settings=(), frames="none", **options):
        self.stand_in = STAND_INS[self._kind](**options)
        self.wired, self.record = Wired(self.stand_in), self.stand_in.record
        self.operator = operator or Obliging("arm")
        flight = task or corner_task(), self.path, policy, self.operator
        return fly_on(vehicle(self._kind, **dict(settings)), self._scene, *flight, frames=frames)

    def do(self, mishap, **arguments):
        self.stand_in.do(mishap, **arguments)

    def since(self, mishap, *names):
        """What arrived after it, with times counted from it."""
        began_s = self.record.of(mishap)[0].t_s
        later = [one for one in self.record.of(*names) if one.t_s > began_s]
        return [one._replace(t_s=one.t_s - began_s) for one in later]
