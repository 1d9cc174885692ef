"""What single frames show, for every kind of source."""

from dataclasses import replace

import numpy as np
import pytest

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import Event, Frame
from skytwin_scene.render.triangles import rasterise
from skytwin_viewer.model import palette, preview
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.video.backdrop import backdrop_of
from skytwin_viewer.video.occluders import occluders_of
from skytwin_viewer.video.overlays import cards
from skytwin_viewer.video.overlays.canvas import mixed
from skytwin_viewer.video.overlays.text import (
    FONT_VARIABLE,
    Style,
    fitted,
    missing_letters,
    wrapped,
)
from skytwin_viewer.video.picture import FlightPicture
from skytwin_viewer.video.quality import DRAFT
from tests.support.filming import count_near, film_of, flight, pixel_of, view_of, write_splat_yard
from tests.support.scenes.yard import search_task, wall_task, write_yard

WHITE, ORANGE = (255, 255, 255), (235, 112, 24)
LENS = Intrinsics.from_fov(320, 180, 90)
FACING_THE_WALL = Camera.looking_at(LENS, np.array([0.0, 0, 6]), np.array([20.0, 0, 6]))
BEHIND_THE_WALL = [(28, y, 6) for y in range(-24, 25)]


def pictured(episode, scene, t_s, covered_px=()):
    view = AudienceView.showing(view_of(episode, scene))
    picture = FlightPicture(view, occluders_of(scene, view.area), replace(DRAFT, splat_detail=1))
    return np.asarray(picture.draw(FACING_THE_WALL, t_s, 1, np.array(covered_px)))


def around(image, point_m, reach=2):
    row, column = pixel_of(point_m, FACING_THE_WALL)
    return image[row - reach : row + reach + 1, column - reach : column + reach + 1]


def test_a_label_is_left_out_rather_than_cut_by_an_inset(tmp_path):
    episode, scene = flight([(17, y, 6) for y in range(-4, 13)]), write_yard(tmp_path)
    row, column = pixel_of((17, -4, 6), FACING_THE_WALL)
    label_row = row - 97 * DRAFT.scale
    everything, corner = [(0, 0), (320, 180)], [(column + 5, 0), (320, label_row)]
    labelled, bare, beside, cut = (
        pictured(episode, scene, 9.0, covered_px)
        for covered_px in ([], [everything], [[(300, 0), (320, 180)]], [corner])
    )
    assert (labelled != bare).any()
    assert (beside == labelled).all()
    assert (cut == bare).all()


def test_a_draft_merges_splats_and_looks_much_the_same(tmp_path):
    view = view_of(flight(BEHIND_THE_WALL), write_splat_yard(tmp_path))
    exact, merged = (
        backdrop_of(view, replace(DRAFT, most_splats=most))(FACING_THE_WALL).astype(int)
        for most in (None, 4000)
    )
    assert 0 < np.abs(merged - exact).mean() < 12


def test_a_map_of_a_large_scene_merges_splats_and_looks_much_the_same(tmp_path, monkeypatch):
    scene = write_splat_yard(tmp_path)
    camera = Camera.looking_at(
        Intrinsics.from_fov(32, 24, 50), np.array([-90.0, 0, 90]), np.zeros(3)
    )
    (exact,) = preview.draft_renderer(scene).render([camera])
    monkeypatch.setattr(preview, "MOST_EXACT_SPLATS", 1000)
    (merged,) = preview.draft_renderer(scene).render([camera])
    assert 0 < np.abs(merged.astype(int) - exact).mean() < 12


def test_rasterised_depth_agrees_with_cast_rays_where_faces_pass_behind_the_camera(tmp_path):
    mesh = write_yard(tmp_path).mesh
    camera = Camera.looking_at(LENS, np.array([-20.0, 17, 9]), np.array([20.0, 0, 1]))
    nearness, _ = rasterise(mesh, camera)
    assert np.isclose(nearness, 1 / mesh.depth_m(camera), rtol=1e-3).mean() > 0.9995


@pytest.mark.parametrize("has", ["mesh", "splats", "both"])
def test_the_wall_hides_the_path_and_the_drone_behind_it(tmp_path, has):
    scene = write_yard(tmp_path) if has == "mesh" else write_splat_yard(tmp_path, has == "both")
    behind, beyond = (pictured(flight(BEHIND_THE_WALL), scene, t_s) for t_s in (4.8, 9.0))
    assert count_near(around(behind, (28, 0, 6), 25), ORANGE) == 0
    assert count_near(around(beyond, (28, 21, 6), 25), ORANGE) > 0
    assert all(count_near(around(beyond, (28, y, 6)), WHITE) == 0 for y in range(-12, 13))
    assert count_near(around(beyond, (28, -18, 6)), WHITE) > 0
    in_front = pictured(flight([(17, y, 6) for y in range(-12, 13)]), scene, 9.0)
    assert count_near(around(in_front, (17, 0, 6)), WHITE) > 0


