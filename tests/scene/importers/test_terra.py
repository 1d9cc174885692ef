import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from skytwin_core.geometry.georeference import Georeference
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers import decimate, floaters
from skytwin_scene.importers.terra.frames import Alignment, read_frame
from skytwin_scene.importers.terra.importer import import_terra
from skytwin_scene.load import open_scene
from skytwin_scene.mesh.load import read_mesh
from skytwin_scene.splats.data import Splats
from tests.support.scenes.captures import (
    ENU,
    UTM,
    contents,
    grid_obj,
    plaza,
    sheet_m,
    write_export,
    write_metadata,
)
from tests.support.scenes.splat_samples import covariances_of, random_splats, read_ply, splats_at

ENU_M = np.array([[100.0, 0, 0], [300, 400, -80]])
UTM_M = np.array([[100.0219, 2.5526, 0.0008], [289.8588, 407.7513, -79.9804]])
"""The same two places, by HUGE-Bench's own alignment."""
UTM_ORIGIN_M = tuple(map(float, UTM[1].split(",")))
GRID_TURN = Rotation.from_euler("z", 1.462, degrees=True)
FLAT = grid_obj([-40, -40], 80, 2)


def imported(tmp_path, *blocks, keep_floaters=False, **frames):
    export = write_export(tmp_path / "export", *blocks, **frames)
    report = import_terra(export, tmp_path / "scene", keep_floaters=keep_floaters)
    return open_scene(tmp_path / "scene"), report


def test_splats_move_and_turn_from_east_north_up_to_the_grid_of_the_mesh(tmp_path):
    splats = replace(random_splats(2, sigmas_m=(0.1, 2), sh_degree=1), centres_m=ENU_M)
    scene, report = imported(tmp_path, [splats], [FLAT])
    found = read_ply(scene.splats_path)
    np.testing.assert_allclose(found.centres_m, UTM_M, atol=0.001)
    turn = GRID_TURN.as_matrix()
    expected = 1.00056**2 * turn @ covariances_of(splats) @ turn.T
    np.testing.assert_allclose(covariances_of(found), expected, atol=2e-4)
    # The three harmonics of degree 1 are a vector's -y, z and -x.
    vectors = [each.sh[:, [3, 1, 2]] * [[-1], [-1], [1]] for each in (found, splats)]
    np.testing.assert_allclose(vectors[0], turn @ vectors[1], atol=1e-4)
    assert report.turn_deg == pytest.approx(1.462, abs=0.001)
    assert scene.georeference == Georeference(UTM[0], UTM_ORIGIN_M)
    assert scene.scaled


def test_a_marker_a_kilometre_out_meets_the_mesh_which_a_shift_alone_misses(tmp_path, data):
    marker_m = np.array([[600.0, 800, 0]])
    # In the grid, by the published turn and scale, and above the Earth's curve.
    x_m, y_m, _ = 1.00056 * GRID_TURN.apply(marker_m)[0]
    plate = grid_obj([x_m - 0.01, y_m - 0.01], 0.02, 1, lambda x, y: 0 * x + 1000**2 / 2 / 6.371e6)
    export = write_export(tmp_path / "export", [splats_at(marker_m)], [plate])
    for part in ("3dgs_ply", "terra_ply"):
        office = data / "huge-bench/scene_annotations/data_3d/1_office"
        shutil.copyfile(office / part / "metadata.xml", export / part / "metadata.xml")
    import_terra(export, tmp_path / "scene")
    scene = open_scene(tmp_path / "scene")
    assert scene.mesh.clearance_m(read_ply(scene.splats_path).centres_m)[0] < 0.1
    assert scene.mesh.clearance_m(marker_m)[0] == pytest.approx(25.5, abs=0.3)


def test_with_no_grid_in_the_export_the_scene_takes_its_utm_zone(tmp_path):
    triangle = "".join(f"v {x} {y} {z}\n" for x, y, z in [(0, 0, 0), *ENU_M]) + "f 1 2 3\n"
    scene, _ = imported(tmp_path, [], [triangle], mesh_frame=ENU)
    assert (scene.georeference.crs, scene.splats) == ("EPSG:32650", None)
    np.testing.assert_allclose(scene.georeference.origin_m, UTM_ORIGIN_M, atol=0.001, rtol=0)
    assert scene.mesh.clearance_m(UTM_M).max() < 0.001


def test_two_origins_in_one_grid_differ_by_a_shift(tmp_path):
    write_metadata(tmp_path, "EPSG:32755", "500010,6000020,33")
    alignment = Alignment(
        read_frame(tmp_path / "metadata.xml"), Georeference("EPSG:32755", (5e5, 6e6, 30))
    )
    np.testing.assert_allclose(alignment.points_m(ENU_M), ENU_M + np.array([10, 20, 3]), atol=1e-6)


