"""The links that PX4 SITL opens for a camera and a ground station. Each has streams of its own."""

from tests.fakes.px4.wire import Reader

_ADDRESSEE_AT = {77: 8, 47: 0, 51: 2}
"""Where an ack, a mission's ack and a request for an item name their target, in their payload."""
_HEADER, _CHECKSUM = 10, 2


def addressee(frame):
    at = _ADDRESSEE_AT.get(int.from_bytes(frame[7:10], "little"))
    return (
        None if at is None else tuple(frame[_HEADER:-_CHECKSUM].ljust(at + 2, b"\0")[at : at + 2])
    )


class SpareLink:
    """To save time, it sends only heartbeats until someone has spoken on it."""

    def __init__(self, link, outbox, telemetry):
        self._link, self._outbox, self.telemetry = link, outbox, telemetry
        self._reader, self._beat_s = Reader(), 0.18
        self.heard = set()

    def messages(self):
        messages = self._reader.messages(self._link.read())
        self.heard |= {(each.get_srcSystem(), each.get_srcComponent()) for each in messages}
        return messages

    def forward(self, ids, frame):
        if ids in self.heard:
            self._link.write([frame])

    def step(self, now_s, said):
        """`said` is what the autopilot has to say beside its streams."""
        if self.heard:
            self.telemetry.step(now_s)
            self._link.write([each for each in said if addressee(each) in (None, *self.heard)])
        elif now_s >= self._beat_s:
            self._beat_s = now_s + 1
            self.telemetry.request(0)
        self._link.write(self._outbox.take())
