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
from skytwin_core.files import images
from skytwin_core.utils import system
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.mcap import chunks, messages, reader
from skytwin_replay.episode.mcap import schema as layout
from skytwin_replay.episode.mcap.writer import MessageWriter
from skytwin_replay.readers import video
from skytwin_replay.readers.logs import ulog
from skytwin_replay.readers.logs.bag import files
from skytwin_replay.readers.logs.dataflash import records
from skytwin_replay.readers.logs.gps import xml_tracks
from skytwin_replay.readers.logs.tlog import reader as tlog
from skytwin_replay.readers.missions.files import MAX_MISSION_BYTES
from skytwin_scene.importers.survey.obj import MAX_OBJ_BYTES
from skytwin_scene.mesh import load
from tests.inputs.kinds import KINDS
from tests.inputs.memory import within_mib
from tests.support import samples


@pytest.fixture(autouse=True)
def _on_a_small_laptop(monkeypatch):
    monkeypatch.setattr(system, "installed_bytes", lambda: 8 * 2**30)


@pytest.mark.parametrize(
    ("name", "most_bytes", "limit"),
    [
        ("obj", load.MAX_MESH_BYTES, "8 GiB"),
        ("mesh.glb", load.MAX_MESH_BYTES, "8 GiB"),
        ("survey's */*.obj", MAX_OBJ_BYTES, "2 GiB"),
        ("ulog", ulog.MAX_ULOG_BYTES, "16 GiB"),
        ("dataflash", records.MAX_DATAFLASH_BYTES, "4 GiB"),
        ("tlog", tlog.MAX_TLOG_BYTES, "4 GiB"),
        ("track.gpx", xml_tracks.MAX_XML_BYTES, "64 MiB"),
        ("survey.plan", MAX_MISSION_BYTES, "32 MiB"),
        ("dojo picture", images.MAX_PICTURE_BYTES, "512 MiB"),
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
    path = samples.write_gltf(tmp_path)
    content = json.loads(path.read_text())
    content["scenes"][0]["nodes"] = list(range(3))
    content["nodes"] = [{"mesh": 0}] * 3
    path.write_text(json.dumps(content))
    assert len(load.read_mesh(path).faces) == 3 * 24
    if how == "placed often":
        content["meshes"][0]["primitives"] *= 2000
        content["nodes"] *= 1000
    else:
        content["accessors"].append({"componentType": 5126, "type": "VEC3", "count": 10**9})
    path.write_text(json.dumps(content))
    with within_mib(20), pytest.raises(SkyTwinError, match=r"yard\.gltf.*8 GiB, the limit"):
        load.read_mesh(path)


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


@pytest.mark.parametrize("name", ["route episode", "mcap bag"])
def test_many_small_chunks_cannot_unpack_to_a_great_deal(sample, name):
    file, read = sample(name)
    read()
    schema = Schema(9, b"", "ros2msg", layout.POSE)
    opening = chunk_of(packed(schema, Channel(9, "/pose", "cdr", {}, 9), Message(9, 0, b"", 0, 0)))
    message = packed(Message(9, 0, b"", 0, 0))
    chunk = chunk_of(message * (1 + 2**20 // len(message)))
    whole = file.read_bytes()
    # Its own first records, up to where its summary would start.
    start = whole[: whole.index(b"\x0f\x04" + bytes(7))]
    file.write_bytes(start + opening + chunk * 100)
    with within_mib(40), pytest.raises(SkyTwinError, match=f"{file.name}.*messages than bytes"):
        read()


def test_an_episode_of_too_many_messages_is_refused_before_any_is_read(sample, monkeypatch):
    file, read = sample("route episode")
    monkeypatch.setattr(chunks, "MAX_MESSAGES", 100)
    monkeypatch.delattr(chunks, "breakup_chunk")
    with pytest.raises(SkyTwinError, match=f"{file.name}.*limit of 100 messages"):
        read()


def exported(path, step_count, messages_of):
    """A landing, packed as tightly as `export` packs it."""
    header = layout.EpisodeHeader(layout.StoredTask.of(samples.landing_task()))
    with path.open("wb") as file:
        writer = MessageWriter(file)
        for topic, message in messages.opening(header):
            writer.write(topic, 0.0, message)
        for step in range(step_count):
            for topic, message in messages_of(step):
                writer.write(topic, step / 1000, message)
        writer.finish()
    return path


def test_large_black_frames_open_however_tightly_they_pack(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "FREE_TEXT_BYTES", 0)
    frame = messages.image_message(0, "eye", np.zeros((2160, 3840, 3), np.uint8))
    path = exported(tmp_path / "a.mcap", 6000, lambda _: [(layout.frames_topic("eye"), frame)])
    assert 6000 * len(frame.data) > 1000 * path.stat().st_size
    frames = reader.read_recording(path).frames
    assert (len(frames), frames[-1].load().shape) == (6000, (2160, 3840, 3))


def test_a_motionless_hover_at_a_high_rate_opens(tmp_path):
    pose, topic = samples.landing_task().route.pose(0), layout.TRACK_TOPICS["true"]
    same = [(topic, messages.pose_message(0, pose))]
    track = reader.read_recording(exported(tmp_path / "a.mcap", 20_000, lambda _: same)).true
    assert len(track) == 20_000
    assert (track.positions_m == pose.position_m).all()


def test_replies_cannot_unpack_to_a_great_deal(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "FREE_TEXT_BYTES", 2**20)
    said = messages.text_message({"step": 0, "action": None, "reply": "!" * 2**20})
    path = exported(tmp_path / "a.mcap", 100, lambda _: [(layout.DECISION, said)])
    with within_mib(60), pytest.raises(SkyTwinError, match=r"a\.mcap.*1,000 times its size"):
        reader.read_recording(path)


def test_an_episode_is_read_whole_though_it_is_deleted_meanwhile(tmp_path):
    said = messages.text_message("!" * 2**20)
    path = exported(tmp_path / "a.mcap", 3, lambda _: [("/other", said)])
    reading = chunks.ChunkCursor(path).new_chunks()
    next(reading)
    path.unlink()
    assert len(list(reading)) == 2


def test_a_larger_computer_reads_a_larger_file(sample, monkeypatch):
    file, read = sample("obj")
    monkeypatch.setattr(load, "MAX_MESH_BYTES", file.stat().st_size - 1)
    with pytest.raises(SkyTwinError, match="the limit"):
        read()
    monkeypatch.setattr(system, "installed_bytes", lambda: 16 * 2**30)
    assert read()


def test_a_video_in_an_unknown_codec_is_named(sample):
    file, read = sample("lerobot video")
    file.write_bytes(file.read_bytes().replace(b"avc1", b"zzzz").replace(b"avcC", b"zzzC"))
    with pytest.raises(SkyTwinError, match=f"{file.name}: its codec is not known"):
        read()


@pytest.mark.parametrize("limit", ["MAX_BAG_MESSAGES", "MAX_BAG_BYTES"])
@pytest.mark.parametrize("name", ["mcap bag", "sqlite bag", "ros1 bag"])
def test_a_bag_is_refused_as_soon_as_it_passes_a_limit(sample, monkeypatch, name, limit):
    file, read = sample(name)
    monkeypatch.setattr(files, limit, 200)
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
