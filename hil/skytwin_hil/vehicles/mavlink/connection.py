"""MAVLink 2 over a port, with a relay for a ground station."""

from collections.abc import Iterator
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from skytwin_hil.vehicles.mavlink.transport import Port, open_port

Message = Any
"""One of pymavlink's generated classes."""

_OUR_IDS = (245, 190)
"""Our system and component. They differ from QGroundControl's, so both can connect."""
_MAGIC = 0xFD
_UNUSED = {
    mavlink.MAVLINK_MSG_ID_ALTITUDE,
    mavlink.MAVLINK_MSG_ID_ATTITUDE,
    mavlink.MAVLINK_MSG_ID_ATTITUDE_TARGET,
    mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT,
    mavlink.MAVLINK_MSG_ID_HIGHRES_IMU,
    mavlink.MAVLINK_MSG_ID_POSITION_TARGET_LOCAL_NED,
    mavlink.MAVLINK_MSG_ID_SERVO_OUTPUT_RAW,
    mavlink.MAVLINK_MSG_ID_TIMESYNC,
    mavlink.MAVLINK_MSG_ID_VFR_HUD,
}
"""Messages that nothing here reads. They can be two thirds of what an autopilot sends."""
_MOST_READS = 1000
"""The most reads in one call, so that a flood cannot hold up the setpoints."""


def codec(port: Port, ids: tuple[int, int] = _OUR_IDS) -> Any:
    """Return pymavlink's encoder and parser, set to skip noise.

    It knows the common messages, which are all that PX4 sends us, and ArduPilot's own.
    """
    mav = mavlink.MAVLink(port, *ids)
    mav.robust_parsing = True
    return mav


class MavlinkConnection:
    def __init__(self, port: Port, url: str, relay: str | None = None) -> None:
        self.port, self.url = port, url
        self.mav = codec(port)
        self.noise_bytes, self.skips_unused = 0, True
        self._relay = open_port(f"udpout://{relay}") if relay else None

    def messages(self) -> Iterator[Message]:
        """Yield the messages that have arrived, and relay traffic both ways."""
        for _ in range(_MOST_READS):
            if not (data := self.port.read()):
                break
            if self.skips_unused and self._is_unused(data):
                continue
            for message in self.mav.parse_buffer(data) or ():
                if message.get_type() == "BAD_DATA":
                    self.noise_bytes += len(message.data)
                    continue
                if self._relay:
                    self._relay.write(frame_of(message))
                yield message
        while self._relay and (data := self._relay.read()):
            self.port.write(data)

    def _is_unused(self, data: bytes) -> bool:
        return not (self._relay or self.mav.buf_len()) and only_id_in(data) in _UNUSED

    def close(self) -> None:
        self.port.close()
        if self._relay:
            self._relay.close()


def only_id_in(data: bytes) -> int | None:
    """Return the message id of a datagram that is one whole frame, without slow decoding."""
    is_one_frame = data[0] == _MAGIC and len(data) > 10 and len(data) == data[1] + 12
    return int.from_bytes(data[7:10], "little") if is_one_frame else None


def frame_of(message: Message) -> bytes:
    """Return a message's bytes as they arrived, even if pymavlink does not know its kind."""
    unknown = isinstance(message, mavlink.MAVLink_unknown)
    return bytes(message.data if unknown else message.get_msgbuf())
