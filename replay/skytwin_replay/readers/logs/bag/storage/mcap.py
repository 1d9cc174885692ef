"""A bag in an MCAP file, whether or not its recorder closed it."""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

from mcap.records import Channel, Chunk, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.mcap import MAGIC
from skytwin_replay.episode.mcap import schema as episode_schema
from skytwin_replay.episode.mcap.chunks import MAX_RECORD_BYTES, Unpacker
from skytwin_replay.readers.logs.bag.files import PICTURES, RawBag, RawTopic
from skytwin_replay.readers.logs.bag.storage.compression import PlainFile, unpacked_message


def begins_as_bag(head: bytes) -> bool:
    return head.startswith(MAGIC) and b"\x07\0\0\0skytwin" not in head[:64]


def is_bag(path: Path, head: bytes) -> bool:
    """Return whether a file is an MCAP with topics, and is not a SkyTwin episode."""
    if not begins_as_bag(head):
        return False
    topics: set[str] = set()
    try:
        for record in (record for _, records in _groups(path) for record in records):
            if isinstance(record, Channel):
                topics.add(record.topic)
            elif isinstance(record, Message):
                break
    except (EOFError, SkyTwinError):
        pass
    return bool(topics) and episode_schema.HEADER not in topics


def gather(file: PlainFile, bag: RawBag) -> None:
    schemas: dict[int, Schema] = {}
    chosen: dict[int, RawTopic | None] = {}
    for offset, records in _groups(file.path):
        for number, record in enumerate(records):
            if isinstance(record, Schema):
                schemas[record.id] = record
            elif isinstance(record, Channel):
                chosen[record.id] = _declare(record, schemas.get(record.schema_id), bag)
            elif isinstance(record, Message) and (topic := chosen.get(record.channel_id)):
                if topic.kind in PICTURES:
                    bag.add(topic, record.log_time, partial(_fetch, file, offset, number))
                else:
                    bag.add(topic, record.log_time, unpacked_message(record.data))


def _declare(channel: Channel, schema: Schema | None, bag: RawBag) -> RawTopic | None:
    schema = schema or Schema(0, b"", "", channel.message_encoding)
    is_text = schema.encoding in ("ros1msg", "ros2msg")
    text = schema.data.decode(errors="replace") if is_text else ""
    topic = bag.declare(channel.topic, schema.name, text, channel.message_encoding == "ros1")
    return topic if channel.message_encoding in ("cdr", "ros1") else None


def _groups(path: Path, offset: int = len(MAGIC)) -> Iterator[tuple[int, list[McapRecord]]]:
    """Yield each chunk's records, and each record outside a chunk, with its offset."""
    unpacker = Unpacker()
    try:
        with path.open("rb") as file:
            file.seek(offset)
            reader = StreamReader(
                file, skip_magic=True, emit_chunks=True, record_size_limit=MAX_RECORD_BYTES
            )
            for record in reader.records:
                if isinstance(record, Chunk):
                    yield offset, unpacker.records_in(record, file, validate_crc=False)
                else:
                    yield offset, [record]
                offset = file.tell()
    except SkyTwinError:
        raise
    except Exception as error:  # The decompressors and the parser each raise their own kinds.
        raise EOFError from error


def _fetch(file: PlainFile, offset: int, number: int) -> bytes:
    for record in _group_at(file, offset)[number : number + 1]:
        if isinstance(record, Message):
            return unpacked_message(record.data)
    raise EOFError


@lru_cache(maxsize=2)
def _group_at(file: PlainFile, offset: int) -> list[McapRecord]:
    return next((records for _, records in _groups(file.path, offset)), [])
