"""Which way is up in a glTF, splats in glTF and streamed SOG, and splats on a map."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.load import open_scene
from skytwin_scene.splats.source import open_source
from tests.support.files import surveys
from tests.support.samples import yard
from tests.support.scenes.splat_samples import covariances_of, random_splats

SPLATS = random_splats(40, sh_degree=2)


def test_a_scene_file_keeps_a_gltfs_axes_unless_it_says_y(tmp_path):
    surveys.write_glb(tmp_path / "a.glb")
    (tmp_path / "scene.toml").write_text('mesh = "a.glb"\n')
    assert open_scene(tmp_path).mesh.bounds_m.tolist() == [[-16, 0, -16], [16, 8, 16]]
    (tmp_path / "scene.toml").write_text('mesh = "a.glb"\nmesh_up = "y"\n')
    assert open_scene(tmp_path).mesh.bounds_m.tolist() == [[-16, -16, 0], [16, 16, 8]]


def test_an_episode_keeps_the_axes_of_the_gltf_that_it_was_flown_in(tmp_path):
    scene = open_scene(surveys.write_glb(tmp_path / "a.glb"))
    stored = replace(scene, mesh_up="z").mesh.digest
    assert scene.as_flown(stored).mesh.digest == stored != scene.mesh.digest
    assert scene.as_flown(scene.mesh.digest) is scene.as_flown("another") is scene


def test_a_site_that_was_written_with_z_up_stays_so_but_a_wall_is_stood_up(tmp_path):
    yard().export(tmp_path / "site.glb")
    np.testing.assert_allclose(open_scene(tmp_path / "site.glb").mesh.bounds_m, yard().bounds)
    trimesh.creation.box(bounds=[(-40, 0, 0), (40, 50, 1)]).export(tmp_path / "wall.glb")
    assert open_scene(tmp_path / "wall.glb").mesh.bounds_m[:, 2].tolist() == [0, 50]


def test_a_gltfs_splats_are_placed_by_their_node_and_turned_to_z_up(tmp_path):
    turn = Rotation.from_euler("xyz", [0.3, -1.0, 2.0])
    node = {"rotation": turn.as_quat().tolist(), "scale": [2, 2, 2], "translation": [1, 2, 3]}
    (tmp_path / "a.glb").write_bytes(surveys.splat_glb_bytes(SPLATS, node))
    (found,) = open_source(open_scene(tmp_path / "a.glb").splats_path).blocks()
    axes = 2 * (Rotation.from_euler("x", 90, degrees=True) * turn).as_matrix()
    np.testing.assert_allclose(found.centres_m, SPLATS.centres_m @ axes.T + (1, -3, 2), atol=1e-4)
    expected = axes @ covariances_of(SPLATS) @ axes.T
    np.testing.assert_allclose(covariances_of(found), expected, atol=1e-4)
    np.testing.assert_allclose(found.opacities, SPLATS.opacities)
    assert found.sh.shape == SPLATS.sh.shape


def test_a_streamed_sog_gives_its_finest_level_once_and_its_backdrop(tmp_path):
    scene = open_scene(surveys.write_streamed_sog(tmp_path / "park", SPLATS))
    found_m, true_m = (np.sort(each.centres_m, axis=0) for each in (scene.splats.splats, SPLATS))
    assert scene.name == "park"
    np.testing.assert_allclose(found_m, true_m, atol=0.01)
    (tmp_path / "park/0_0/meta.json").unlink()
    with pytest.raises(SkyTwinError, match=r"0_0/meta\.json, which is not there"):
        open_scene(tmp_path / "park")


@pytest.mark.slow
def test_float64_splats_on_a_map_are_drawn_as_they_are_at_the_origin(tmp_path):
    from skytwin_scene.render.cpu.renderer import CpuRenderer
    from tests.support.files.splats import columns_of

    pictures = []
    for name, shift_m in (("near.ply", np.zeros(3)), ("far.ply", surveys.ORIGIN_M + 0.2)):
        columns = columns_of(SPLATS) | dict(zip("xyz", (SPLATS.centres_m + shift_m).T, strict=True))
        header = "".join(f"property double {key}\n" for key in columns)
        header = f"ply\nformat binary_little_endian 1.0\nelement vertex 40\n{header}end_header\n"
        rows = np.column_stack(list(columns.values())).astype("<f8")
        (tmp_path / name).write_bytes(header.encode() + rows.tobytes())
        camera = Camera.looking_at(Intrinsics(64, 64, 60, 60, 32, 32), shift_m + 9, shift_m)
        pictures.append(CpuRenderer(open_scene(tmp_path / name).splats).render([camera])[0])
    assert pictures[0].max() > 100
    np.testing.assert_allclose(*np.array(pictures, int), atol=2)
