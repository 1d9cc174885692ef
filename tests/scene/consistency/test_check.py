import json

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from typer.testing import CliRunner

from skytwin.cli.commands.scene.group import app
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.annotations import Landmark
from skytwin_scene.consistency.check import check_scene
from skytwin_scene.consistency.opacity import cover_at
from skytwin_scene.consistency.report import in_words
from skytwin_scene.load import open_scene
from skytwin_scene.splats.data import Splats
from tests.support.scenes.sheets import GROUND, WALL, hut, mesh_of, splats_on, write_scene
from tests.support.scenes.splat_samples import covariances_of, random_splats, stored

OTHER_WALL = ((-8, 6, 0), (8, 0, 0), (0, 0, 5))


def checked(folder, seen, meshed, shift_m=(0, 0, 0)):
    scene = write_scene(folder, splats_on(*seen), mesh_of(*meshed, shift_m=shift_m))
    agreement = check_scene(scene, 1.0)
    return agreement, "\n".join(in_words(agreement, scene))


def test_cover_is_the_sum_of_every_splats_blurred_density(tmp_path):
    splats, blur_m = random_splats(1200, size_m=(10, 10, 3)), 0.3
    points_m = np.random.default_rng(1).uniform(-2, 2, (100, 3))
    areas_m2 = 2 * np.pi * np.sort(splats.sigmas_m)[:, 1:].prod(axis=1) * splats.opacities
    blurred = covariances_of(splats) + blur_m**2 * np.eye(3)
    density = sum(
        area_m2 * multivariate_normal.pdf(points_m, centre_m, covariance)
        for area_m2, centre_m, covariance in zip(areas_m2, splats.centres_m, blurred, strict=True)
    )
    covers = cover_at(stored(splats, tmp_path), points_m, blur_m)
    assert covers == pytest.approx(density * np.sqrt(2 * np.pi) * blur_m, rel=0.01, abs=1e-3)


def test_a_true_mesh_agrees_though_it_has_faces_that_nothing_can_reach(tmp_path):
    house = hut(-4, -4, side_m=8)
    buried = ((-3, -3, 4), (6, 0, 0), (0, 6, 0))
    agreement, words = checked(tmp_path, [GROUND, *house], [GROUND, *house, buried])
    assert agreement.unseen.area_m2 == agreement.unmeshed.area_m2 == 0
    assert "mesh agree, at" in words


def test_the_command_places_a_wall_that_either_part_lacks(tmp_path):
    splats, mesh = splats_on(GROUND, WALL), mesh_of(GROUND, OTHER_WALL)
    write_scene(tmp_path, splats, mesh, landmarks=(Landmark("gate", (5, 0, 6)),))
    arguments = ["check", str(tmp_path), "--tolerance", "1", "--json", str(tmp_path / "c.json")]
    words = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    assert "disagree" in words
    assert "by the gate" in words
    found = json.loads((tmp_path / "c.json").read_text())
    # The lowest metre of each wall is within the tolerance of the ground.
    (unseen,), (unmeshed,) = (
        found[key]["patches"] for key in ("mesh_without_splats", "splats_without_mesh")
    )
    assert unseen["area_m2"] == pytest.approx(8 * 4, rel=0.1)
    assert unseen["centre_m"] == pytest.approx([-4, 6, 3], abs=0.4)
    assert unmeshed["area_m2"] == pytest.approx(6 * 5, rel=0.3)
    assert unmeshed["centre_m"] == pytest.approx([5, 0, 3.5], abs=0.5)
    assert np.linalg.norm(found["offset"]["shift_m"]) < 0.05


@pytest.mark.parametrize("shift_m", [(0, 0, 3), (0.6, -0.4, 0), (-1.5, 1, -0.5)])
def test_a_shifted_mesh_is_measured_and_named(tmp_path, shift_m):
    sheets = [GROUND, *hut(-6, -6, side_m=6), *hut(3, 3)]
    agreement, words = checked(tmp_path, sheets, sheets, shift_m)
    assert agreement.offset.shift_m == pytest.approx(np.negative(shift_m), abs=0.05)
    assert "offset from the mesh" in words


def test_parts_in_different_frames_are_said_to_be(tmp_path):
    agreement, words = checked(tmp_path, [GROUND], [GROUND], (5000, 0, 0))
    assert agreement.unseen.share == 1
    assert agreement.beyond_m2 == pytest.approx(400, rel=0.15)
    assert "different places" in words


def squares(*places):
    """Level, and 10 m across."""
    return [((10 * x, 10 * y, 0), (10, 0, 0), (0, 10, 0)) for x, y in places]


def test_splats_past_a_ragged_edge_are_beyond_the_mesh_but_a_hole_in_it_is_a_fault(tmp_path):
    every = list(np.ndindex(3, 3))
    for folder, missing in ((tmp_path / "corner", (2, 2)), (tmp_path / "middle", (1, 1))):
        meshed = squares(*(place for place in every if place != missing))
        agreement, words = checked(folder, squares(*every), meshed)
        # What lies within the tolerance of the mesh is neither.
        beyond_m2, unmeshed_m2 = (9 * 9, 0) if missing == (2, 2) else (0, 8 * 8)
        assert agreement.beyond_m2 == pytest.approx(beyond_m2, abs=15)
        assert agreement.unmeshed.area_m2 == pytest.approx(unmeshed_m2, rel=0.15)
        assert ("disagree" in words) == bool(unmeshed_m2)


def test_a_mesh_of_half_the_scene_is_said_to_stop_short(tmp_path):
    agreement, words = checked(tmp_path, squares((0, 0), (1, 0)), squares((0, 0)))
    assert agreement.beyond_share == pytest.approx(0.45, abs=0.02)
    assert "stops short of 4" in words


@pytest.mark.parametrize(("height_m", "is_fault"), [(1.8, False), (6, True)])
def test_coarse_splats_count_only_if_farther_off_than_they_are_wide(tmp_path, height_m, is_fault):
    canopy = splats_on(((-5, -5, height_m), (10, 0, 0), (0, 10, 0)), spacing_m=1)  # 2.4 m wide.
    scene = write_scene(tmp_path, Splats.concatenate([splats_on(GROUND), canopy]), mesh_of(GROUND))
    agreement = check_scene(scene, 1.0)
    areas_m2 = [agreement.coarse_m2, agreement.unmeshed.area_m2]
    assert areas_m2 == pytest.approx([0, 100] if is_fault else [100, 0], rel=0.3)
    assert ("Too coarse to judge" in "".join(in_words(agreement, scene))) != is_fault


def test_the_inside_of_a_closed_room_is_checked(tmp_path):
    room = [((0, 0, 0), (8, 0, 0), (0, 8, 0)), *hut(0, 0, side_m=8)]
    shelf = ((2, 2, 3), (4, 0, 0), (0, 4, 0))
    agreement, _ = checked(tmp_path, [*room, shelf], room)
    assert agreement.unmeshed.area_m2 == pytest.approx(16, rel=0.4)


def test_a_scene_that_lacks_a_part_is_told_which(tmp_path):
    with pytest.raises(SkyTwinError, match="`skytwin scene mesh` derives one"):
        check_scene(write_scene(tmp_path, splats_on(WALL)))
    scene = write_scene(tmp_path, splats_on(WALL), mesh_of(WALL))
    with pytest.raises(SkyTwinError, match="no splats"):
        check_scene(open_scene(scene.mesh_path))
    with pytest.raises(SkyTwinError, match="above zero"):
        check_scene(scene, -1)
