"""Decoding ROS 2 messages, by the definitions in the bag or else by those known here."""

import struct
from typing import Any

from skytwin_replay.readers.logs.bag.files import RawTopic

_HEADER = "std_msgs/Header header"
_STAMPS = "uint64 timestamp, uint64 timestamp_sample"
_VECTOR = "geometry_msgs/Vector3"

LEADING_FIELDS = {
    # These have not moved since PX4 1.14, though the fields after them have.
    "px4_msgs/msg/VehicleLocalPosition": (
        f"{_STAMPS}, bool xy_valid, bool z_valid, bool v_xy_valid, bool v_z_valid, float32 x, "
        "float32 y, float32 z, float32[2] delta_xy, uint8 xy_reset_counter, float32 delta_z, "
        "uint8 z_reset_counter"
    ),
    "px4_msgs/msg/VehicleOdometry": f"{_STAMPS}, uint8 frame, float32[3] position, float32[4] q",
    "px4_msgs/msg/VehicleAttitude": f"{_STAMPS}, float32[4] q",
    "px4_msgs/msg/VehicleGlobalPosition": f"{_STAMPS}, float64 lat, float64 lon, float32 alt",
    "px4_msgs/msg/VehicleStatus": (
        "uint64 timestamp, uint64[2] times, uint8 arming_state, uint8[2] reasons, "
        "uint64 nav_state_timestamp, uint8 intention, uint8 nav_state"
    ),
    "px4_msgs/msg/TrajectorySetpoint": (
        "uint64 timestamp, float32[3] position, float32[9] derivatives, float32 yaw"
    ),
    "px4_msgs/msg/OffboardControlMode": "uint64 timestamp",
    "mavros_msgs/msg/State": (
        f"{_HEADER}, bool connected, bool armed, bool guided, bool manual_input, string mode, "
        "uint8 system_status"
    ),
    "mavros_msgs/msg/ExtendedState": f"{_HEADER}, uint8 vtol_state, uint8 landed_state",
    "mavros_msgs/msg/StatusText": f"{_HEADER}, uint8 severity, string text",
    "mavros_msgs/msg/PositionTarget": (
        f"{_HEADER}, uint8 coordinate_frame, uint16 type_mask, geometry_msgs/Point position, "
        f"{_VECTOR} velocity, {_VECTOR} acceleration_or_force, float32 yaw"
    ),
    "psdk_interfaces/msg/PositionFused": (
        f"{_HEADER}, geometry_msgs/Point position, uint8 x_health, uint8 y_health"
    ),
    "psdk_interfaces/msg/FlightStatus": f"{_HEADER}, uint8 flight_status",
    "psdk_interfaces/msg/DisplayMode": f"{_HEADER}, uint8 display_mode",
}
"""The first fields of each message type, for bags that store no definitions."""

_CDR_HEAD_BYTES = 4


class Decoder:
    def __init__(self) -> None:
        from rosbags.typesys import Stores, get_typestore

        self._store = get_typestore(Stores.ROS2_HUMBLE)

    def knows(self, topic: RawTopic) -> bool:
        """Register a topic's message type, and return whether it can be decoded."""
        from rosbags.typesys import get_types_from_msg

        known = self._store.fielddefs
        text = topic.definition or LEADING_FIELDS.get(topic.kind, "").replace(", ", "\n")
        try:
            if text and topic.kind not in known:
                found = get_types_from_msg(text, topic.kind)
                self._store.register({name: found[name] for name in found.keys() - known.keys()})
            self._store.get_msgdef(topic.kind)
        except Exception:  # It compiles the definition, and a bad one can fail in any way.
            return False
        return True

    def decode(self, kind: str, content: bytes) -> Any | None:
        """Return a message, or None if it is damaged.

        Unlike `deserialize_cdr`, this allows fields to be left over.
        """
        from rosbags.serde import SerdeError

        if content[:2] not in (b"\0\0", b"\0\1"):
            return None
        known = self._store.get_msgdef(kind)
        read = known.deserialize_cdr_le if content[1] else known.deserialize_cdr_be
        try:
            return read(content[_CDR_HEAD_BYTES:], 0, known.cls, self._store)[0]
        except (SerdeError, struct.error, ValueError, IndexError):
            return None
