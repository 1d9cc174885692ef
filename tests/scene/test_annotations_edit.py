import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import tomli

from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene import annotations_edit
from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.annotations_edit import Change, open_for_editing, save_annotations
from skytwin_scene.importers.rescale import rescale_scene
from skytwin_scene.load import open_scene
from skytwin_scene.splats.formats.ply import write_ply
from tests.conftest import ROOT
from tests.support.scenes.splat_samples import random_splats

TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 2 0\nf 1 2 3\n"
MAST = Landmark("mast", (1.0, 2.0, 3.0))
LANE = Outline("lane", "road", ((0.0, 0.0, 0.0), (9.0, 0.0, 1.0)))
ADD_MAST, ADD_LANE = Change("landmarks", None, MAST), Change("outlines", None, LANE)


@pytest.fixture
def path(tmp_path):
    """The example scene file, which has every key and many comments."""
    return shutil.copytree(ROOT / "configs/scenes/yard", tmp_path / "yard") / "scene.toml"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def comments(text):
    return [line.partition("#")[2] for line in text.splitlines() if "#" in line]


def test_an_addition_only_adds_lines_and_keeps_the_files_mode(path):
    before = path.read_text()
    path.chmod(0o640)
    save_annotations(open_scene(path), [ADD_MAST])
    entry = '[[landmarks]]\nname = "mast"\nposition_m = [1.0, 2.0, 3.0]\n\n'
    assert path.read_text() == before.replace("# What searches", entry + "# What searches")
    assert path.stat().st_mode & 0o777 == 0o640


def test_renaming_and_deleting_keep_every_comment_and_other_key(path):
    before, scene = path.read_text(), open_scene(path)
    (shed,), (crate,) = scene.landmarks, scene.objects
    changes = [
        Change("landmarks", shed, None),
        Change("objects", crate, replace(crate, name="box")),
    ]
    save_annotations(scene, changes)
    expected = tomli.loads(before)
    del expected["landmarks"]
    expected["objects"][0]["name"] = "box"
    assert tomli.loads(path.read_text()) == expected
    assert comments(path.read_text()) == comments(before)


@pytest.mark.parametrize(
    "text",
    [
        'mesh = "yard.obj" # mine\nlandmarks = [{name = "a", position_m = [0, 0, 1]}]',
        'mesh = "yard.obj" # mine\n[["landmarks"]]\nname = "a"\nposition_m = [0, 0, 1]',
        '\ufeffmesh = "yard.obj" # mine\r\nobjects = []\r\n[[landmarks]]\r\nname = "a"\r\n'
        "position_m = [0, 0, 1]\r\ndescription = '''\r\n[[outlines]]\r\n'''\r\n",
    ],
)
def test_other_ways_of_writing_toml_are_saved_too(path, text):
    path.write_bytes(text.encode())
    scene = open_scene(path)
    saved = save_annotations(scene, [ADD_MAST, ADD_LANE, Change("objects", None, MAST)])
    assert saved.landmarks == (*scene.landmarks, MAST)
    assert (saved.outlines, saved.objects) == ((LANE,), (MAST,))
    assert "# mine" in path.read_text()


def test_interleaved_tables_and_an_inline_list_keep_their_order_and_comments(path):
    entries = [("landmarks", "a"), ("objects", "b"), ("'landmarks'", "c")]
    tables = [f'# On {n}.\n[[{key}]]\nname = "{n}"\nposition_m = [0, 0, 1]\n' for key, n in entries]
    path.write_text('mesh = "yard.obj"\noutlines = [] # None yet.\n' + "".join(tables))
    before, scene = path.read_text(), open_scene(path)
    saved = save_annotations(scene, [Change("landmarks", scene.landmarks[0], None), ADD_LANE])
    assert (saved.landmarks, saved.outlines) == (scene.landmarks[1:], (LANE,))
    assert path.read_text().endswith("# On a.\n" + tables[1] + tables[2])
    assert comments(path.read_text()) == comments(before)


@pytest.mark.parametrize("name", ['"]]\n[[objects]]\n# \\', "水塔 🗼", "\x1b[2J\x7f"])
def test_any_name_reads_back(path, name):
    odd = replace(MAST, name=name)
    saved = save_annotations(open_scene(path), [Change("landmarks", None, odd)])
    assert saved.landmarks[-1] == odd
    assert len(saved.objects) == 1


