"""Files that are made to run code, to read other files, or to unpack without end."""

import io
import json
import pickle
import sqlite3
import struct
import zipfile
from contextlib import closing

import lz4.frame
import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from mcap.data_stream import RecordBuilder
from mcap.records import Chunk

from skytwin_core.files import images
from skytwin_core.files.access import MAX_NESTING, parse_json, read_toml
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.mcap import chunks
from skytwin_replay.readers.lerobot import parquet
from skytwin_scene.mesh.load import read_mesh
from tests.inputs.kinds import KINDS, METADATA
from tests.inputs.memory import within_mib
from tests.support import samples


@pytest.fixture
def marker(tmp_path):
    """The file that a payload would make."""
    yield tmp_path / "ran"
    assert not (tmp_path / "ran").exists()


class Payload:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


def test_a_pickle_in_an_npz_is_not_loaded(sample, marker):
    file, read = sample("npz")
    np.savez(file, gt_xyzk=np.full((2, 4), Payload(marker)), pred_xyzk=np.zeros((2, 4)))
    with pytest.raises(SkyTwinError, match="should be numbers"):
        read()
    file.write_bytes(pickle.dumps(Payload(marker)))
    with pytest.raises(SkyTwinError, match=r"not an \.npz"):
        read()


@pytest.mark.parametrize(
    "line", ["x: !!python/object/apply:builtins.open ['{}', w]", "x: !!timestamp no", "? [[{{}}]]"]
)
def test_a_yaml_tag_is_not_obeyed(sample, marker, line):
    file, read = sample("dojo config")
    file.write_text(file.read_text() + line.format(marker))
    assert len(read()) == 1


@pytest.mark.parametrize("entity", ['"EPSG:32650"', 'SYSTEM "system.txt"'])
@pytest.mark.parametrize("name", ["metadata.xml", "export's metadata.xml"])
def test_an_xml_entity_is_not_expanded(sample, name, entity):
    file, read = sample(name)
    file.with_name("system.txt").write_text("EPSG:32650")
    declared = METADATA.replace("<ModelM", f"<!DOCTYPE m [<!ENTITY e {entity}>]><ModelM")
    file.write_text(declared.replace("<SRS>EPSG:32650", "<SRS>&e;"))
    with pytest.raises(SkyTwinError, match="entit"):
        read()


@pytest.mark.parametrize("kind", ["EPS", "TIFF"])
def test_only_the_usual_kinds_of_picture_are_decoded(kind):
    """Pillow would hand PostScript, which is a program, to Ghostscript."""
    file = io.BytesIO()
    PIL.Image.new("RGB", (2, 2)).save(file, kind)
    with pytest.raises(SkyTwinError, match="PNG, JPEG"):
        images.decode_image(file.getvalue(), "goal.png")


def test_a_picture_past_the_limit_is_not_decoded():
    file = io.BytesIO()
    PIL.Image.new("1", (8193, 8192)).save(file, "PNG")
    with within_mib(20), pytest.raises(SkyTwinError, match="limit"):
        images.decode_image(file.getvalue(), "goal.png")


@pytest.mark.parametrize(
    "definition",
    [
        'string A="""+str(open("{0}","w"))+"""\nint8 a',
        "string A='+str(open('{0}','w'))+'\nint8 a",
        "int8 a;open('{0}','w')",
        "VehicleLocalPosition itself",
        "float64[4000000000] timestamp",
        "string timestamp",
    ],
)
def test_a_bags_message_definition_is_only_data(sample, marker, definition):
    """rosbags compiles Python from it."""
    file, read = sample("sqlite bag")
    kind = "px4_msgs/msg/VehicleLocalPosition"
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE topics SET name = '/vehicle_local_position', type = ?", [kind])
        update = "UPDATE message_definitions SET topic_type = ?, encoded_message_definition = ?"
        database.execute(update, [kind, definition.format(marker)])
    with pytest.raises(SkyTwinError, match=file.name):
        read()


def test_a_bags_tables_cannot_be_queries(sample):
    """A view is a program of its own, which need never end."""
    file, read = sample("sqlite bag")
    with closing(sqlite3.connect(file)) as database:
        database.executescript(
            "ALTER TABLE messages RENAME TO kept; CREATE VIEW messages AS SELECT * FROM kept"
        )
    with pytest.raises(SkyTwinError, match="no episodes"):
        read()


@pytest.mark.parametrize("compress", [zstandard.compress, lz4.frame.compress], ids=["zstd", "lz4"])
@pytest.mark.parametrize("name", ["route episode", "mcap bag"])
def test_a_chunk_unpacks_no_further_than_it_says(sample, name, compress):
    file, read = sample(name)
    read()
    chunk, method = RecordBuilder(), "zstd" if compress is zstandard.compress else "lz4"
    Chunk(method, compress(b"\xff" * 2**26), 0, 0, 0, 1000).write(chunk)
    file.write_bytes(chunks.MAGIC + chunk.end())
    with within_mib(20), pytest.raises(SkyTwinError, match="damaged"):
        read()


