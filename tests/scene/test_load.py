import json

import numpy as np
import pytest
import trimesh

from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.load import open_scene
from tests.conftest import ROOT
from tests.support.samples import write_yard, yard

METADATA = """<?xml version="1.0" encoding="utf-8"?>
<ModelMetadata><SRS>EPSG:32631</SRS><SRSOrigin>500000,0,12.5</SRSOrigin></ModelMetadata>"""
ASCII_PLY = (
    "ply\ncomment café\nformat ascii 1.0\nelement vertex 4\n"
    "property float x\nproperty float y\nproperty float z\n"
    "element face 2\nproperty list uchar int vertex_indices\nend_header\n"
    "0 0 0\n1 0 0\n0 1 0\n0 0 5\n3 0 1 2\n3 0 1 3\n"
)
DRACO_GLTF = {
    "asset": {"version": "2.0"},
    "scenes": [{"nodes": [0]}],
    "nodes": [{"mesh": 0}],
    "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1}]}],
    # As under Draco, they are in no buffer that a plain reader knows.
    "accessors": [
        {"componentType": 5126, "type": "VEC3", "count": 8},
        {"componentType": 5123, "type": "SCALAR", "count": 36},
    ],
    "bufferViews": [{"buffer": 0, "byteLength": 6}],
    "buffers": [{"byteLength": 6, "uri": "data:application/octet-stream;base64,RFJBQ08C"}],
}


@pytest.mark.parametrize("suffix", ["obj", "ply", "stl", "glb", "off", "OBJ"])
def test_a_mesh_file_is_a_scene(tmp_path, suffix):
    yard().export(tmp_path / f"my yard.{suffix}", suffix.lower())
    scene = open_scene(tmp_path / f"my yard.{suffix}")
    assert (scene.name, scene.splats) == ("my yard", None)
    assert scene.mesh.clearance_m(np.array([[15.0, 0, 20]])) == pytest.approx(8)


