"""Decoding messages, by the bag's own definitions, by `.msg` files, or by those known here."""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skytwin_core.files.access import read_text
from skytwin_core.utils.errors import SkyTwinError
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
    "px4_msgs/msg/VehicleLandDetected": (
        "uint64 timestamp, bool freefall, bool[2] contact, bool landed"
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

_MOVED_IN_1_14 = {"px4_msgs/msg/VehicleStatus": 100, "px4_msgs/msg/TrajectorySetpoint": 76}
"""Until PX4 1.13 these had other first fields, and more bytes than this."""
_CDR_HEAD_BYTES = 4
_MOST_PADDING_BYTES = 3


class Decoder:
    """Decodes the topics of one bag. `msg_files` define the types that it does not."""

    def __init__(self, bag: Path, msg_files: Sequence[Path] = ()) -> None:
        from rosbags.typesys import Stores, get_typestore

        self._bag, self._msg_files = bag, msg_files
        self._stores = {False: get_typestore(Stores.ROS2_HUMBLE), True: get_typestore(Stores.EMPTY)}
        self._from_files: dict[str, Path] = {}
        self.guessed: set[str] = set()
        """The types of which only the `LEADING_FIELDS` are read."""

    def knows(self, topic: RawTopic) -> bool:
        """Register a topic's message type, and return whether it can be decoded."""
        store = self._stores[topic.is_ros1]
        if not topic.definition and not self._register_file(topic.kind):
            if any(len(c) > _MOVED_IN_1_14.get(topic.kind, len(c)) for c in topic.contents[:1]):
                return False
            self.guessed |= {topic.kind} & LEADING_FIELDS.keys()
        text = topic.definition or LEADING_FIELDS.get(topic.kind, "").replace(", ", "\n")
        try:
            if text and topic.kind not in store.fielddefs:
                _register(store, topic.kind, text)
            store.get_msgdef(topic.kind)
        except Exception:  # It compiles the definition, and a bad one can fail in any way.
            return False
        return True

    def messages(self, topic: RawTopic) -> list[Any | None]:
        """Return a topic's messages, with None for each that is damaged."""
        decoded = [self._decode(topic, content) for content in topic.contents]
        file = self._from_files.get(topic.kind)
        if file and not any(each and left <= _MOST_PADDING_BYTES for each, left in decoded):
            raise SkyTwinError(
                f"{self._bag}: its messages of {topic.kind} do not fit {file}. "
                "Give --msgs the definitions of the version that recorded the bag."
            )
        return [each for each, _ in decoded]

    def message(self, topic: RawTopic, content: bytes) -> Any | None:
        return self._decode(topic, content)[0]

    def _decode(self, topic: RawTopic, content: bytes) -> tuple[Any | None, int]:
        """Return a message and the count of bytes left over, which rosbags would not allow."""
        from rosbags.serde import SerdeError

        store = self._stores[topic.is_ros1]
        known = store.get_msgdef(topic.kind)
        if topic.is_ros1:
            read = known.deserialize_ros1
        elif content[:2] in (b"\0\0", b"\0\1"):
            read = known.deserialize_cdr_le if content[1] else known.deserialize_cdr_be
            content = content[_CDR_HEAD_BYTES:]
        else:
            return None, 0
        try:
            message, end = read(content, 0, known.cls, store)
        except (SerdeError, struct.error, ValueError, IndexError):
            return None, 0
        return message, len(content) - end

    def _register_file(self, kind: str) -> bool:
        """Register a type and its parts from the `.msg` files, and return whether one has it."""
        store = self._stores[False]
        if kind in store.fielddefs or not (file := self._file_of(kind)):
            return kind in self._from_files
        text = read_text(file, "message definition")
        try:
            _register(store, kind, text)
        except Exception as error:  # As above.
            raise SkyTwinError(
                f"{file}: this is not a ROS 2 message definition. Copy it from its package again."
            ) from error
        self._from_files[kind] = file
        for _, (_, described) in store.fielddefs[kind][1]:
            for part in _names_in(described):
                self._register_file(part)
        return True

    def _file_of(self, kind: str) -> Path | None:
        """Return the file of a type's name, in its package's folder if several have that name."""
        package, name = kind.partition("/")[0], kind.rpartition("/")[2].lower()
        named = [file for file in self._msg_files if file.stem.replace("_", "").lower() == name]
        return min(named, key=lambda file: package not in file.parts, default=None)


def _register(store: Any, kind: str, text: str) -> None:
    from rosbags.typesys import get_types_from_msg

    found = get_types_from_msg(text, kind)
    store.register({name: found[name] for name in found.keys() - store.fielddefs.keys()})


def _names_in(described: object) -> list[str]:
    """Return the message types in rosbags' description of a field, which may be an array."""
    if isinstance(described, tuple):
        return [name for part in described for name in _names_in(part)]
    return [described] if isinstance(described, str) and "/" in described else []