def test_an_npz_is_unpacked_only_by_a_method_that_has_a_bound(sample):
    file, read = sample("npz")
    with zipfile.ZipFile(file, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("gt_xyzk.npy", bytes(1000))
    with pytest.raises(SkyTwinError, match="neither stored nor deflated"):
        read()


@pytest.mark.parametrize(
    "formats",
    [
        ["a:uint8_t[60000] x;uint8_t[60000] y;"],
        ["b:uint8_t[2000] x;", "a:b[2000] y;"],
        ["a:a again;"],
    ],
    ids=["long", "nested", "endless"],
)
def test_a_ulogs_message_cannot_be_larger_than_its_records(tmp_path, formats):
    """pyulog names every element of every array before it reads a row."""
    records = [(b"F", text.encode()) for text in [*formats, "vehicle_attitude:a z;"]]
    records.append((b"A", b"\0\0\0vehicle_attitude"))
    body = b"".join(struct.pack("<H", len(data)) + kind + data for kind, data in records)
    (tmp_path / "a.ulg").write_bytes(b"ULog\x01\x12\x35\x01" + bytes(8) + body)
    with within_mib(20), pytest.raises(SkyTwinError, match="cannot be read"):
        KINDS["ulog"].read(tmp_path, None)


def test_a_parquet_file_is_judged_by_what_it_unpacks_to(sample, monkeypatch):
    file, read = sample("lerobot data")
    monkeypatch.setattr(parquet, "MAX_READ_BYTES", 10_000)
    pq.write_table(pa.table({"state": [[0.0] * 4] * 1000}), file)
    assert file.stat().st_size < 10_000
    with pytest.raises(SkyTwinError, match="unpacks past the limit"):
        read()


def test_a_gltf_reads_nothing_outside_its_folder(tmp_path):
    (tmp_path / "scene").mkdir()
    path = samples.write_gltf(tmp_path / "scene")
    assert len(read_mesh(path).faces) == 24
    content = json.loads(path.read_text())
    for buffer in content["buffers"]:
        path.with_name(buffer["uri"]).rename(tmp_path / buffer["uri"])
        buffer["uri"] = f"../{buffer['uri']}"
    path.write_text(json.dumps(content))
    with pytest.raises(SkyTwinError, match=r"yard\.gltf"):
        read_mesh(path)


@pytest.mark.parametrize("depth", [MAX_NESTING, 100_000])
def test_nesting_past_the_limit_is_refused_as_such(tmp_path, depth):
    def nested(depth):
        return "[" * depth + "]" * depth

    assert parse_json(f"[[], {nested(MAX_NESTING - 1)}]", "a.json")
    with pytest.raises(SkyTwinError, match="nested"):
        parse_json(f'{{"a": {nested(depth)}}}', "a.json")
    (tmp_path / "a.toml").write_text(f"a = {nested(depth)}")
    with pytest.raises(SkyTwinError, match="nested"):
        read_toml(tmp_path / "a.toml", "settings")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("landmarks", "1.5", "1e300"),
        ("scene.toml", "402000.0", "1e300"),
        (
            "scene.toml",
            "[[objects]]",
            "[[objects]]\nname='far'\nposition_m=[1e99,0,0]\n[[objects]]",
        ),
        ("obj", "\nv ", "\nv 1e300 0 0 # "),
    ],
)
def test_a_scenes_coordinates_are_bounded(sample, name, old, new):
    file, read = sample(name)
    file.write_text(file.read_text().replace(old, new, 1))
    with pytest.raises(SkyTwinError, match="limit"):
        read()


@pytest.mark.parametrize("name", ["~nobody-here/yard.obj", "x" * 5000, "\\u0000"], ids=len)
def test_a_scene_file_may_name_a_path_that_cannot_exist(sample, name):
    file, read = sample("scene.toml")
    file.write_text(f'mesh = "{name}"')
    with pytest.raises(SkyTwinError, match="is not there") as refusal:
        read()
    assert len(str(refusal.value)) < 1500


@pytest.mark.parametrize("name", ["~nobody-here/x", "x" * 5000, "\\u0000"], ids=len)
@pytest.mark.parametrize("old", ['"earlier"', '"tasks/*.mcap"', '"tasks/landing.mcap"'])
def test_a_suite_may_name_a_path_that_cannot_exist(sample, old, name):
    file, read = sample("suite")
    file.write_text(file.read_text("utf-8").replace(old, f'"{name}"'), "utf-8")
    with pytest.raises(SkyTwinError, match=str(file.parent)):
        read()


def test_a_recordings_index_may_name_a_folder_that_cannot_exist(sample):
    file, read = sample("dojo index")
    file.write_text(file.read_text().replace("1_BaseTasks", "x" * 5000))
    assert len(read()) == 1


@pytest.mark.parametrize("name", ["npz", "lerobot data"])
def test_a_reference_route_of_absurd_length_is_refused(sample, name):
    file, read = sample(name)
    rows = np.zeros((2000, 4), np.float32)
    hover = rows.copy()
    rows[1::2, 0] = 9e6
    if name == "npz":
        np.savez(file, gt_xyzk=rows, pred_xyzk=hover)
    else:
        pq.write_table(pa.table({"state": rows.tolist()}), file)
    with pytest.raises(SkyTwinError, match="1,000 km"):
        read()
