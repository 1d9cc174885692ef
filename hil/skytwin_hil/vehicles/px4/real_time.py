"""Lockstep does not cover PX4's MAVLink threads.

On a busy machine they fall behind, and a tenth of a second without a core would look like a lost
link to both sides. So simulated time waits for them, beneath any fault that is injected.
"""

import time
from collections import deque

from pymavlink.dialects.v20 import common as mavlink

from skytwin_hil.vehicles.mavlink.connection import codec, only_id_in
from skytwin_hil.vehicles.mavlink.transport import Port, wait_for

# Simulated seconds.
_PING_S = 0.2
_OLDEST_S = 0.15

_CATCH_UP_S = 1.0
"""On the wall clock."""
_TELLING = (None, mavlink.MAVLINK_MSG_ID_PING, mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED)


class PacedPort:
    """An answered ping shows that PX4 has read what we sent, and a position what it has sent."""

    def __init__(self, port: Port) -> None:
        self._port, self._mav = port, codec(port)
        self._unread: deque[bytes] = deque()
        self._pings, self._pinged_s = 0, 0.0
        self._answered: int | None = None
        self._position_s = 0.0
        self.write, self.keep_peer = port.write, port.keep_peer
        self.fileno, self.close = port.fileno, port.close

    def read(self) -> bytes:
        return self._unread.popleft() if self._unread else self._read_anew()

    def let_px4_catch_up(self, now_s: float) -> None:
        if now_s - self._pinged_s < _PING_S:
            return
        end_s = time.monotonic() + _CATCH_UP_S
        while not self._is_level(now_s) and (left_s := end_s - time.monotonic()) > 0:
            if wait_for(self._port, left_s) and (data := self._read_anew()):
                self._unread.append(data)
        self._pings, self._pinged_s = self._pings + 1, now_s
        self._mav.ping_send(0, self._pings, 0, 0)

    def _is_level(self, now_s: float) -> bool:
        has_read_ours = self._answered is None or self._answered >= self._pings
        return has_read_ours and now_s - self._position_s < _OLDEST_S

    def _read_anew(self) -> bytes:
        data = self._port.read()
        if data and only_id_in(data) in _TELLING:
            for message in self._mav.parse_buffer(data) or ():
                if message.get_type() == "LOCAL_POSITION_NED":
                    self._position_s = message.time_boot_ms / 1000
                elif message.get_type() == "PING" and message.target_system:
                    self._answered = message.seq
        return data