@pytest.mark.parametrize("line_end", ["\n", "\r", " \r\n\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_text_ply_keeps_every_triangle_however_it_is_saved(tmp_path, encoding, line_end):
    (tmp_path / "a.ply").write_bytes(ASCII_PLY.replace("\n", line_end).encode(encoding))
    mesh = open_scene(tmp_path / "a.ply").mesh
    triangles = [[[0, 0, 0], [1, 0, 0], top] for top in ([0, 1, 0], [0, 0, 5])]
    assert mesh.vertices_m[mesh.faces].tolist() == triangles


def test_a_binary_stl_may_begin_as_a_text_one_does(tmp_path):
    (tmp_path / "a.stl").write_bytes(b"solid" + yard().export(file_type="stl")[5:])
    assert len(open_scene(tmp_path / "a.stl").mesh.faces) == len(yard().faces)


def test_a_glb_may_name_its_parts_in_another_encoding(tmp_path):
    content = trimesh.Scene({"cafe": yard()}).export(file_type="glb")
    (tmp_path / "a.glb").write_bytes(content.replace(b"cafe", "café".encode("latin-1")))
    assert len(open_scene(tmp_path / "a.glb").mesh.faces) == len(yard().faces)


def test_an_obj_saved_on_windows_keeps_its_first_vertex(tmp_path):
    text = "v 0 0 0\r\nv 1 0 0\r\nv 0 1 0\r\nv 9 9 9\r\nf 1 2 3\r\n"
    (tmp_path / "a.obj").write_bytes(text.encode("utf-8-sig"))
    mesh = open_scene(tmp_path / "a.obj").mesh
    assert mesh.vertices_m[mesh.faces[0]].tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    "second",
    [
        "v 0 0 5\nv 1 0 5\nv 0 1 5\nf -3/-1 -2/-1 -1/-1\n",
        "v\t0\t0\t5\nv\t1\t0\t5\nv\t0\t1\t5\nf\t4\t5\t6\n",
        "  v 0 0 5\n  v 1 0 5\n  v 0 1 5\n  f 4 5 6 # the roof\n",
        "v 0 0 5\rv 1 0 5\rv 0 1 5\rf 4 5 6\r",
    ],
    ids=["relative", "tabs", "indented", "cr"],
)
@pytest.mark.parametrize("first_face", ["1 2 3", "-3 -2 -1"])
def test_an_obj_keeps_every_triangle_however_it_is_written(tmp_path, first_face, second):
    (tmp_path / "a.obj").write_text(f"v 0 0 0\nv 1 0 0\nv 0 1 0\nf {first_face}\n{second}")
    mesh = open_scene(tmp_path / "a.obj").mesh
    triangles = [[[0, 0, z], [1, 0, z], [0, 1, z]] for z in (0, 5)]
    assert mesh.vertices_m[mesh.faces].tolist() == triangles


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.obj", b"", "empty"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\n", "no triangles"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\nf 1 2", "cut off"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9\n", "cut off or damaged"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 0 1 2\n", "OBJ counts from 1"),
        ("a.obj", b"v 0 0 nan\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "finite"),
        ("a.ply", yard().export(file_type="ply")[:-40], "cut off"),
        ("a.ply", ASCII_PLY.rsplit("3 ", 1)[0].encode(), "lists 6 rows, but it has 5"),
        ("a.off", b"OFF\n3 2 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n", "lists 5 rows, but it has 4"),
        ("a.gltf", json.dumps(DRACO_GLTF).encode(), "empty, or do not decompress"),
        ("a.glb", b"not a mesh at all", "damaged"),
        ("a.jpg", b"\xff\xd8\xff", "not a kind of file"),
        ("scene.toml", b"name = ", "not valid TOML"),
        ("scene.toml", 'name =\xa0"a"'.encode(), "Replace the no-break space"),
        ("scene.toml", "name = “a”".encode(), "Replace the left double quotation mark"),
        ("meta.json", b'{"version": 2,}', "no comma after a last item"),
        ("meta.json", b'{"version": 2, "cou', "Is the file cut off"),
        ("scene.toml", b'meshh = "a.obj"', "`meshh` is not a known key"),
        ("scene.toml", b'mesh = "gone.obj"', "gone.obj, which is not there"),
        ("scene.toml", b"format = 2", "newer than this SkyTwin"),
        ("scene.toml", b'[[landmarks]]\nname = "a"', "`landmarks.0.position_m` is missing"),
        ("scene.toml", b'[georeference]\ncrs = "EPSG:4326"\norigin_m = [0, 0, 0]', "in metres"),
        ("scene.toml", 'name = "é"'.encode("latin-1"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SkyTwinError, match=message) as error:
        _ = open_scene(tmp_path / name).mesh
    assert name in str(error.value)


def test_a_missing_scene_or_a_plain_folder_says_what_would_do(tmp_path):
    for path in (tmp_path / "gone", tmp_path):
        with pytest.raises(SkyTwinError, match="Give a scene folder"):
            open_scene(path)


def test_a_mesh_given_as_splats_is_called_a_mesh(tmp_path):
    trimesh.creation.box().export(tmp_path / "box.ply")
    (tmp_path / "scene.toml").write_text('splats = "box.ply"')
    with pytest.raises(SkyTwinError, match="mesh"):
        _ = open_scene(tmp_path).splats


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_scene_file_reads_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "parts").mkdir()
    yard().export(tmp_path / "parts" / "yard.obj")
    text = "name = 'Hôtel 东'\r\nmesh = 'parts\\yard.obj'\r\n"
    (tmp_path / "scene.toml").write_bytes(text.encode(encoding))
    scene = open_scene(tmp_path)
    assert (scene.name, len(scene.mesh.faces)) == ("Hôtel 东", 24)


def test_a_huge_bench_folder_gives_whatever_it_holds(tmp_path):
    folder = write_yard(tmp_path / "1_yard")
    assert (open_scene(folder).georeference, open_scene(folder).landmarks) == (None, ())

    (folder / "terra_ply" / "metadata.xml").write_text(METADATA)
    (folder / "location_gen").mkdir()
    landmarks = folder / "location_gen" / "landmark_merged.txt"
    landmarks.write_text("#x\ty\tz\tlabel\n\n1\t2\t-3.5\tthe old mill\n")
    scene = open_scene(folder)
    assert [(m.name, m.position_m) for m in scene.landmarks] == [("the old mill", (1, 2, -3.5))]
    # UTM zone 31 has its central meridian at 3° east.
    assert scene.georeference.geodetic(np.array([0, 0, 1.0])) == pytest.approx((0, 3, 13.5))

    landmarks.write_text("1\t2\t3\n")
    with pytest.raises(SkyTwinError, match="has no label"):
        open_scene(folder)

    landmarks.write_text("1\t2\tmill\n")
    with pytest.raises(SkyTwinError, match="line 1: expected `x y z label`"):
        open_scene(folder)


def test_the_real_office_annotations_open(data):
    scene = open_scene(data / "huge-bench" / "scene_annotations" / "data_3d" / "1_office")
    assert (len(scene.landmarks), len(scene.outlines), scene.mesh) == (50, 18, None)
    # The splats' own metadata gives the same origin, in degrees.
    origin = scene.georeference.geodetic(np.zeros(3))
    assert origin == pytest.approx((30.250807644, 119.899912963, 102.332), abs=1e-8)


def test_the_example_scene_opens():
    scene = open_scene(ROOT / "configs" / "scenes" / "yard")
    shed = next(landmark for landmark in scene.landmarks if landmark.name == "shed")
    assert scene.mesh.top_z_m(np.array([shed.position_m[:2]])) == pytest.approx(shed.position_m[2])
