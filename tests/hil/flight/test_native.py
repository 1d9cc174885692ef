import numpy as np
import pytest

from skytwin_core.files.png import png_bytes
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.cameras.twin import TwinCameras
from skytwin_hil.interfaces.native import Stop, Velocity, Waypoint
from skytwin_hil.policies.expert import Expert
from skytwin_replay.episode.config import ComponentConfig
from tests.support.scenes.yard import (
    TINY,
    Scripted,
    arc_task,
    flight_of,
    flown,
    playing,
    route_task,
    search_task,
    wall_task,
)

FACING_NORTH = route_task([(0, 0, 5)] * 5, np.pi / 2)


@pytest.fixture
def renders(monkeypatch):
    times_s, capture = [], TwinCameras.capture

    def counting(self, mounts, now):
        times_s.append(now.t_s)
        return capture(self, mounts, now)

    monkeypatch.setattr(TwinCameras, "capture", counting)
    return times_s


@pytest.mark.parametrize(
    ("action", "position_m", "yaw_rad"),
    [
        (Waypoint([1, 2, 6], -1), (1, 2, 6), -1),
        (Velocity((5, 0, 1)), (1, 0, 5.2), np.pi / 2),
        (Velocity(np.array([5, 10, 0]), 1, "body"), (-2, 1, 5), np.pi / 2 + 0.2),
    ],
)
def test_an_action_is_flown_in_a_fifth_of_a_second(yard, action, position_m, yaw_rad):
    flight = flight_of(yard, FACING_NORTH)
    flight.reset()
    seen = flight.step(action)
    assert (seen.step, seen.t_s, seen.yaw_rad) == pytest.approx((1, 0.2, yaw_rad))
    assert seen.position_m == pytest.approx(position_m)
    assert seen.velocity_m_s == pytest.approx(np.subtract(position_m, (0, 0, 5)) / 0.2)


def test_cameras_have_the_size_aim_and_depth_that_were_asked_for(yard):
    cameras = [
        {"name": "right", "width": 9, "height": 7, "yaw_deg": -90, "offset_body_m": [0, -2, 0]},
        {"name": "belly", "width": 5, "height": 5, "pitch_deg": -90},
    ]
    seen = flight_of(
        yard, FACING_NORTH, ComponentConfig("native", {"cameras": cameras, "depth": True})
    ).reset()
    shapes = {name: image.shape for name, image in seen.images.items()}
    assert shapes == {"right": (7, 9, 3), "belly": (5, 5, 3)}
    assert seen.depths_m["right"][3, 4] == pytest.approx(18)
    assert seen.depths_m["belly"] == pytest.approx(np.full((5, 5), 5))


def test_the_goal_picture_is_shown(yard):
    picture = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    seen = flight_of(yard, search_task(png_bytes(picture))).reset()
    assert np.array_equal(seen.goal_picture, picture)
    assert not seen.depths_m


@pytest.mark.parametrize(
    ("frames", "rendered_s", "kept_s"),
    [("all", [0, 0.2, 0.4], [0, 0.2, 0.4]), ("read", [0.2], [0.2]), ("none", [0.2], [])],
)
def test_a_picture_costs_nothing_unless_it_is_read_or_kept(
    yard, path, renders, frames, rendered_s, kept_s
):
    def glance(seen):
        if seen.step == 1:
            assert seen.images["eye"] is seen.images["eye"]
        return Stop() if seen.step == 2 else Velocity((1, 0, 0))

    episode = flown(path, yard, FACING_NORTH, Scripted(glance), frames=frames)
    assert (episode.ending, renders) == ("stop", rendered_s)
    assert [frame.t_s for frame in episode.frames] == kept_s


def test_an_old_observation_still_shows_its_own_moment(yard, path):
    eager, late = (playing([Waypoint((15, 0, 5), 0), Stop()]) for _ in range(2))
    frames = flown(path, yard, FACING_NORTH, eager).frames
    flown(path.with_stem("late"), yard, FACING_NORTH, late, frames="read")
    assert np.array_equal(late.seen[1].first_image, frames[0].load())
    for seen, frame in zip(late.seen, frames, strict=True):
        assert np.array_equal(seen.images["eye"], frame.load())


def test_contact_between_two_steps_ends_the_flight_at_the_wall(yard, path):
    jumps = [Waypoint((x, 0, 5), 0) for x in (11, 12, 27)]
    episode = flown(path, yard, wall_task(), playing(jumps))
    assert episode.ending == "contact"
    assert episode.true.positions_m[-1] == pytest.approx([19.5, 0, 5], abs=1e-3)
    assert episode.events[-1].t_s == pytest.approx(0.5, abs=1e-4)
    assert episode.commanded.positions_m[-1] == pytest.approx([27, 0, 5])


def test_a_policy_that_never_stops_gets_twice_the_routes_steps(yard, path):
    episode = flown(path, yard, FACING_NORTH, Scripted(lambda seen: Velocity((0, 0, 1))))
    assert (episode.ending, len(episode.step_t_s) - 1) == ("budget", 8)


@pytest.mark.parametrize(
    ("interface", "task", "policy"),
    [
        (
            TINY,
            arc_task(),
            playing([Waypoint((1, 2, 9), 1), Velocity((1, 2, 3), 1, "body"), Stop()]),
        ),
        (
            ComponentConfig("huge-bench"),
            arc_task(),
            playing(np.random.default_rng(0).random((3, 20, 4))),
        ),
        (ComponentConfig("aerialdojo", {"cameras": []}), search_task(), Expert()),
    ],
    ids=["native", "huge-bench", "aerialdojo"],
)
def test_an_episodes_recorded_actions_fly_it_again(yard, path, interface, task, policy):
    episode = flown(path, yard, task, policy, interface)
    again = playing(decision.action for decision in episode.decisions)
    repeated = flown(path.with_stem("again"), yard, task, again, interface)
    assert repeated.ending == episode.ending != "policy_error"
    assert np.array_equal(repeated.true.positions_m, episode.true.positions_m)
    assert np.array_equal(repeated.true.wxyz, episode.true.wxyz)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"cameras": [{"name": "a"}, {"name": "a"}]}, "same name"),
        ({"cameras": [{"name": "a", "width": 10**6}]}, "cameras.0.width"),
        ({"camera": []}, "`camera` is not a known key"),
    ],
)
def test_a_mistake_in_the_settings_is_named(yard, settings, complaint):
    with pytest.raises(SkyTwinError, match=complaint):
        flight_of(yard, FACING_NORTH, ComponentConfig("native", settings))
