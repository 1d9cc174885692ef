from dataclasses import fields

import numpy as np
import pytest

from skytwin_core.geometry.transforms import matrix_from_wxyz
from skytwin_scene.procedural.build import build_town
from skytwin_scene.splats.data import Splats

DOWN = np.array([0.0, 0.0, -1.0])


@pytest.fixture(scope="module")
def town():
    return build_town()


@pytest.fixture(scope="module")
def other_town():
    return build_town(seed=1)


@pytest.fixture(scope="module", params=["town", "other_town"])
def any_town(request):
    return request.getfixturevalue(request.param)


def position_of(town, name):
    return np.array(next(each.position_m for each in town.landmarks if each.name == name))


@pytest.mark.slow
def test_the_same_seed_gives_the_same_town(town):
    again = build_town(seed=0)
    for field in fields(Splats):
        assert np.array_equal(getattr(town.splats, field.name), getattr(again.splats, field.name))
    assert np.array_equal(town.mesh.vertices_m, again.mesh.vertices_m)
    assert np.array_equal(town.mesh.faces, again.mesh.faces)


def test_another_seed_changes_the_town_but_not_its_named_places(town, other_town):
    assert not np.array_equal(town.mesh.vertices_m, other_town.mesh.vertices_m)
    assert town.landmarks == other_town.landmarks
    assert town.objects == other_town.objects
    assert town.outlines == other_town.outlines


def test_the_town_is_light_enough_for_a_browser(any_town):
    assert len(any_town.splats) < 1_600_000
    assert len(any_town.mesh.faces) < 60_000


def test_splats_are_finite_and_opaque_with_unit_rotations(town):
    for field in fields(Splats):
        values = getattr(town.splats, field.name)
        assert values.dtype == np.float32
        assert np.isfinite(values).all()
    assert town.splats.sh.shape[1:] == (1, 3)
    assert town.splats.sigmas_m.min() > 0
    assert town.splats.opacities.min() > 0.95
    assert np.allclose(np.linalg.norm(town.splats.wxyz, axis=1), 1, atol=1e-5)


def test_splats_lie_on_the_mesh_and_flat_ones_lie_along_it(town):
    splats = town.splats[::50]
    splats = splats[np.abs(splats.centres_m[:, :2]).max(axis=1) < 200]
    distances_m, faces, _ = town.mesh.closest(splats.centres_m)
    flat = splats.sigmas_m[:, 2] < 0.2 * splats.sigmas_m[:, 0]
    assert distances_m[flat].max() < 0.25
    assert np.quantile(distances_m[~flat], 0.99) < 1.5  # leaves

    thin_axes = matrix_from_wxyz(splats.wxyz[flat])[:, :, 2]
    cosines = np.abs((thin_axes * town.mesh.normals(faces[flat])).sum(axis=1))
    assert np.mean(cosines > 0.95) > 0.98


def test_from_above_the_mesh_covers_the_town_and_shows_only_its_outside(town):
    origins_m = np.random.default_rng(0).uniform((-600, -600, 99), (600, 600, 100), (200_000, 3))
    drops_m, faces = town.mesh.cast(origins_m, DOWN)
    assert np.isfinite(drops_m).all()
    assert town.mesh.normals(faces)[:, 2].min() > -1e-6
    assert np.median(origins_m[:, 2] - drops_m) == pytest.approx(0, abs=1e-3)
    assert town.mesh.bounds_m[1, 2] < 45


def test_landmarks_and_objects_are_tops_under_open_sky(any_town):
    named = any_town.landmarks + any_town.objects
    tops_m = any_town.mesh.top_z_m(np.array([each.position_m[:2] for each in named]))
    for each, top_m in zip(named, tops_m, strict=True):
        assert top_m == pytest.approx(each.position_m[2], abs=0.05), each.name


def test_building_outlines_are_on_their_buildings(town):
    for outline in town.outlines:
        if outline.kind == "building":
            middle_m = np.mean(outline.points_m, axis=0)
            assert town.mesh.top_z_m(middle_m[None, :2])[0] >= middle_m[2] > 5, outline.name


def test_the_water_tower_stands_alone(any_town):
    top_m = position_of(any_town, "water tower")
    high_m = any_town.mesh.vertices_m[any_town.mesh.vertices_m[:, 2] > 20]
    away_m = np.linalg.norm(high_m[:, :2] - top_m[:2], axis=1)
    assert top_m[2] == 32
    assert 5 < away_m[away_m < 35].max() < 6


def test_a_drone_can_fly_under_the_footbridge_with_3_m_to_spare(any_town):
    deck_m = position_of(any_town, "footbridge")
    under_m = np.array([*deck_m[:2], 2.7])
    along_river_m = under_m + np.linspace((-30, -3, 0), (30, 3, 0), 121)
    assert any_town.mesh.clearance_m(along_river_m).min() > 3
    assert any_town.mesh.cast(under_m[None], -DOWN)[0][0] < deck_m[2] - under_m[2]


def test_names_are_unique_and_every_kind_of_task_has_targets(town):
    named = town.landmarks + town.objects
    assert len({each.name for each in named}) == len(named)
    assert len({each.name for each in town.outlines}) == len(town.outlines)
    assert all(each.category and each.description for each in named)
    assert {"water tower", "footbridge", "clock tower"} <= {each.name for each in town.landmarks}
    assert len(town.objects) >= 12
    assert {each.kind for each in town.outlines} == {"building", "road", "region"}
    town.georeference.check("the town")
