from dataclasses import fields

import numpy as np
import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.splats.formats import ply_header
from skytwin_scene.splats.formats.ply import holds_mesh, open_ply, write_ply
from skytwin_scene.splats.store import open_splats
from tests.support.files.splats import columns_of, ply_bytes
from tests.support.scenes.splat_samples import random_splats, read_ply

ENCODINGS = ["binary_little_endian", "binary_big_endian", "ascii"]
TRIANGLES = "element face 1\nproperty list uchar int vertex_indices\n"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "scene.ply").write_bytes(content)
        return tmp_path / "scene.ply"

    return save


def assert_same(found, expected):
    for field in fields(found):
        array = getattr(found, field.name)
        assert array.dtype == np.float32
        np.testing.assert_allclose(array, getattr(expected, field.name), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("sh_degree", range(4))
def test_properties_are_found_by_name_in_any_order_and_type(saved, encoding, sh_degree):
    splats = random_splats(10, sh_degree=sh_degree)
    columns = columns_of(splats) | {"nx": np.zeros(10, "f4"), "label": np.arange(10, dtype="u1")}
    columns["y"] = columns["y"].astype("f8")
    shuffled = {name: columns[name] for name in np.random.default_rng(0).permutation([*columns])}
    assert_same(read_ply(saved(ply_bytes(shuffled, encoding))), splats)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_comments_and_windows_line_ends_change_nothing(saved, encoding):
    splats = random_splats(10)
    notes = "comment 無人機 end_header\nobj_info scanned\n\n"
    content = ply_bytes(columns_of(splats), encoding, before=notes, newline="\r\n")
    assert_same(read_ply(saved(content)), splats)


@pytest.mark.parametrize(
    ("encoding", "lead"),
    [
        ("binary_little_endian", b"ab" + b"\2\0xy" + b"\1\0z"),
        ("binary_big_endian", b"ab" + b"\0\2xy" + b"\0\1z"),
        ("ascii", b"7\n2 1 1\n1 1\n"),
    ],
)
def test_other_elements_are_passed_over(saved, encoding, lead):
    splats = random_splats(10)
    before = "element camera 1\nproperty short id\nelement tag 2\nproperty list ushort uchar text\n"
    after = "element version 1\nproperty uchar major\n"
    content = ply_bytes(columns_of(splats), encoding, before, after, lead) + b"1"
    assert_same(read_ply(saved(content)), splats)


@pytest.mark.parametrize(("kind", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_splats_may_be_coloured_by_red_green_and_blue(saved, kind, white):
    columns = {k: v for k, v in columns_of(random_splats(2)).items() if not k.startswith("f_dc")}
    for name, level in zip(["red", "green", "blue"], [1, 0.2, 0], strict=True):
        columns[name] = np.full(2, level * white, kind)
    found = read_ply(saved(ply_bytes(columns)))
    np.testing.assert_allclose(found.base_rgb, [[1, 0.2, 0]] * 2, atol=1e-6)


def test_splats_with_two_scales_are_flat(saved):
    columns = columns_of(random_splats(5))
    del columns["scale_2"]
    assert not read_ply(saved(ply_bytes(columns))).sigmas_m[:, 2].any()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_file_is_read_in_blocks(saved, encoding, monkeypatch):
    monkeypatch.setattr(ply_header, "BLOCK_ROWS", 4)
    splats = random_splats(14)
    source = open_ply(saved(ply_bytes(columns_of(splats), encoding)))
    assert [len(block) for block in source.blocks()] == [4, 4, 4, 2]
    assert_same(list(source.blocks(stride=3))[1], splats[12:13])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_broken_splats_are_dropped_and_counted(saved, encoding):
    splats = random_splats(10, sh_degree=1)
    columns = {name: column.copy() for name, column in columns_of(splats).items()}
    faults = {"x": np.nan, "z": 1e30, "scale_1": 99, "opacity": np.nan, "f_rest_4": np.inf}
    for row, (name, value) in enumerate(faults.items()):
        columns[name][row] = value
    for k in range(4):
        columns[f"rot_{k}"][5] = 0
    path = saved(ply_bytes(columns, encoding))
    assert_same(read_ply(path), splats[6:])
    store = open_splats(path)
    assert (len(store), store.dropped_count) == (4, 6)


@pytest.mark.parametrize("sh_degree", [0, 3])
def test_a_written_file_has_the_standard_properties(tmp_path, sh_degree):
    splats = random_splats(10, sh_degree=sh_degree)
    write_ply(tmp_path / "a.ply", splats)
    header, body = (tmp_path / "a.ply").read_bytes().split(b"end_header\n")
    expected = {k: v / 3 if "rot" in k else v for k, v in columns_of(splats).items()}
    assert ply_bytes(expected).startswith(header)
    np.testing.assert_allclose(
        np.frombuffer(body, "<f4").reshape(10, -1).T, list(expected.values()), atol=1e-5
    )


GOOD = columns_of(random_splats(10))
XYZ = {name: GOOD[name] for name in "xyz"}
BAD_FILES = {
    "empty": (b"", "is empty"),
    "zeros": (bytes(5000), "not a PLY"),
    "cut header": (ply_bytes(GOOD)[:90], "header does not end"),
    "cut body": (ply_bytes(GOOD)[:-1], "lists 10 of `vertex`, but at most 9 fit"),
    "cut text line": (ply_bytes(GOOD, "ascii")[:-60], "not a line of 14 numbers"),
    "cut text": (ply_bytes(GOOD, "ascii").rsplit(b"\n", 2)[0], "fewer than the 10"),
    "vast claim": (ply_bytes(GOOD).replace(b"vertex 10", b"vertex " + b"9" * 30), "at most 10"),
    "negative count": (ply_bytes(GOOD).replace(b"vertex 10", b"vertex -1"), "has the line"),
    "unknown type": (ply_bytes(GOOD).replace(b"float x", b"quad x"), "property quad x"),
    "no splats": (ply_bytes(GOOD).replace(b"vertex 10", b"vertex 0"), "no splats"),
    "all broken": (ply_bytes(GOOD | {"x": np.full(10, np.nan)}), "every splat"),
    "no opacity": (ply_bytes(GOOD).replace(b"opacity", b"alpha"), "no `opacity`"),
    "cloud": (ply_bytes(XYZ | {"red": np.zeros(10, "u1")}), "point cloud.*`skytwin scene import`"),
    "mesh": (ply_bytes(XYZ, after=TRIANGLES), "is a mesh.*`mesh` in scene.toml"),
}


@pytest.mark.parametrize("reader", [read_ply, open_splats])
@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_gives_one_clear_message(saved, reader, case):
    content, cause = BAD_FILES[case]
    with pytest.raises(SkyTwinError, match=f"scene.ply: .*{cause}"):
        reader(saved(content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SkyTwinError, match=r"gone\.ply: no such file"):
        open_splats(tmp_path / "gone.ply")


def test_only_a_file_with_faces_holds_a_mesh(saved):
    assert holds_mesh(saved(ply_bytes(XYZ, after=TRIANGLES)))
    assert not holds_mesh(saved(ply_bytes(GOOD, after=TRIANGLES.replace("1", "0"))))
    assert not holds_mesh(saved(ply_bytes(XYZ)))