def test_what_changed_on_disk_meanwhile_is_kept(path):
    scene = open_scene(path)
    (shed,), (crate,) = scene.landmarks, scene.objects
    theirs = (
        path.read_text().replace("[0.0, 0.0, 12.0]", "[0.0, 0.0, 13.0]").replace("crate", "bin")
    )
    path.write_text(theirs.replace("synthetic = true", "synthetic = false") + "# Checked.\n")
    barn = replace(shed, name="barn")
    changes = [Change("landmarks", shed, barn), Change("objects", crate, None), ADD_LANE]
    saved = save_annotations(scene, changes)
    assert saved.landmarks == (Landmark("shed", (0, 0, 13)), barn)
    assert [each.name for each in saved.objects + saved.outlines] == ["bin", "shed", "lane"]
    assert not saved.synthetic
    assert "# Checked." in path.read_text()


def test_a_file_that_was_broken_meanwhile_is_left_as_it_is(path):
    scene = open_scene(path)
    path.write_text("mesh = ")
    with pytest.raises(SkyTwinError, match="not valid TOML"):
        save_annotations(scene, [ADD_MAST])
    assert path.read_text() == "mesh = "


def test_points_are_not_saved_into_a_scene_that_was_rescaled_meanwhile(path):
    path.write_text('# Mine.\nmesh = "yard.obj"\n')
    scene = open_scene(path)
    rescale_scene(path, (0, 0, 0), (1, 0, 0), 2)
    with pytest.raises(SkyTwinError, match="rescaled"):
        save_annotations(scene, [ADD_MAST])
    assert open_scene(path).landmarks == ()
    assert "# Mine." in path.read_text()


def test_a_full_disk_leaves_the_folder_as_it_was(path, monkeypatch):
    def write_half(self, text, encoding):
        self.write_bytes(text[:99].encode())
        raise OSError(28, "No space left on device")

    before = contents(path.parent)
    monkeypatch.setattr(Path, "write_text", write_half)
    with pytest.raises(SkyTwinError, match="No space left"):
        save_annotations(open_scene(path), [ADD_MAST])
    assert contents(path.parent) == before


def test_a_huge_bench_folder_gains_a_scene_file_that_holds_all_it_had(tmp_path):
    files = {
        "terra_ply/simplified_mesh.obj": TRIANGLE,
        "terra_ply/metadata.xml": "<M><SRS>EPSG:32650</SRS><SRSOrigin>7e5,3e6,9</SRSOrigin></M>",
        "location_gen/landmark_merged.txt": "1.25 2 3 red roof\n",
        "road_coords/main_1.txt": "0 0 0\n5 5 0\n",
    }
    for name, text in files.items():
        (tmp_path / "office" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "office" / name).write_text(text)
    before, scene = contents(tmp_path), open_for_editing(tmp_path / "office")
    save_annotations(scene, [ADD_MAST])
    after = contents(tmp_path)
    del after[tmp_path / "office/scene.toml"]
    assert after == before
    saved = open_scene((tmp_path / "office").rename(tmp_path / "moved"))
    assert saved.landmarks == (Landmark("red roof", (1.25, 2, 3)), MAST)
    assert (saved.name, saved.outlines) == ("office", scene.outlines)
    assert saved.georeference.origin_m == (7e5, 3e6, 9)
    assert len(saved.mesh.faces) == 1


def test_a_lone_file_gains_a_scene_file_beside_it_which_later_edits_use(tmp_path):
    write_ply(tmp_path / "garden.ply", random_splats(5))
    first, second = (open_for_editing(tmp_path / "garden.ply") for _ in range(2))
    save_annotations(first, [ADD_MAST])
    save_annotations(second, [ADD_LANE, ADD_MAST])
    for saved in (open_scene(tmp_path / "garden.toml"), open_for_editing(tmp_path / "garden.ply")):
        assert (saved.name, saved.landmarks, saved.outlines) == ("garden", (MAST,), (LANE,))
        assert saved.splats_path == tmp_path / "garden.ply"


def test_a_part_of_a_scene_folder_is_edited_as_that_scene(path):
    assert open_for_editing(path.with_name("yard.obj")).source == str(path)


def test_another_file_of_the_same_name_is_never_replaced(tmp_path):
    (tmp_path / "garden.obj").write_text(TRIANGLE)
    scene = open_for_editing(tmp_path / "garden.obj")
    (tmp_path / "garden.toml").write_text("plants = 3\n")
    with pytest.raises(SkyTwinError, match="Move or rename"):
        save_annotations(scene, [ADD_MAST])
    assert (tmp_path / "garden.toml").read_text() == "plants = 3\n"


def test_the_demo_is_refused_with_the_folder_to_copy(path, monkeypatch):
    monkeypatch.setattr(annotations_edit, "demo_scene_file", lambda: path)
    with pytest.raises(SkyTwinError, match=f"Copy its folder, {path.parent}, and edit the copy"):
        open_for_editing("demo")
