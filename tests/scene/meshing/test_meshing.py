import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from skytwin.cli.commands.scene.group import app
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.annotations import Landmark
from skytwin_scene.importers.rescale import rescale_scene
from skytwin_scene.load import open_scene
from skytwin_scene.mesh.swept_sphere import sweep
from skytwin_scene.meshing import add_derived_mesh, derive_mesh
from skytwin_scene.meshing.tiles import tiles_of
from skytwin_scene.splats.data import Splats
from tests.support.scenes.sheets import (
    GROUND,
    WALL,
    hut,
    mesh_of,
    points_on,
    splats_on,
    write_scene,
)
from tests.support.scenes.splat_samples import splats_at, stored

CELL_M = 0.5


def derived(folder, *parts):
    return derive_mesh(stored(Splats.concatenate(parts), folder), CELL_M)


@pytest.mark.parametrize("seed", range(3))
def test_a_thin_wall_at_any_angle_is_wrapped_closely_on_both_sides(tmp_path, seed):
    u, v, normal = Rotation.random(rng=np.random.default_rng(seed)).as_matrix()
    wall = ((1, 2, 3), 12 * u, 9 * v)
    mesh, points_m = derived(tmp_path, splats_on(wall)), points_on(wall, 0.13)
    from_middle_m = np.abs((points_m - wall[0]) @ np.column_stack([u, v]) - (6, 4.5))
    is_rim = (from_middle_m > (6 - CELL_M, 4.5 - CELL_M)).any(axis=1)
    for side in (normal, -normal):
        standing_off_m = 2 - mesh.cast(points_m + 2 * side, -side)[0]
        assert standing_off_m[~is_rim].min() > 0.05
        assert standing_off_m[is_rim].min() > -0.03  # The skin tapers to an edge there.
        assert standing_off_m.max() < 0.2
    assert mesh_of(wall).clearance_m(mesh.vertices_m).max() < CELL_M
    assert len(mesh.faces) < 4 * 12 * 9 / CELL_M**2 / 3


def test_a_drone_meets_a_building_no_later_than_it_would_the_true_one(tmp_path):
    sheets = [GROUND, *hut(-2, -2)]
    mesh, true = derived(tmp_path, splats_on(*sheets)), mesh_of(*sheets)
    starts = np.random.default_rng(0).normal(size=(60, 3))
    starts[:, 2] = np.abs(starts[:, 2])
    for start in starts:
        path_m = np.array([9 * start / np.linalg.norm(start), (0, 0, 0)]) + np.array([0, 0, 2])
        ours, theirs = (sweep(m, np.array([0.0, 9.0]), path_m, 0.3).contact for m in (mesh, true))
        assert 0 <= theirs.t_s - ours.t_s < CELL_M


def test_a_doorway_stays_open_and_a_thin_pole_stays_shut(tmp_path):
    sides = [((0, y_m, 0), (0, 4, 0), (0, 0, 5)) for y_m in (-5, 1)]
    pole = splats_at([(5, 5, z_m) for z_m in np.arange(0, 5, 0.04)], sigma_m=0.03)
    mesh = derived(tmp_path, splats_on(GROUND, *sides), pole)
    doorway_m, pole_m = mesh.clearance_m(np.array([(0, 0, 2.5), (5, 5, 4)]))
    assert doorway_m > 0.6
    assert pole_m < 0.2


def test_floaters_and_haze_get_no_mesh(tmp_path):
    rng = np.random.default_rng(0)
    specks = splats_at(rng.uniform((-9, -9, 3), (9, 9, 30), (60, 3)), sigma_m=0.15)
    clump = splats_at(rng.normal((0, 0, 40), 0.15, (200, 3)))
    giant = splats_at([(0, 0, 50)], sigma_m=(3, 3, 0.1), opacity=0.99)
    haze = splats_at(rng.uniform((-5, -5, 60), (5, 5, 70), (100, 3)), sigma_m=1.5, opacity=0.05)
    far = splats_at([(1e4, 0, 50), (0, 1e9, 50)])
    mesh = derived(tmp_path, splats_on(GROUND), specks, clump, giant, haze, far)
    assert mesh.bounds_m[1, 2] < 0.2


