"""Scenes too large for a browser, and colours that it cannot show."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.coverage import flight_catalog, shoot, viewing
from benchmarks.survey import half_side_m, write_survey
from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_replay.episode.episode import Frame
from skytwin_scene.render import renderer_for
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_viewer.app.scene3d import splats as drawn_splats
from skytwin_viewer.app.scene3d.splats import SplatLayer
from skytwin_viewer.model.camera.views import CameraView
from skytwin_viewer.model.episode import observations
from skytwin_viewer.model.episode.view import EpisodeView
from tests.support.samples import wait_for
from tests.support.scenes.splat_samples import splats_at

ABOVE = CameraView(np.array([0, -300, 500.0]), np.zeros(3))


class Screen:
    """Stands in for a browser, and keeps each batch's centres and colours."""

    def __init__(self, path, budget):
        self.view = EpisodeView.of(
            next(iter(flight_catalog(path, path.parent).snapshot.entries.values()))
        )
        self.camera, self.scene = SimpleNamespace(aspect=1.5, image_height=2000), self
        self.layer, self.batches = SplatLayer(self, budget), []

    def add_gaussian_splats(self, name, *arrays):
        self.set_gaussians(*arrays)
        return self

    def set_gaussians(self, centres_m, covariances, rgb, opacities):
        self.batches.append((centres_m, rgb))

    def look(self, view):
        """The last batch, once no more is due."""

        def is_settled():
            was_busy = self.layer.is_refining
            self.layer.draw(self.view.scene, self.view, view, all_round=False)
            return not was_busy and not self.layer.is_refining

        wait_for(is_settled, patience_s=300)
        return self.batches[-1]

    @property
    def status(self):
        return self.layer.status


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(drawn_splats, "_SETTLE_S", -1)


def count_near(centres_m, x_m, y_m, half_m):
    return np.sum(np.abs(centres_m[:, :2] - [x_m, y_m]).max(axis=1) < half_m)


@pytest.mark.parametrize(
    ("count", "budget"),
    [(400_000, 20_000), pytest.param(5_000_000, 250_000, marks=pytest.mark.slow)],
)
def test_a_square_kilometre_opens_within_the_budget_with_detail_by_the_flight(
    tmp_path, count, budget, monkeypatch
):
    monkeypatch.setattr(drawn_splats, "COARSE_SPLATS", 2000)
    write_survey(tmp_path / "survey.ply", count, per_m2=count / 1e6)
    screen = Screen(tmp_path / "survey.ply", budget)
    centres_m, _ = screen.look(ABOVE)

    (coarse_m, _), _ = screen.batches
    assert len(coarse_m) <= 2000 < 0.9 * budget < len(centres_m) <= budget
    assert (np.ptp(coarse_m, axis=0)[:2] > 800).all()
    # The second place is in view too, and nearer to the eye.
    assert count_near(centres_m, 0, 0, 25) > 3 * count_near(centres_m, 0, -170, 25) > 0
    assert f"{len(centres_m):,} splats shown of {count:,}" in screen.status


def test_detail_follows_the_camera_and_is_not_sent_twice(tmp_path):
    write_survey(tmp_path / "survey.ply", 400_000, per_m2=1)
    screen, eye_m = Screen(tmp_path / "survey.ply", 20_000), np.array([0, 200, 30.0])
    east, west = (CameraView(eye_m, np.array([x_m, 200, 0.0])) for x_m in (80, -80))
    far, ahead, behind = (count_near(screen.look(v)[0], 80, 200, 20) for v in (ABOVE, east, west))
    assert ahead > 3 * max(far, behind) > 0
    screen.look(replace(west, eye_m=eye_m + 0.5))
    assert len(screen.batches) == 3


def test_a_policy_sees_colour_change_with_the_view_and_the_viewer_says_it_does_not(tmp_path):
    sh = np.zeros((1, 4, 3), np.float32)
    sh[0, 0, 1], sh[0, 3] = -2, (1, 0, -1)  # The fourth harmonic grows as the ray points west.
    write_ply(tmp_path / "a.ply", replace(splats_at([[0, 0, 0]], 1, opacity=0.99), sh=sh))
    screen, lens = Screen(tmp_path / "a.ply", 10), Intrinsics.from_fov(9, 9, 10)
    scene = screen.view.scene
    cameras = [Camera.looking_at(lens, np.array([x, 0, 0.0]), np.zeros(3)) for x in (5, -5)]
    from_east, from_west = renderer_for(scene).render(cameras)
    np.testing.assert_allclose([from_east[4, 4], from_west[4, 4]], [[250, 0, 3], [3, 0, 250]], 0, 4)

    np.testing.assert_allclose(screen.look(ABOVE)[1], [[0.5, 0, 0.5]], atol=1e-6)
    assert "base colour only" in screen.status
    recorded = replace(screen.view.episode, frames=(Frame(0, "front", lambda: from_east),))
    assert observations.images_at(recorded, scene, 1).images["front"] is from_east


@pytest.mark.slow
def test_the_ground_is_solid_in_a_browser_from_near_and_far(browser, tmp_path):
    write_survey(tmp_path / "survey.ply", 1_600_000)
    catalog = flight_catalog(tmp_path / "survey.ply", tmp_path)
    with viewing(browser, catalog, 50_000, (1100, 620)) as (page, camera):
        for distance_m in (20, 200, 2000):
            shot = shoot(page, camera, distance_m, half_side_m(1_600_000))
            assert shot.splat_count <= 50_000
            assert len(shot.open_shares) > 200
            assert shot.background < 0.01
            assert shot.picture[:3].max() == 0 or distance_m == 20, "the sky is not open"
