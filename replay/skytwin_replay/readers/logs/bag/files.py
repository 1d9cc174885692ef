"""The messages in a ROS 2 bag's files, MCAP or SQLite, whether or not its recorder closed them."""

import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from mcap.records import Channel, Chunk, Message, Schema
from mcap.stream_reader import StreamReader

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.system import scaled_to_memory
from skytwin_core.utils.text import size_in_words
from skytwin_replay.episode.mcap import schema as episode_schema
from skytwin_replay.episode.mcap.chunks import MAGIC, MAX_RECORD_BYTES, Unpacker

SQLITE_MAGIC = b"SQLite format 3\0"
MAX_BAG_MESSAGES = 10_000_000
MAX_BAG_BYTES = 2 * 2**30
"""Both limits count only the topics that are read, so not pictures or point clouds."""
_PAGE_BYTES = 4096

Wanted = Callable[[str, str], bool]
"""Takes a topic's name and type, and returns whether to read it."""


@dataclass
class RawTopic:
    """The undecoded messages of one topic."""

    kind: str
    definition: str = ""
    """The text of its message type. Empty in the SQLite bags of Humble and before."""
    received_s: list[float] = field(default_factory=list)
    contents: list[bytes] = field(default_factory=list)


@dataclass
class RawBag:
    """Every topic, with the messages of those that are wanted."""

    wanted: Wanted
    topics: dict[str, RawTopic] = field(default_factory=dict)
    message_count: int = 0
    size_bytes: int = 0
    most_messages: int = field(default_factory=lambda: scaled_to_memory(MAX_BAG_MESSAGES))
    most_bytes: int = field(default_factory=lambda: scaled_to_memory(MAX_BAG_BYTES))

    def add(self, topic: RawTopic, received_ns: int, content: bytes, path: Path) -> None:
        self.message_count += 1
        self.size_bytes += len(content)
        if self.message_count > self.most_messages or self.size_bytes > self.most_bytes:
            raise SkyTwinError(
                f"{path}: the bag's poses and states are past the limit of {self.most_messages:,} "
                f"messages or {size_in_words(self.most_bytes)}. Split it with `ros2 bag convert`, "
                "and open one part."
            )
        topic.received_s.append(received_ns / 1e9)
        topic.contents.append(content)


def is_foreign_mcap(path: Path, head: bytes) -> bool:
    """Return whether a file is an MCAP with topics, and is not a SkyTwin episode."""
    if not head.startswith(MAGIC) or b"\x07\0\0\0skytwin" in head[:64]:
        return False
    topics: set[str] = set()
    try:
        for record in _records(path):
            if isinstance(record, Channel):
                topics.add(record.topic)
            elif isinstance(record, Message):
                break
    except (EOFError, SkyTwinError):
        pass
    return bool(topics) and episode_schema.HEADER not in topics


def is_sqlite_bag(path: Path, head: bytes) -> bool:
    if not head.startswith(SQLITE_MAGIC):
        return False
    try:
        with closing(_connect(path)) as database:
            return {"topics", "messages"} <= _tables(database)
    except (UnicodeError, sqlite3.Error):
        return path.suffix == ".db3"


def gather(path: Path, bag: RawBag) -> bool:
    """Add one file's messages to the bag, and return False if the file is cut off."""
    with path.open("rb") as file:
        is_mcap = file.read(len(MAGIC)) == MAGIC
    try:
        (_gather_mcap if is_mcap else _gather_sqlite)(path, bag)
    except (EOFError, UnicodeError, sqlite3.Error):
        return False
    return True


def _records(path: Path) -> Iterator[object]:
    unpacker = Unpacker()
    with path.open("rb") as file:
        try:
            reader = StreamReader(file, emit_chunks=True, record_size_limit=MAX_RECORD_BYTES)
            for record in reader.records:
                if isinstance(record, Chunk):
                    yield from unpacker.records_in(record, file, validate_crc=False)
                else:
                    yield record
        except SkyTwinError:
            raise
        except Exception as error:  # The decompressors and the parser each raise their own kinds.
            raise EOFError from error


def _gather_mcap(path: Path, bag: RawBag) -> None:
    schemas: dict[int, Schema] = {}
    chosen: dict[int, RawTopic] = {}
    for record in _records(path):
        if isinstance(record, Message):
            if topic := chosen.get(record.channel_id):
                bag.add(topic, record.log_time, record.data, path)
        elif isinstance(record, Schema):
            schemas[record.id] = record
        elif isinstance(record, Channel):
            schema = schemas.get(record.schema_id) or Schema(0, b"", "", record.message_encoding)
            text = schema.data.decode(errors="replace") if schema.encoding == "ros2msg" else ""
            topic = bag.topics.setdefault(record.topic, RawTopic(schema.name, text))
            if record.message_encoding == "cdr" and bag.wanted(record.topic, topic.kind):
                chosen[record.id] = topic


def _gather_sqlite(path: Path, bag: RawBag) -> None:
    with closing(_connect(path)) as database:
        definitions, tables = {}, _tables(database)
        if not {"topics", "messages"} <= tables:
            raise EOFError
        if "message_definitions" in tables:
            query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
            definitions = dict(database.execute(f"{query} WHERE encoding = 'ros2msg'"))
        chosen = {}
        for id, name, kind in database.execute("SELECT id, name, type FROM topics"):
            name, kind = str(name), str(kind)
            topic = bag.topics.setdefault(name, RawTopic(kind, str(definitions.get(kind, ""))))
            if bag.wanted(name, kind):
                chosen[id] = topic
        # In the order of the file, so that a cut costs only what lies beyond it.
        query = "SELECT topic_id, timestamp, data FROM messages NOT INDEXED WHERE topic_id IN ({})"
        last: deque[RawTopic] = deque(maxlen=_PAGE_BYTES)
        try:
            for row in database.execute(query.format(",".join("?" * len(chosen))), list(chosen)):
                # A cell can hold any type, whatever its column says.
                if row[0] not in chosen or tuple(map(type, row)) != (int, int, bytes):
                    raise sqlite3.DataError
                bag.add(chosen[row[0]], row[1], row[2], path)
                last.append(chosen[row[0]])
        except sqlite3.Error:
            _drop_last_page(last)
            raise


def _drop_last_page(last: deque[RawTopic]) -> None:
    """Remove the messages of the last page before a cut.

    SQLite fills the page at a cut with zeros, which would pass for positions.
    """
    dropped_bytes = 0
    while last and dropped_bytes < _PAGE_BYTES:
        topic = last.pop()
        topic.received_s.pop()
        dropped_bytes += len(topic.contents.pop())


def _connect(path: Path) -> sqlite3.Connection:
    # A killed recorder leaves its last messages in a journal, which `immutable` would ignore.
    how = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    database = sqlite3.connect(f"{path.absolute().as_uri()}?{how}", uri=True)
    # Otherwise SQLite refuses a file that is shorter than its header says.
    database.execute("PRAGMA writable_schema = ON")
    return database


def _tables(database: sqlite3.Connection) -> set[str]:
    """Return the names of the tables. Views are left out, since their queries may never end."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
    return {name for (name,) in database.execute(query)}
