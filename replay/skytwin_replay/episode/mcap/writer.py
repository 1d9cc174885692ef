"""Writes messages to an MCAP file, in the way that ROS tools expect."""

from typing import Any, BinaryIO

from mcap.writer import Writer

from skytwin_replay.episode.mcap import messages, schema


class MessageWriter:
    def __init__(self, file: BinaryIO, library: str = "skytwin") -> None:
        self._writer = Writer(file)
        self._writer.start(profile="ros2", library=library)
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}

    def write(self, topic: str, t_s: float, message: Any) -> None:
        kind, time_ns = message.__msgtype__, messages.nanoseconds(t_s)
        content = bytes(schema.ros_types().serialize_cdr(message, kind))
        self._writer.add_message(self._channel(topic, kind), time_ns, content, time_ns)

    def flush(self) -> None:
        self._writer.flush()  # type: ignore[no-untyped-call]

    def finish(self) -> None:
        self._writer.finish()  # type: ignore[no-untyped-call]

    def _channel(self, topic: str, kind: str) -> int:
        if kind not in self._schemas:
            definition = schema.ros_types().generate_msgdef(kind, ros_version=2)[0]
            self._schemas[kind] = self._writer.register_schema(kind, "ros2msg", definition.encode())
        if topic not in self._channels:
            self._channels[topic] = self._writer.register_channel(topic, "cdr", self._schemas[kind])
        return self._channels[topic]
