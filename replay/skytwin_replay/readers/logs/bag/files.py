"""The undecoded messages of a bag's files, whichever way they are stored."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.system import scaled_to_memory
from skytwin_core.utils.text import size_in_words

MAX_BAG_MESSAGES = 10_000_000
MAX_BAG_BYTES = 2 * 2**30
"""Both limits count only the topics that are read. A picture adds to the first alone."""
PICTURES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")

Fetch = Callable[[], bytes]
"""Reads one message from its file again. It raises EOFError if it cannot."""


@dataclass
class RawTopic:
    """The undecoded messages of one topic, in the order of their recording."""

    kind: str
    definition: str = ""
    """The text of its message type. Empty in the SQLite bags of Humble and before."""
    is_ros1: bool = False
    received_s: list[float] = field(default_factory=list)
    contents: list[bytes] = field(default_factory=list)
    pictures: list[Fetch] = field(default_factory=list)
    """A camera's messages are too large to keep, so it has these in place of `contents`."""


@dataclass
class RawBag:
    """Every topic, with the messages of those whose type is wanted."""

    path: Path
    wanted: Callable[[str], bool]
    topics: dict[str, RawTopic] = field(default_factory=dict)
    message_count: int = 0
    size_bytes: int = 0
    most_messages: int = field(default_factory=lambda: scaled_to_memory(MAX_BAG_MESSAGES))
    most_bytes: int = field(default_factory=lambda: scaled_to_memory(MAX_BAG_BYTES))

    def declare(self, name: str, kind: str, text: str, is_ros1: bool = False) -> RawTopic | None:
        """Note a topic, with the text of its definition, and return it if it is to be read."""
        if "/msg/" not in kind:
            kind = kind.replace("/", "/msg/", 1)
        topic = self.topics.setdefault(name, RawTopic(kind, text, is_ros1))
        return topic if topic.kind == kind and self.wanted(kind) else None

    def add(self, topic: RawTopic, received_ns: int, content: bytes | Fetch) -> None:
        self.message_count += 1
        topic.received_s.append(received_ns / 1e9)
        if isinstance(content, bytes):
            self.size_bytes += len(content)
            topic.contents.append(content)
        else:
            topic.pictures.append(content)
        if self.message_count > self.most_messages or self.size_bytes > self.most_bytes:
            raise SkyTwinError(
                f"{self.path}: the bag's poses and states are past the limit of "
                f"{self.most_messages:,} messages or {size_in_words(self.most_bytes)}. Split it "
                "with `ros2 bag convert` or `rosbag filter`, and open one part."
            )
