import numpy as np
import pytest
import trimesh

from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.mesh import load
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.load import read_mesh
from skytwin_scene.mesh.lod import nearest_part, within_budget
from skytwin_scene.mesh.swept_sphere import sweep


def hills(side):
    """A vertex each metre, about the origin."""
    x, y = np.indices((side, side)).reshape(2, -1) - side / 2
    a = np.arange(side * side).reshape(side, side)[:-1, :-1].ravel()
    faces = np.stack([a, a + side, a + 1, a + 1, a + side, a + side + 1], axis=1).reshape(-1, 3)
    return Mesh(np.column_stack([x, y, 3 * np.sin(x / 30) * np.cos(y / 40)]), faces)


def saved(mesh, path):
    trimesh.Trimesh(mesh.vertices_m, mesh.faces, process=False).export(path)
    return path


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(load, "CACHED_FROM_BYTES", 0)
    return saved(hills(20), tmp_path / "hills.obj")


def test_a_cached_mesh_is_not_parsed_again_and_answers_as_before(path, monkeypatch):
    given, _ = hills(20), read_mesh(path)
    monkeypatch.delattr(trimesh, "load_mesh")
    mesh, points_m = read_mesh(path), np.array([[1, 2, 5.0], [-4, 3, -2]])
    np.testing.assert_allclose(mesh.clearance_m(points_m), given.clearance_m(points_m), atol=1e-6)
    np.testing.assert_allclose(mesh.top_z_m(points_m[:, :2]), given.top_z_m(points_m[:, :2]), 1e-4)
    assert sweep(mesh, np.arange(2.0), points_m, 0.5).contact is not None


def test_a_changed_mesh_is_read_again(path):
    read_mesh(path)
    assert len(read_mesh(saved(hills(3), path)).faces) == 8
    path.write_text("v 1 2 3\nf 1")
    with pytest.raises(SkyTwinError, match="cut off"):
        read_mesh(path)


def test_a_mesh_is_read_even_where_no_cache_can_be_written(path, monkeypatch):
    monkeypatch.setenv("SKYTWIN_CACHE", str(path / "cache"))
    assert len(read_mesh(path).faces) == 2 * 19**2


def test_a_large_mesh_is_exact_near_the_flight_and_coarse_but_whole_elsewhere():
    mesh, rng = hills(400), np.random.default_rng(0)
    drawn = within_budget(mesh, (100, 50, 30), 20_000)
    assert 12_000 < len(drawn.faces) <= 20_000
    near_m, all_m = rng.uniform([75, 25], [125, 75], (500, 2)), rng.uniform(-170, 170, (5000, 2))
    np.testing.assert_allclose(drawn.top_z_m(near_m), mesh.top_z_m(near_m), atol=1e-4)
    np.testing.assert_allclose(drawn.top_z_m(all_m), mesh.top_z_m(all_m), atol=0.5)


@pytest.mark.parametrize("choose", [nearest_part, within_budget])
@pytest.mark.parametrize(("centre_m", "most"), [((0, 0, 0), 1), ((1e5, 0, 0), 300)])
def test_the_limit_on_faces_always_holds(choose, centre_m, most):
    assert 0 < len(choose(hills(40), centre_m, most).faces) <= most
