"""Files that hold, or unpack to, more than memory would."""

import json
import struct

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from mcap.data_stream import RecordBuilder
from mcap.records import Channel, Chunk, Message, Schema

import skytwin
from skytwin_replay.readers import video
from skytwin_replay.readers.logs import bag_files, tlog, ulog
from skytwin_replay.recording import chunks, layout, messages
from skytwin_replay.recording.writer import MessageWriter
from skytwin_scene import mesh_file, pictures
from skytwin_scene.errors import SkyTwinError
from tests import samples
from tests.inputs.kinds import KINDS
from tests.inputs.memory import within_mib


@pytest.mark.parametrize(
    ("name", "most_bytes", "limit"),
    [
        ("obj", mesh_file.MAX_MESH_BYTES, "8 GiB"),
        ("mesh.glb", mesh_file.MAX_MESH_BYTES, "8 GiB"),
        ("ulog", ulog.MAX_ULOG_BYTES, "16 GiB"),
        ("tlog", tlog.MAX_TLOG_BYTES, "4 GiB"),
        ("dojo picture", pictures.MAX_PICTURE_BYTES, "512 MiB"),
    ],
)
def test_a_huge_file_is_refused_unread(sample, name, most_bytes, limit):
    file, read = sample(name)
    read()
    with file.open("ab") as sparse:
        sparse.truncate(most_bytes + 1)
    with within_mib(30), pytest.raises(SkyTwinError, match=f"{file.name}.*{limit}, the limit"):
        read()


@pytest.mark.parametrize("how", ["placed often", "stored nowhere"])
def test_a_small_gltf_cannot_unpack_to_a_huge_mesh(tmp_path, how):
    samples.yard().export(path := tmp_path / "yard.gltf")
    content = json.loads(path.read_text())
    content["scenes"][0]["nodes"] = list(range(3))
    content["nodes"] = [{"mesh": 0}] * 3
    path.write_text(json.dumps(content))
    assert len(mesh_file.read_mesh(path).faces) == 3 * 24
    if how == "placed often":
        content["meshes"][0]["primitives"] *= 2000
        content["nodes"] *= 1000
    else:
        content["accessors"].append({"componentType": 5126, "type": "VEC3", "count": 10**9})
    path.write_text(json.dumps(content))
    with within_mib(20), pytest.raises(SkyTwinError, match=r"yard\.gltf.*8 GiB, the limit"):
        mesh_file.read_mesh(path)


def test_a_video_of_huge_frames_is_not_decoded(sample, monkeypatch):
    file, read = sample("lerobot video")
    with av.open(file) as container:
        stream = container.streams.video[0]
        monkeypatch.setattr(video, "MAX_PIXELS", stream.width * stream.height - 1)
    with pytest.raises(SkyTwinError, match=f"{file.name}.*past the limit"):
        read()


def packed(*records):
    builder = RecordBuilder()
    for record in records:
        record.write(builder)
    return builder.end()


def chunk_of(content):
    return packed(Chunk("zstd", zstandard.compress(content), 0, 0, 0, len(content)))


@pytest.mark.parametrize(
    ("name", "size_bytes", "count", "limit"),
    [
        ("route episode", 2**20, 10_000, "1,000 times its size"),
        ("route episode", 0, 100, "more messages than bytes"),
        ("mcap bag", 0, 100, "more messages than bytes"),
    ],
)
def test_many_small_chunks_cannot_unpack_to_a_great_deal(sample, name, size_bytes, count, limit):
    file, read = sample(name)
    read()
    schema = Schema(9, b"", "ros2msg", layout.POSE)
    opening = chunk_of(packed(schema, Channel(9, "/pose", "cdr", {}, 9), Message(9, 0, b"", 0, 0)))
    message = packed(Message(9, 0, bytes(size_bytes), 0, 0))
    chunk = chunk_of(message * (1 + 2**20 // len(message)))
    whole = file.read_bytes()
    # Its own first records, up to where its summary would start.
    start = whole[: whole.index(b"\x0f\x04" + bytes(7))]
    file.write_bytes(start + opening + chunk * count)
    with within_mib(40), pytest.raises(SkyTwinError, match=f"{file.name}.*{limit}"):
        read()


def test_an_episode_of_too_many_messages_is_refused_before_any_is_read(sample, monkeypatch):
    file, read = sample("route episode")
    monkeypatch.setattr(chunks, "MAX_MESSAGES", 100)
    monkeypatch.delattr(chunks, "breakup_chunk")
    with pytest.raises(SkyTwinError, match=f"{file.name}.*limit of 100 messages"):
        read()


def test_the_dullest_flight_is_far_inside_the_limit_on_swelling(tmp_path):
    """A hover with four black cameras, packed as tightly as `export` packs it."""
    pose, black = samples.landing_task().route.pose(0), np.zeros((480, 640, 3), np.uint8)
    frame, unpacked_bytes = messages.image_message(0, "eye", black), 0
    with (tmp_path / "a.mcap").open("wb") as file:
        writer = MessageWriter(file)
        for step in range(500):
            writer.write("/pose", step / 5, messages.pose_message(step / 5, pose))
            for camera in "abcd":
                writer.write(layout.frames_topic(camera), step / 5, frame)
                unpacked_bytes += len(frame.data)
        writer.finish()
    assert unpacked_bytes / (tmp_path / "a.mcap").stat().st_size < chunks.MAX_SWELLING / 4


@pytest.mark.parametrize("limit", ["MAX_BAG_MESSAGES", "MAX_BAG_BYTES"])
@pytest.mark.parametrize("name", ["mcap bag", "sqlite bag"])
def test_a_bag_is_refused_as_soon_as_it_passes_a_limit(sample, monkeypatch, name, limit):
    file, read = sample(name)
    monkeypatch.setattr(bag_files, limit, 200)
    with pytest.raises(SkyTwinError, match=f"{file.name}.*past the limit"):
        read()


def test_a_ulog_cannot_add_a_large_topic_over_and_over(tmp_path, monkeypatch):
    monkeypatch.setattr(ulog, "MAX_LOGGED_FIELDS", 10_000)
    records = [(b"F", b"vehicle_attitude:uint64_t timestamp;uint8_t[2000] x;")]
    records += [(b"A", struct.pack("<BH", 0, n) + b"vehicle_attitude") for n in range(5000)]
    body = b"".join(struct.pack("<H", len(data)) + kind + data for kind, data in records)
    (tmp_path / "a.ulg").write_bytes(b"ULog\x01\x12\x35\x01" + bytes(8) + body)
    with within_mib(20), pytest.raises(SkyTwinError, match=r"a\.ulg.*limit of 10,000 fields"):
        KINDS["ulog"].read(tmp_path, None)


def test_an_index_is_read_no_further_than_a_repeated_row(sample):
    file, _ = sample("index")
    table = pq.read_table(file)
    header = json.loads(table.schema.metadata[b"skytwin"]) | {"planned": 50_000}
    rows = table.take([0] * 500).replace_schema_metadata({"skytwin": json.dumps(header)})
    pq.write_table(pa.concat_tables([rows] * 100), file)
    with within_mib(20), pytest.raises(SkyTwinError, match="repeats"):
        skytwin.score(file.parent)
