"""Seeded ways to spoil a file. Those for containers get past their checksums."""

import io
import re
import struct
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
from mcap.reader import make_reader
from mcap.writer import Writer

from skytwin_replay.episode.mcap import schema as layout
from skytwin_replay.episode.mcap.messages import text_message

_VALUE = re.compile(rb'"[^"\n]*"(?!:)|(?<![\w."])-?\d[\d.e+-]*|\[[^][\n]*\]|true|false|null')
_NUMBERS = ["NaN", "nan", "inf", "-Infinity", "1e308", "-1e200", "1e-320", "0", "-1", "0.5", "²"]
_COUNTS = ["9999999", "4000000000", "9" * 19, "9" * 400, "9" * 5000]
_TEXTS = ["", " ", "\\u0000", "\\ud800", "{0}", "x" * 5000]
_TEXTS += ["../x", ".", "~nouser/x", "~nouser/x.toml"]
_OTHERS = ["", "[]", "{}", "[[]]", "null", "true", "1979-05-27", "[" * 300 + "]" * 300, "[" * 10**5]
ODD_VALUES = [*_NUMBERS, *_COUNTS, *(f'"{text}"' for text in _TEXTS + _NUMBERS[:4]), *_OTHERS]
_ODD_BYTES = [
    b"\xff" * 8,
    bytes(8),
    *(struct.pack("<I", count) for count in (2**31 - 1, 2**28)),
    *(struct.pack("<f", number) for number in (float("nan"), float("inf"), 3e38)),
    *(struct.pack("<d", number) for number in (float("nan"), 1e308)),
]


def raw(content, rng):
    """A cut, a flipped bit, a lost piece or an extreme number. Half fall near the start."""
    size = len(content)
    at = rng.randrange(size) if rng.random() < 0.5 else int(size ** rng.random()) - 1
    odd = rng.choice(_ODD_BYTES)
    return content[:at] + rng.choice(
        [
            b"",
            bytes([content[at] ^ 1 << rng.randrange(8)]) + content[at + 1 :],
            content[at + rng.randrange(1, 40) :],
            *[odd + content[at + len(odd) :]] * 2,
        ]
    )


def text(content, rng):
    """Mostly one value replaced, so that the file still parses."""
    values = list(_VALUE.finditer(content))
    if not values or rng.random() < 0.15:
        return raw(content, rng)
    value = rng.choice(values)
    return content[: value.start()] + rng.choice(ODD_VALUES).encode() + content[value.end() :]


def either(content, rng):
    return rng.choice((raw, text))(content, rng)


def zipped(content, rng):
    if rng.random() < 0.4:
        return raw(content, rng)
    spoilt = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(spoilt, "w") as archive:
        chosen = rng.choice(source.namelist())
        for name in source.namelist():
            member = source.read(name)
            archive.writestr(name, either(member, rng) if name == chosen else member)
    return spoilt.getvalue()


def index(content, rng):
    """A run's header, or one of the cells that SkyTwin reads."""
    if rng.random() < 0.2:
        return raw(content, rng)
    table = pq.read_table(io.BytesIO(content))
    rows, header = table.to_pylist(), table.schema.metadata[b"skytwin"]
    row, column = rng.choice(rows), rng.choice(["file", "status", *["result"] * 6, None, None])
    if column:
        row[column] = text(row[column].encode(), rng).decode(errors="replace")
    schema = table.schema.with_metadata({"skytwin": header if column else text(header, rng)})
    pq.write_table(pa.Table.from_pylist(rows, schema), spoilt := io.BytesIO())
    return spoilt.getvalue()


def episode(content, rng):
    """One message of a SkyTwin episode. Each topic is as likely as another, but for the header."""
    if rng.random() < 0.1:
        return raw(content, rng)
    records = list(make_reader(io.BytesIO(content)).iter_messages(log_time_order=False))
    topics = sorted({channel.topic for _, channel, _ in records})
    topic = rng.choice([rng.choice(topics), layout.HEADER])
    schema, _, message = rng.choice([each for each in records if each[1].topic == topic])
    if schema.name == layout.TEXT:
        inner = text_message(None)
        inner.data = text(message.data[8:-1], rng).decode(errors="replace")
        message.data = bytes(layout.ros_types().serialize_cdr(inner, layout.TEXT))
    else:
        message.data = raw(message.data, rng)
    spoilt = io.BytesIO()
    writer = Writer(spoilt)
    writer.start("ros2", "skytwin")
    channels = {each: writer.register_channel(each, "cdr", 0) for each in topics}
    for _, channel, message in records:
        writer.add_message(channels[channel.topic], message.log_time, message.data, 0)
    writer.finish()
    return spoilt.getvalue()
