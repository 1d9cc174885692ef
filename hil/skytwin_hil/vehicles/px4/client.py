"""What is particular to PX4 in its use of MAVLink."""

import struct

from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.mavlink.client import MavlinkClient
from skytwin_hil.vehicles.mavlink.connection import Message

_OTHER_AUTOPILOTS = {mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: "ArduPilot"}


class Px4Client(MavlinkClient):
    """A client that refuses any autopilot but PX4.

    PX4 sends an integer parameter as its four bytes, in the place of a float.
    """

    def _accepts(self, heartbeat: Message) -> bool:
        is_px4 = bool(heartbeat.autopilot == mavlink.MAV_AUTOPILOT_PX4)
        if not is_px4 and heartbeat.get_srcComponent() == mavlink.MAV_COMP_ID_AUTOPILOT1:
            raise SkyTwinError(
                f"The autopilot at {self.link.url} is {_autopilot_name(heartbeat.autopilot)}. "
                "SkyTwin commands only PX4 over MAVLink, as modes and axes differ in others."
            )
        return is_px4

    def _encode_integer(self, value: int) -> float:
        return float(struct.unpack("<f", struct.pack("<i", value))[0])

    def _decode_integer(self, value: float) -> int:
        return int(struct.unpack("<i", struct.pack("<f", value))[0])

    def _is_whole_text(self, text: str) -> bool:
        return text.endswith("\t")


def _autopilot_name(number: int) -> str:
    entry = mavlink.enums["MAV_AUTOPILOT"].get(number)
    return _OTHER_AUTOPILOTS.get(number) or (entry.name if entry else f"of type {number}")
