import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.geometry.georeference import Georeference
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.importers.rescale import rescale_scene
from skytwin_scene.load import open_scene
from skytwin_scene.scene_file import SceneFile
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_scene.splats.similarity import Similarity
from tests.support.scenes.splat_samples import plain_render, random_splats, read_ply

SPLATS = random_splats(50, sh_degree=1)


@pytest.fixture
def folder(tmp_path):
    write_ply(tmp_path / "mine.ply", SPLATS)
    (tmp_path / "mine.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 2 0\nf 1 2 3\n")
    SceneFile(
        scaled=False,
        splats="mine.ply",
        mesh="mine.obj",
        landmarks=(Landmark("mast", (1, 2, 3)),),
        objects=(Landmark("crate", (0, 1, 0), "container"),),
        outlines=(Outline("lane", "road", ((0, 0, 0), (2, 0, 1))),),
    ).write(tmp_path / "scene.toml")
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("sh_degree", range(4))
def test_moved_splats_look_the_same_from_a_camera_that_moved_with_them(sh_degree):
    splats = random_splats(40, size_m=(4, 4, 4), sigmas_m=(0.1, 0.8), sh_degree=sh_degree)
    turn = Rotation.from_euler("xyz", [2.0, -0.7, 0.4]).as_matrix()
    move = Similarity(turn, 7.0, np.array([5.0, -3, 1]))
    camera = Camera.looking_at(Intrinsics.from_fov(32, 24, 60), np.array([6.0, 3, 4]), np.zeros(3))
    moved_m = 7 * turn @ camera.position_m + [5, -3, 1]
    moved = Camera(camera.intrinsics, turn @ camera.rotation_scene_camera, moved_m)
    expected = plain_render(splats, camera)
    assert expected.std() > 30
    np.testing.assert_allclose(plain_render(move.splats(splats), moved), expected, atol=0.05)


def test_every_part_of_a_scene_is_scaled(folder):
    assert not open_scene(folder).scaled
    assert rescale_scene(folder, (1, 1, 0), (1, 4, 4), 50) == 10
    scene = open_scene(folder)
    assert scene.scaled
    splats = read_ply(scene.splats_path)
    np.testing.assert_allclose(splats.centres_m, 10 * SPLATS.centres_m, rtol=1e-5)
    np.testing.assert_allclose(splats.sigmas_m, 10 * SPLATS.sigmas_m, rtol=1e-5)
    np.testing.assert_allclose(splats.sh, SPLATS.sh, atol=1e-5)
    assert scene.mesh.bounds_m[1].tolist() == [10, 20, 0]
    assert scene.places == (
        Landmark("mast", (10, 20, 30)),
        Landmark("crate", (0, 10, 0), "container"),
    )
    assert scene.outlines[0].points_m[1] == (20, 0, 10)


def test_scaling_again_keeps_every_earlier_file(folder):
    before = contents(folder)
    for _ in range(2):
        rescale_scene(folder, (0, 0, 0), (1, 0, 0), 2)
    after = contents(folder)
    assert len(after) == len(before) + 4
    assert all(after[name] == before[name] for name in ("mine.ply", "mine.obj"))
    assert open_scene(folder).mesh.bounds_m[1].tolist() == [4, 8, 0]


def test_a_failure_leaves_the_scene_as_it_was(folder):
    (folder / "mine.ply").write_bytes((folder / "mine.ply").read_bytes()[:-9])
    before = contents(folder)
    with pytest.raises(SkyTwinError, match="cut off"):
        rescale_scene(folder, (0, 0, 0), (1, 0, 0), 2)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("second", "distance_m"),
    [((0, 0, 0), 1), ((np.nan, 0, 0), 1), ((1, 0, 0), 0), ((1, 0, 0), -2), ((1, 0, 0), np.nan)],
)
def test_a_measure_that_gives_no_scale_is_refused(folder, second, distance_m):
    with pytest.raises(SkyTwinError, match=r"no scale|cannot be"):
        rescale_scene(folder, (0, 0, 0), second, distance_m)


def test_a_georeferenced_scene_keeps_its_scale(tmp_path):
    SceneFile(georeference=Georeference("EPSG:32650", (0, 0, 0))).write(tmp_path / "scene.toml")
    with pytest.raises(SkyTwinError, match="already puts it in metres"):
        rescale_scene(tmp_path, (0, 0, 0), (1, 0, 0), 2)
