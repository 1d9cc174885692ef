"""The whole pilot in the test's own process, with no socket or sleep, for the benches."""

from collections import deque

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles import VEHICLES, settings_of
from skytwin_hil.vehicles.offboard.process import proxy
from skytwin_hil.vehicles.offboard.process.channel import Failed
from skytwin_hil.vehicles.offboard.process.main import SupervisorService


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

    def close(self):
        pass


def ends():
    there, back = deque(), deque()
    return End(back, there), End(there, back)


class InProcess:
    """In place of the pilot's process. It takes its turns while the flight waits for it."""

    def __init__(self, part, context):
        self._ours, theirs = ends()
        self.send, settings = self._ours.send, settings_of(part)
        self._aircraft = VEHICLES[part.kind].make(settings, context)
        try:
            self.service = SupervisorService(theirs, self._aircraft, settings, context)
        except SkyTwinError as error:
            theirs.send(Failed(str(error)))

    def receive(self, timeout_s=0):
        while timeout_s and not self._ours.incoming:
            try:
                self.service.turn()
            except SkyTwinError as error:
                return Failed(str(error))
        if isinstance(message := self._ours.receive(), KeyboardInterrupt):
            raise message
        return message

    def interrupt(self):
        """Ctrl-C. The flight is not running during a turn, so its order to hold is given for it."""
        self.send("hold")
        self._ours.incoming.append(KeyboardInterrupt())

    def close(self, has_connected):
        self._aircraft.close()


class SupervisorBench:
    """What the benches share. Each has a `record`, and can `do` a mishap."""

    def __init__(self, monkeypatch):
        real = proxy.AircraftProxy

        def vehicle(*arguments):
            self.vehicle = real(*arguments)
            return self.vehicle

        def child(*arguments):
            self.child = InProcess(*arguments)
            return self.child

        monkeypatch.setattr(proxy, "AircraftProxy", vehicle)
        monkeypatch.setattr(proxy, "SupervisorProcess", child)

    def at_step(self, step, policy, mishap, **arguments):
        """That policy, with the mishap happening when it is first asked at that step."""
        act, to_come = policy.act, [mishap]

        def act_after_mishap(observation):
            if observation.step == step and to_come:
                self.do(to_come.pop(), **arguments)
            return act(observation)

        policy.act = act_after_mishap
        return policy
