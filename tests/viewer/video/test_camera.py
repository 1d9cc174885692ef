"""Time and the camera."""

import numpy as np
import pytest

from skytwin_viewer.model.camera.storyboard import LONGEST_PLAY_S
from tests.support.filming import film_of, flight, pixel_of
from tests.support.samples import as_mesh, box
from tests.support.scenes.yard import route_task, wall_task, write_yard

TOWERS = [((x, y, 0), (x + 14, y + 14, 26)) for x in (-34, -14, 6, 26) for y in (-37, -17, 3, 23)]
STREETS = [(x, 0, 4) for x in range(-40, 3)] + [(3, y, 4) for y in range(40)]


def drones_m(film, episode):
    return episode.flown.positions_at(
        np.array([frame.elapsed_s for frame in film.storyboard.frames])
    )


def in_a_tower(points_m):
    low_m, high_m = np.array(TOWERS).transpose(1, 0, 2)
    points_m = points_m[..., None, :]
    return ((points_m > low_m) & (points_m < high_m)).all(axis=-1).any(axis=-1)


@pytest.fixture(scope="module")
def city(tmp_path_factory):
    import trimesh

    path = tmp_path_factory.mktemp("city") / "city.obj"
    mesh = as_mesh(box((-90, -90, -1), (90, 90, 0)), *(box(*tower) for tower in TOWERS))
    trimesh.Trimesh(mesh.vertices_m, mesh.faces).export(path)
    return path


@pytest.mark.parametrize(("motion", "least_seen"), [("chase", 0.9), ("orbit", 0.6)])
def test_in_narrow_streets_the_camera_stays_outside_and_moves_gently(city, motion, least_seen):
    episode = flight(STREETS, route_task(STREETS))
    film = film_of(episode, scene=city, motion=motion)
    cameras, drone_m = film.panes[0].cameras, drones_m(film, episode)
    eyes_m = np.array([camera.position_m for camera in cameras])
    assert not in_a_tower(eyes_m).any()
    playing = [frame.playing for frame in film.storyboard.frames]
    blocked = in_a_tower(np.linspace(eyes_m, drone_m, 300)).any(axis=0)
    assert 1 - blocked[playing].mean() >= least_seen
    forwards = np.array([camera.rotation_scene_camera[:, 2] for camera in cameras])
    assert np.degrees(np.linalg.norm(np.diff(forwards, axis=0), axis=1)).max() < 9
    assert np.degrees(np.linalg.norm(np.diff(forwards, 2, axis=0), axis=1)).max() < 1


def test_the_camera_does_not_follow_a_drone_into_a_building(city):
    through = [(x, 10, 4) for x in range(-50, 50)]
    film = film_of(flight(through, route_task(through)), scene=city)
    assert not in_a_tower(np.array([camera.position_m for camera in film.panes[0].cameras])).any()


@pytest.mark.parametrize("motion", ["chase", "orbit"])
def test_the_drone_is_always_in_the_picture_and_the_end_shows_the_whole_flight(motion):
    episode = flight(STREETS, route_task(STREETS))
    film = film_of(episode, motion=motion)
    cameras = film.panes[0].cameras
    pixels = [pixel_of(*each) for each in zip(drones_m(film, episode), cameras, strict=True)]
    pixels += [pixel_of(point_m, cameras[-1]) for point_m in STREETS]
    size = cameras[0].intrinsics.height, cameras[0].intrinsics.width
    assert (np.array(pixels) > 0).all()
    assert (np.array(pixels) < size).all()


@pytest.mark.parametrize("motion", ["chase", "orbit"])
def test_high_above_a_small_scene_its_middle_stays_in_the_picture(tmp_path, motion):
    lap = [(20 * np.cos(turn), 20 * np.sin(turn), 200) for turn in np.arange(0, 6.3, 0.1)]
    film = film_of(flight(lap, route_task(lap)), scene=write_yard(tmp_path), motion=motion)
    cameras = film.panes[0].cameras
    middles_px = np.array([pixel_of((0, 0, 0), camera) for camera in cameras])
    assert (middles_px > 0).all()
    assert (middles_px < (cameras[0].intrinsics.height, cameras[0].intrinsics.width)).all()


@pytest.mark.parametrize(("duration_s", "speed"), [(0, 1), (20, 1), (50, 3), (3000, 200)])
def test_a_long_flight_is_sped_up_by_the_speed_that_is_shown(duration_s, speed):
    log = flight([(x, 0, 5) for x in range(11 if duration_s else 1)], step_s=duration_s / 10)
    storyboard = film_of(log).storyboard
    times_s = [frame.elapsed_s for frame in storyboard.frames if frame.playing]
    assert storyboard.speed == speed
    assert len(times_s) == round(10 * duration_s / speed) <= 10 * LONGEST_PLAY_S
    assert np.allclose(np.diff(times_s), speed / 10)
    assert storyboard.frames[-1].elapsed_s == pytest.approx(duration_s)


def test_side_by_side_both_wait_at_the_contact_of_either(tmp_path):
    task, scene = wall_task(), write_yard(tmp_path)
    over = flight([(x, 0, 5 + 10 * (x > 10)) for x in range(10, 31)], task)
    film = film_of(over, flight(task.route.positions_m, task), scene=scene)
    pauses = {frame.pause for frame in film.storyboard.frames if frame.pause}
    [contact] = [pause for pause in pauses if pause.kind == "contact"]
    # The body's radius of 0.5 m reaches the wall after 9.5 steps.
    assert (contact.flight, contact.elapsed_s) == (1, pytest.approx(1.9, abs=0.01))
