"""What a camera sees from the ground."""

import numpy as np
import pytest

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_hil.sim.sensors.streams.low_camera import low_camera_renderer
from skytwin_scene.render import renderer_for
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


def picture(renderer, z_m):
    lens, eye_m = Intrinsics.from_fov(128, 96, 74), np.array([0, 0, z_m])
    return renderer.render([Camera.looking_at(lens, eye_m, np.array([1, 0, z_m]))])[0].astype(int)


def test_the_ground_does_not_veil_the_sky_and_what_is_near_stays(scene):
    plain, low = renderer_for(scene), low_camera_renderer(scene, None)
    veiled, clear, aloft = picture(plain, 0.3), picture(low, 0.3), picture(plain, 50)
    assert np.abs(veiled - aloft)[SKY].mean() > 15
    assert np.abs(clear - aloft)[SKY].mean() < 1
    for near in (ON_THE_POST, GROUND_AHEAD):
        assert (clear[near] == veiled[near]).all()


def test_aloft_the_picture_is_the_usual_one(scene):
    assert (picture(low_camera_renderer(scene, None), 2) == picture(renderer_for(scene), 2)).all()
