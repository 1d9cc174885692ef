"""`view --present`, without a browser."""

import asyncio
import json
from itertools import groupby
from unittest import mock

import numpy as np
import pytest

from skytwin_viewer.app.frames import layer
from skytwin_viewer.app.frames.messages import EncodedFrame
from skytwin_viewer.app.options import Options
from skytwin_viewer.app.panels.captions import captions
from skytwin_viewer.app.presentation import PresentationClip, Presenter
from skytwin_viewer.app.scene3d.splat_display import SplatDisplay
from skytwin_viewer.app.websocket import PanelLink
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.camera.views import FOV_RAD, CameraView
from skytwin_viewer.model.episode.view import EpisodeView
from tests.support.filming import flight, shares_across, view_of, write_splat_yard
from tests.support.samples import landing_task, record_steps, start_recording, wait_for
from tests.viewer.flights import folder_catalog

FRAME_S = 1 / 30


def play(catalog, lasting_s):
    """The captions twice a second."""
    presenter = Presenter(catalog.snapshot)
    for _ in range(2 * lasting_s):
        presenter.advance(0.5, catalog.snapshot, 16 / 9)
        if presenter.clip:
            view = presenter.view
            yield view.entry.result.name, captions(presenter, presenter.clip, view)


def in_turn(values):
    return [value for value, _ in groupby(values)]


def test_it_plays_every_episode_in_order_and_starts_over(catalog):
    assert in_turn(name[-1] for name, _ in play(catalog, 100))[:4] == ["0", "1", "2", "0"]


def test_an_episode_that_has_gone_is_left_out(catalog, tmp_path):
    (tmp_path / "run/task_0/test_seen/yard/episode_0001/traj_gt_pred_xyzk.npz").unlink()
    assert in_turn(name[-1] for name, _ in play(catalog, 70))[:3] == ["0", "2", "0"]


def test_the_captions_tell_the_stage_and_keep_the_verdict_for_the_end(catalog):
    told = [each for name, each in play(catalog, 60) if name.endswith("1")]
    phases = in_turn(each["now"]["phase"] for each in told)
    assert phases == ["opening", "flight", "approach", "pause", "closing"]
    for each in told:
        phase = each["now"]["phase"]
        assert "Land: on the pad." in each["title"]
        assert ("✕" in each["stages"]) == (phase in ("pause", "closing"))
        assert ("▶" in each["stages"]) == (phase not in ("pause", "closing"))
        assert ("Crashed" in each["callout"]) == (phase == "closing")


def test_captions_keep_text_as_text(tmp_path):
    recorder = start_recording(tmp_path / "a.mcap", landing_task("<u>"))
    record_steps(recorder, range(9))
    recorder.close()
    told = json.dumps(list(play(folder_catalog(tmp_path), 20)))
    assert "<u>" not in told
    assert "&lt;u&gt;" in told


@pytest.mark.parametrize("aspect", [4 / 3, 16 / 9])
def test_the_camera_never_jerks_or_loses_the_drone(catalog, aspect):
    for entry in catalog.snapshot.entries.values():
        view = AudienceView.showing(EpisodeView.of(entry))
        clip = PresentationClip.of(view, aspect)
        clocks_s = np.arange(0, clip.lasts_s, FRAME_S)
        views = [clip.view_at(clock_s) for clock_s in clocks_s]
        eyes_m = np.array([camera_view.eye_m for camera_view in views])
        ahead_m = np.array([camera_view.target_m for camera_view in views]) - eyes_m
        rays_m = [view.pose_at(clip.at(s)[1]).position_m for s in clocks_s] - eyes_m
        distances_m = np.linalg.norm(ahead_m, axis=1)
        cosines = (ahead_m * rays_m).sum(axis=1) / distances_m / np.linalg.norm(rays_m, axis=1)
        assert cosines.min() > np.cos(FOV_RAD / 2 * aspect)
        accelerations_m_s2 = np.linalg.norm(np.diff(eyes_m, 2, axis=0), axis=1) / FRAME_S**2
        assert (accelerations_m_s2 < distances_m[1:-1]).all()


def test_it_dwells_on_the_contact_from_a_side_that_shows_it(catalog):
    view = AudienceView.showing(EpisodeView.of(list(catalog.snapshot.entries.values())[1]))
    clip = PresentationClip.of(view, 16 / 9)
    clocks_s = np.arange(0, clip.lasts_s, 0.1)
    held_s = [s for s in clocks_s if clip.at(s)[0] == "pause"]
    assert len(held_s) > 30
    assert {clip.at(s)[1] for s in held_s} == {view.contact.t_s}
    camera_view = clip.view_at(np.median(held_s))
    for point_m in view.contact.centre_m, view.target.foot_m:
        assert all(0.2 < share < 0.8 for share in shares_across(point_m, camera_view, 16 / 9))
    assert camera_view.eye_m[1] < 8, "it is behind the wall that was hit"


def test_it_waits_for_a_picture_that_is_late(tmp_path, monkeypatch):
    scene, process, link = write_splat_yard(tmp_path), mock.Mock(), PanelLink()
    client = mock.Mock(**{"camera.image_width": 64, "camera.image_height": 36})
    display = SplatDisplay(client, layer.FrameLayer(0, link, process), Options())
    link.actions.put(("webgl", "software"))

    def draw_from(x_m):
        view = CameraView(np.array([x_m, 0, 50.0]), np.zeros(3))
        display.draw(scene, None, view, view)

    monkeypatch.setattr(layer, "_REST_S", np.inf)
    wait_for(lambda: draw_from(10) or process.request.called)
    process.request.call_args.args[2](EncodedFrame("", "", 0.1))
    draw_from(20)
    for late_s, waits in (np.inf, False), (-1, True):
        monkeypatch.setattr(layer, "_LATE_S", late_s)
        assert display.is_loading == waits


@pytest.mark.parametrize("read_only", [True, False])
def test_a_presentations_link_takes_no_action(read_only):
    async def page():
        yield json.dumps(["branch", "0:kinematic"])

    link = PanelLink(read_only)
    asyncio.run(link.serve(page()))
    assert link.actions.empty() == read_only


@pytest.mark.parametrize(("rows", "from_s"), [(1, 0), (9, 0), (9, np.inf)])
def test_a_flight_that_goes_nowhere_still_gets_a_camera_and_an_ending(rows, from_s):
    episode = flight([(0, 0, 5)] * rows, scored_span_s=(from_s, np.inf))
    clip = PresentationClip.of(AudienceView.showing(view_of(episode)), 16 / 9)
    assert np.isfinite(clip.views_m).all()
    assert (clip.at(0)[0], clip.at(clip.lasts_s)[0]) == ("opening", "closing")
