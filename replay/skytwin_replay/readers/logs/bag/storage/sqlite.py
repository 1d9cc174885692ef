"""A ROS 2 bag in an SQLite file, whether or not its recorder closed it."""

import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from skytwin_replay.readers.logs.bag.files import PICTURES, RawBag, RawTopic
from skytwin_replay.readers.logs.bag.storage.compression import PlainFile, unpacked_message

MAGIC = b"SQLite format 3\0"
_PAGE_BYTES = 4096


def is_bag(path: Path, head: bytes) -> bool:
    if not head.startswith(MAGIC):
        return False
    try:
        with _opened(path) as database:
            return {"topics", "messages"} <= _tables(database)
    except EOFError:
        return path.suffix == ".db3"


def gather(file: PlainFile, bag: RawBag) -> None:
    with _opened(file.path) as database:
        chosen = _chosen_topics(database, bag)
        cameras = [id for id, topic in chosen.items() if topic.kind in PICTURES]
        # In the order of the file, so that a cut costs only what lies beyond it.
        query = (
            f"SELECT rowid, topic_id, timestamp, CASE WHEN topic_id IN ({_marks(len(cameras))}) "
            "THEN x'' ELSE data END "
            f"FROM messages NOT INDEXED WHERE topic_id IN ({_marks(len(chosen))})"
        )
        last: deque[RawTopic] = deque(maxlen=_PAGE_BYTES)
        try:
            for row, id, received_ns, content in database.execute(query, [*cameras, *chosen]):
                # A cell can hold any type, whatever its column says.
                if id not in chosen or (type(received_ns), type(content)) != (int, bytes):
                    raise sqlite3.DataError
                if id in cameras:
                    bag.add(chosen[id], received_ns, partial(_fetch, file, row))
                else:
                    bag.add(chosen[id], received_ns, unpacked_message(content))
                    last.append(chosen[id])
        except sqlite3.Error:
            _drop_last_page(last)
            raise


def _chosen_topics(database: sqlite3.Connection, bag: RawBag) -> dict[int, RawTopic]:
    definitions, tables = {}, _tables(database)
    if not {"topics", "messages"} <= tables:
        raise EOFError
    if "message_definitions" in tables:
        query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
        definitions = dict(database.execute(f"{query} WHERE encoding = 'ros2msg'"))
    return {
        id: topic
        for id, name, kind in database.execute("SELECT id, name, type FROM topics")
        if (topic := bag.declare(str(name), str(kind), str(definitions.get(kind, ""))))
    }


def _marks(count: int) -> str:
    return ",".join("?" * count)


def _fetch(file: PlainFile, row: int) -> bytes:
    with _opened(file.path) as database:
        for (content,) in database.execute("SELECT data FROM messages WHERE rowid = ?", [row]):
            if isinstance(content, bytes):
                return unpacked_message(content)
    raise EOFError


def _drop_last_page(last: deque[RawTopic]) -> None:
    """Remove the messages of the last page before a cut.

    SQLite fills the page at a cut with zeros, which would pass for positions.
    """
    dropped_bytes = 0
    while last and dropped_bytes < _PAGE_BYTES:
        topic = last.pop()
        topic.received_s.pop()
        dropped_bytes += len(topic.contents.pop())


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a bag to read it. Whatever SQLite cannot read raises EOFError."""
    # A killed recorder leaves its last messages in a journal, which `immutable` would ignore.
    how = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{how}", uri=True)) as database:
            # Otherwise SQLite refuses a file that is shorter than its header says.
            database.execute("PRAGMA writable_schema = ON")
            yield database
    except (UnicodeError, sqlite3.Error) as error:
        raise EOFError from error


def _tables(database: sqlite3.Connection) -> set[str]:
    """Return the names of the tables. Views are left out, since their queries may never end."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
    return {name for (name,) in database.execute(query)}
