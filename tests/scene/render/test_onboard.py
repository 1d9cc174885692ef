"""What a camera sees from the ground, and beside a wall."""

from dataclasses import replace

import numpy as np
import pytest

from skytwin_core.geometry.camera import Camera, Intrinsics, Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_hil.flight.cameras.twin import TwinCameras
from skytwin_hil.vehicles.types import VehicleState
from skytwin_scene.render import renderer_for
from skytwin_scene.render.onboard import clear_near_m, onboard
from skytwin_scene.splats.data import Splats
from tests.support.scenes.sheets import GROUND, mesh_of, splats_on, write_scene

POST = ((0.8, -0.15, 0), (0, 0.3, 0), (0, 0, 2))
SKY, ON_THE_POST, GROUND_AHEAD = np.s_[:40, :25], np.s_[20:40, 60:68], np.s_[80:, :]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    parts = [splats_on(GROUND, spacing_m=0.7), splats_on(POST, spacing_m=0.05)]
    return write_scene(
        tmp_path_factory.mktemp("low"), Splats.concatenate(parts), mesh_of(GROUND, POST)
    )


def level_camera(z_m):
    lens = Intrinsics.from_fov(128, 96, 74)
    return Camera.looking_at(lens, np.array([0, 0, z_m]), np.array([1, 0, z_m]))


def picture(renderer, z_m):
    return renderer.render([level_camera(z_m)])[0].astype(int)


def test_the_ground_does_not_veil_the_sky_and_what_is_near_stays(scene):
    plain, low = renderer_for(scene), onboard(renderer_for(scene), scene)
    veiled, clear, aloft = picture(plain, 0.3), picture(low, 0.3), picture(plain, 50)
    assert np.abs(veiled - aloft)[SKY].mean() > 15
    assert np.abs(clear - aloft)[SKY].mean() < 1
    for near in (ON_THE_POST, GROUND_AHEAD):
        assert (clear[near] == veiled[near]).all()


def test_aloft_the_picture_is_the_usual_one(scene):
    assert (
        picture(onboard(renderer_for(scene), scene), 2) == picture(renderer_for(scene), 2)
    ).all()


def test_a_wall_veils_nothing_on_its_other_side(tmp_path):
    wall = ((-10, 0.3, -5), (20, 0, 0), (0, 0, 20))
    scene = write_scene(tmp_path, splats_on(wall, spacing_m=0.7), mesh_of(wall))
    plain, right = renderer_for(scene), np.s_[:, 72:]
    assert picture(plain, 5)[right].mean() > 15
    assert picture(onboard(plain, scene), 5)[right].mean() < 1


def test_fine_splats_and_a_benchmarks_look_are_drawn_exactly(scene, tmp_path):
    low = level_camera(0.3)
    fine = write_scene(tmp_path, splats_on(((-2, -2, 0), (4, 0, 0), (0, 4, 0)), spacing_m=0.05))
    assert clear_near_m(fine.splats, low) == low.near_m < clear_near_m(scene.splats, low)
    assert clear_near_m(scene.splats, replace(low, look="huge-bench")) == low.near_m


def test_a_flights_camera_is_not_veiled(scene):
    mount = Mount("eye", level_camera(0).intrinsics)
    low, aloft = (
        TwinCameras(scene).capture([mount], VehicleState(0, Pose.level(at_m, 0)))[0].image
        for at_m in np.array([[0, 0, 0.3], [0, 0, 50]])
    )
    assert np.abs(low.astype(int) - aloft)[SKY].mean() < 1