def test_blocks_merge_in_natural_order_whatever_their_harmonics(tmp_path):
    blocks = [splats_at([[number, 0, 0]]) for number in range(11)]
    blocks[3] = replace(blocks[3], sh=np.ones((1, 4, 3), np.float32))
    blocks[5] = splats_at([[5, 0, 0], [np.nan, 0, 0]])
    scene, report = imported(tmp_path, [*blocks, blocks[0][:0]], splat_frame=UTM)
    found = read_ply(scene.splats_path)
    assert found.centres_m[:, 0].tolist() == list(range(11))
    assert np.flatnonzero(found.sh[:, 1:].max(axis=(1, 2)) > 1e-6).tolist() == [3]
    assert (report.splats.kept, report.splats.broken) == (11, 1)


@pytest.mark.parametrize("keep", [False, True])
def test_clumps_in_the_air_go_but_wires_and_whatever_is_on_the_mesh_stay(
    tmp_path, keep, monkeypatch
):
    monkeypatch.setattr(floaters, "_MERGE_KEYS", 100)
    clump_m = np.random.default_rng(0).normal([0, 20, 30], 0.5, (200, 3))
    adrift = splats_at(np.vstack([clump_m, [[-20, 0, -15], [9e5, 0, 0]]]))
    wire = splats_at(np.linspace([6, -4, 15], [30, 30, 25], 40))
    ripple = splats_at([[70, 0, 0.2]])
    outskirts = splats_at(sheet_m([-200, 0, 0], [60, 0, 0], [0, 60, 0], 6), (4, 4, 0.1))
    real = Splats.concatenate([plaza(), wire, ripple, outskirts])
    blocks = [real[::2], adrift, real[1::2]], [FLAT, grid_obj([40, -40], 80, 2)]
    scene, report = imported(tmp_path, *blocks, keep_floaters=keep, splat_frame=UTM)
    assert report.splats.floaters == (0 if keep else len(adrift))
    expected_m = (Splats.concatenate([real, adrift]) if keep else real).centres_m
    found_m = read_ply(scene.splats_path).centres_m
    np.testing.assert_array_equal(np.sort(found_m, axis=0), np.sort(expected_m, axis=0))


def test_the_mesh_gets_lighter_keeps_its_shape_and_has_no_crack_between_blocks(
    tmp_path, monkeypatch
):
    def hills_m(x_m, y_m):
        return 2 * np.sin(x_m / 9) * np.cos(y_m / 7)

    monkeypatch.setattr(decimate, "FEWEST_TRIANGLES", 10)
    scene, report = imported(tmp_path, [], [grid_obj([x, 0], 40, 60, hills_m) for x in (0, 40)])
    assert report.mesh.original_count == 14_400
    assert len(scene.mesh.faces) <= 0.11 * 14_400
    x_m, y_m, _ = sheet_m([0.1, 0.1, 0], [79.8, 0, 0], [0, 39.8, 0]).T
    tops_m = scene.mesh.top_z_m(np.column_stack([x_m, y_m]))
    assert np.abs(tops_m - hills_m(x_m, y_m)).max() < report.mesh.error_m + 0.05 < 0.55
    edges = np.sort(scene.mesh.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2))
    edges, uses = np.unique(edges, axis=0, return_counts=True)
    x_m, y_m, _ = scene.mesh.vertices_m[edges[uses == 1]].mean(axis=1).T
    assert (np.isin(x_m, (0, 80)) | np.isin(y_m, (0, 40))).all()


def test_a_rough_mesh_keeps_the_triangles_that_it_needs(tmp_path):
    heights_m = np.random.default_rng(0).uniform(0, 6, (51, 51))
    (tmp_path / "a.obj").write_text(
        grid_obj([0, 0], 200, 50, lambda x, y: heights_m[(x / 4).astype(int), (y / 4).astype(int)])
    )
    rough = read_mesh(tmp_path / "a.obj")
    light = decimate.simplified([rough], 0.05).mesh
    assert light.clearance_m(rough.vertices_m).max() <= 0.5


def cut(path):
    path.write_bytes(path.read_bytes()[:-6])


DAMAGE = {
    "Block1: it has no LOD0": lambda at: shutil.rmtree(at / "3dgs_ply/Block1/LOD0"),
    "point_cloud.ply: .*cut off": lambda at: cut(at / "3dgs_ply/Block1/LOD0/point_cloud.ply"),
    "Block0.obj: .*cut off": lambda at: cut(at / "terra_ply/Block0/Block0.obj"),
    "metadata.xml: no such file": lambda at: (at / "3dgs_ply/metadata.xml").unlink(),
    "metadata.xml: expected XML": lambda at: cut(at / "terra_ply/metadata.xml"),
    "not a latitude": lambda at: write_metadata(at / "3dgs_ply", "ENU:119.9,30.2", "0,0,0"),
    "not a number": lambda at: write_metadata(at / "terra_ply", UTM[0], "0,nan,0"),
    "not a projected": lambda at: write_metadata(at / "terra_ply", "EPSG:4326", "119,30,0"),
    "km from the mesh": lambda at: write_metadata(at / "3dgs_ply", "ENU:31,120", "0,0,0"),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_export_is_named_and_leaves_nothing_behind(tmp_path, cause):
    export = write_export(tmp_path / "export", [random_splats(9)] * 2, [FLAT])
    DAMAGE[cause](export)
    before = contents(tmp_path)
    with pytest.raises(SkyTwinError, match=cause):
        import_terra(export, tmp_path / "scene")
    assert contents(tmp_path) == before