def test_invalid_rows_and_resets_are_not_drawn_as_flight():
    positions_m = np.array(BEHIND_THE_WALL, float)
    positions_m[10:16] = np.nan
    positions_m[30:, 1] += 8
    log = flight(positions_m)
    log = replace(log, true=replace(log.true, resets=np.arange(len(positions_m)) == 30))
    image = pictured(log, None, 9.6)
    drawn = [y for y in (-19, -12, 0, 10, 18) if count_near(around(image, (28, y, 6)), WHITE)]
    assert drawn == [-19, 0, 18]
    assert count_near(pictured(log, None, 2.4), ORANGE) == 0


def test_the_inset_shows_the_frame_that_the_policy_had():
    colours = (200, 0, 200), (0, 200, 200)
    frames = [
        Frame(2.0 * n, "eye", lambda rgb=rgb: np.full((24, 32, 3), rgb, np.uint8))
        for n, rgb in enumerate(colours)
    ]
    film = film_of(flight(wall_task().route.positions_m, wall_task(), frames=tuple(frames)))
    for t_s, rgb in zip((1.5, 2.5), colours, strict=True):
        number = next(n for n, frame in enumerate(film.storyboard.frames) if frame.elapsed_s >= t_s)
        assert count_near(film.frame(number), rgb, 5) > 5000


def test_a_log_shows_its_flight_modes_in_proportion():
    modes = Event(-5.0, "mode", "Takeoff"), Event(2.4, "mode", "<b>Mission</b>")
    foot = np.asarray(film_of(flight(BEHIND_THE_WALL, events=modes)).frame(0))[246:247]
    first, second = (count_near(foot, mixed(palette.stage_colour(n), 0.32), 6) for n in (0, 1))
    assert first / (first + second) == pytest.approx(0.25, abs=0.02)


def test_a_search_shows_its_goal():
    task = search_task(picture=b"not a picture")
    film = film_of(flight(task.route.positions_m[:3], task), quality=DRAFT)
    assert count_near(film.frame(0), palette.GOAL) > 100


@pytest.mark.parametrize("task", [None, wall_task()])
@pytest.mark.parametrize(
    "rows", [[(3, 4, 5)], [(3, 4, 5)] * 9, [(0, 0, 5), (1, 0, 5), (9e6, 0, 5)]]
)
def test_one_row_a_hover_and_a_runaway_all_show_the_drone(rows, task):
    film = film_of(flight(rows, task), quality=DRAFT)
    assert count_near(film.frame(34), ORANGE) > 10
    assert film.frame(len(film.storyboard.frames) - 1).size == (960, 540)


def test_two_flights_stand_side_by_side():
    task = wall_task()
    astray = flight(task.route.positions_m + np.arange(21)[:, None] * (0, 0.8, 0), task)
    film = film_of(flight(task.route.positions_m, task), astray, quality=DRAFT)
    left, right = np.split(
        np.asarray(film.frame(len(film.storyboard.frames) - 1))[50:290], 2, axis=1
    )
    assert count_near(left, palette.OFF_ROUTE, 20) == 0 < count_near(right, palette.OFF_ROUTE, 20)


@pytest.mark.parametrize("at_px", [(60, 35), (420, 60), (240, 350)])
def test_no_caption_inset_or_card_hides_the_drone(tmp_path, at_px):
    task, black = wall_task(), Frame(0.0, "eye", lambda: np.zeros((24, 32, 3), np.uint8))
    crash = flight(task.route.positions_m[:11], task, frames=(black,))
    film = film_of(crash, crash, scene=write_yard(tmp_path), quality=DRAFT)
    pane, lens = film.panes[0], Intrinsics(478, 416, 400, 400, *at_px)
    camera = Camera.looking_at(lens, np.array([0.0, 0, 20]), np.array([19.5, 0, 5]))
    pane.cameras = [camera] * len(pane.cameras)
    paused = next(
        n for n, frame in enumerate(film.storyboard.frames) if frame.pause and frame.card == 1
    )
    assert count_near(pane.draw(paused), ORANGE, 60) > 30


@pytest.mark.parametrize(
    "text", ["=1+1 <b>&amp;</b> {x} %s -> $y$", "Über Żółć, Ελλάδα и Москва", "a\nb\x00\x1b[2Jc"]
)
def test_text_stays_text(text):
    [line] = wrapped(text, Style(30), 1800, 1)
    assert line.split() == "".join(c if c.isprintable() else " " for c in text).split()
    assert missing_letters(text) == ""


@pytest.mark.parametrize("text", ["word " * 100_000, "W" * 5000, "i" * 5000, "绕塔飞行" * 200])
def test_text_of_any_length_fits_the_heading(text):
    assert fitted(text, Style(36), 900, 82)[0][-1].endswith("…")
    left, top, right, bottom = cards.heading(text, 960, 96, 0.5, logo=False).getbbox()
    assert 10 < left < right < 470
    assert 0 < top < bottom < 48


def test_letters_that_the_typeface_lacks_are_named_with_the_remedy(caplog, monkeypatch, tmp_path):
    episode = flight([(0, 0, 5)], replace(wall_task(), instruction="Fly to 塔"))
    film_of(episode)
    assert "lacks 塔" in caplog.text
    assert FONT_VARIABLE in caplog.text
    monkeypatch.setenv(FONT_VARIABLE, str(tmp_path / "absent.ttf"))
    with pytest.raises(SkyTwinError, match=r"absent\.ttf: this is not a font"):
        film_of(episode)