def test_ground_has_no_crack_between_tiles_of_any_size(tmp_path):
    near, far = ((-30, -8, 0), (60, 0, 3), (0, 16, 0)), ((30, -80, 3), (320, 0, 16), (0, 160, 0))
    parts = splats_on(near, spacing_m=0.4), splats_on(far, spacing_m=4)
    store = stored(Splats.concatenate(parts), tmp_path)
    assert len({tile.cell_m for tile in tiles_of(store, CELL_M)}) > 2
    points_m = points_on(((-29, -7, 0.05), (370, 0, 18.5), (0, 14, 0)), 0.3)
    above_m = derive_mesh(store, CELL_M).top_z_m(points_m[:, :2]) - points_m[:, 2]
    assert above_m.min() >= 0
    assert above_m.max() < 0.3


@pytest.mark.slow
def test_a_real_capture_is_wrapped_at_its_own_scale(data):
    store = open_scene(data / "splats/formats/yashica.ply").splats
    opaque_m = store.splats.centres_m[store.splats.opacities > 0.5]
    size_m = np.ptp(np.quantile(opaque_m, [0.02, 0.98], axis=0), axis=0).max()
    assert np.median(derive_mesh(store).clearance_m(opaque_m)) < size_m / 100


def test_splats_that_form_nothing_and_silly_cells_are_refused(tmp_path):
    store = stored(splats_at([(0, 0, 0), (30, 0, 0), (0, 30, 0)]), tmp_path)
    with pytest.raises(SkyTwinError, match="form no surface"):
        derive_mesh(store)
    for cell_m in (0, -1, 1e-9, np.nan, np.inf):
        with pytest.raises(SkyTwinError, match="do not suit"):
            derive_mesh(store, cell_m)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_the_command_records_the_mesh_as_derived_and_keeps_comments(tmp_path):
    write_scene(tmp_path, splats_on(WALL))
    (tmp_path / "scene.toml").write_text('# Our wall\nsplats = "splats.ply"  # from Tuesday\n')
    assert "triangles" in run("mesh", tmp_path, "--cell", CELL_M)
    scene = open_scene(tmp_path)
    assert scene.mesh_derived
    assert scene.mesh.clearance_m(np.array([[3.0, 0, 3]])) == pytest.approx(1.9, abs=0.1)
    assert "# from Tuesday" in (tmp_path / "scene.toml").read_text()


def test_a_scenes_own_mesh_is_replaced_only_when_asked_and_its_file_never(tmp_path):
    scene = write_scene(tmp_path, splats_on(WALL), mesh_of(GROUND))
    original = scene.mesh_path.read_bytes()
    with pytest.raises(SkyTwinError, match="--force"):
        add_derived_mesh(scene)
    forced = add_derived_mesh(scene, CELL_M, force=True)
    assert forced.mesh.bounds_m[1, 2] > 5.9
    assert scene.mesh_path.read_bytes() == original
    forced.mesh_path.write_text("somebody's work")
    with pytest.raises(SkyTwinError, match="did not make"):
        add_derived_mesh(forced, force=True)


def test_a_second_scene_never_takes_the_place_of_the_first(tmp_path):
    scene = write_scene(tmp_path, splats_on(WALL))
    with pytest.raises(SkyTwinError, match="the scene itself"):
        add_derived_mesh(scene, CELL_M, out=tmp_path, force=True)


def test_a_second_scene_keeps_its_splats_when_the_first_is_rescaled(tmp_path):
    first = write_scene(tmp_path, splats_on(WALL))
    rescale_scene(tmp_path, (0, 0, 0), (1, 0, 0), 1)  # From here on, the splats are SkyTwin's copy.
    add_derived_mesh(open_scene(tmp_path), CELL_M, out=tmp_path / "second")
    rescale_scene(tmp_path, (0, 0, 0), (1, 0, 0), 3)
    bounds_m = open_scene(tmp_path / "second").splats.bounds_m
    assert bounds_m == pytest.approx(first.splats.bounds_m, abs=1e-4)


def test_a_second_scene_shares_the_splats_and_keeps_the_places(tmp_path):
    gate = Landmark("gate", (5, 0, 6))
    scene = write_scene(tmp_path, splats_on(WALL), landmarks=(gate,), scaled=False)
    second = add_derived_mesh(scene, CELL_M, out=tmp_path / "second")
    assert (second.splats_path, second.landmarks) == (scene.splats_path, (gate,))
    assert second.mesh_derived
    assert not second.scaled
    assert open_scene(tmp_path).mesh is None
    with pytest.raises(SkyTwinError, match="holds a scene already"):
        add_derived_mesh(scene, out=tmp_path / "second")
    with pytest.raises(SkyTwinError, match="--out DIR"):
        add_derived_mesh(open_scene(scene.splats_path))
