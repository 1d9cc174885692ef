"""Generated searches, in the village of boxes."""

from dataclasses import replace

import numpy as np
import pytest

from skytwin_core.files.images import decode_image
from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.tasks import generate_task, hybrid_astar, viewpoints
from skytwin_hil.tasks.sampling import NoWayError, UnfitError
from skytwin_scene.annotations import Landmark
from tests.hil.tasks.village import BOXES, box_distances_m, densely, village

SETTINGS = {"base": (5, 30, 90), "standard": (30, 60, 180), "long": (60, 100, 300)}
ACTIONS = {
    (1, 0, 0, 0): "forward",
    (0, 1, 0, 0): "left",
    (0, -1, 0, 0): "right",
    (0, 0, 1, 0): "up",
    (0, 0, -1, 0): "down",
    (0, 0, 0, 15): "turn left",
    (0, 0, 0, -15): "turn right",
}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return village(tmp_path_factory.mktemp("village"))


def actions_of(route):
    """Fails on any pair of rows that is not one action apart."""
    x_m, y_m, z_m = np.diff(route.positions_m, axis=0).T
    body_m = (x_m + 1j * y_m) * np.exp(-1j * route.yaw_rad[:-1])
    changes = np.column_stack(
        [body_m.real, body_m.imag, z_m, np.degrees(wrap(np.diff(route.yaw_rad)))]
    )
    return [ACTIONS[tuple(change)] for change in changes.round(6).tolist()]


def assert_follows_aerialdojos_rules(task):
    ((shortest_m, longest_m, budget),) = [s for s in SETTINGS.values() if s[2] == task.step_budget]
    actions = actions_of(task.route)
    travel_m = sum(not action.startswith("turn") for action in actions)
    gap_m = np.linalg.norm(task.route.positions_m[-1] - task.goal.position_m)
    assert len(actions) < budget
    assert gap_m <= 2.001
    assert shortest_m <= travel_m + gap_m < longest_m
    assert task.goal.shortest_path_m == pytest.approx(travel_m)


@pytest.mark.parametrize("length", SETTINGS)
def test_a_search_is_a_clear_run_of_single_actions_of_the_length_asked_for(scene, length):
    for seed in range(8):
        task = generate_task("semantic-goal", scene, seed, length=length)
        assert_follows_aerialdojos_rules(task)
        assert task.step_budget == SETTINGS[length][2]
        assert box_distances_m(densely(task.route.positions_m)).min() >= 1.5
        anchor_m = np.array([task.goal.position_m])
        assert box_distances_m(anchor_m, {"crate": BOXES["crate"]}) == pytest.approx(1, abs=0.06)
        assert (task.instruction, task.goal.name) == ("A wooden crate.", "crate")


def test_the_seed_draws_every_length(scene):
    budgets = {generate_task("semantic-goal", scene, seed).step_budget for seed in range(12)}
    assert budgets == {90, 180, 300}


def test_one_seed_asks_for_the_same_flight_in_words_and_by_picture(scene):
    in_words, by_picture = (generate_task(kind, scene) for kind in ("semantic-goal", "image-goal"))
    assert np.array_equal(in_words.route.positions_m, by_picture.route.positions_m)
    assert in_words.goal.picture is None
    assert by_picture.goal.picture.startswith(b"\x89PNG")
    assert decode_image(by_picture.goal.picture, "goal").shape == (640, 640, 3)
    assert "crate" not in by_picture.instruction


def test_an_object_is_pictured_from_any_side_but_the_one_that_a_fence_hides(scene):
    crate = viewpoints.SearchTarget.of(scene.objects[0], scene, scene.mesh)
    for side_deg in (70, 135, 180, 270):
        camera = viewpoints.camera(scene.mesh, crate, np.radians(side_deg))
        axis = camera.rotation_scene_camera[:, 2]
        sight_m = camera.position_m + np.arange(0, 20, 0.05)[:, None] * axis
        first_hit_m = sight_m[box_distances_m(sight_m) == 0][:1]
        assert box_distances_m(first_hit_m, {"crate": BOXES["crate"]}) == 0
    for side_deg in (-15, 0, 15):
        with pytest.raises(UnfitError, match="hidden"):
            viewpoints.camera(scene.mesh, crate, np.radians(side_deg))


def test_a_landmark_picked_inside_its_building_is_found_on_the_roof(scene):
    inside = replace(scene, objects=(), landmarks=(Landmark("hall", (-90, 70, 0)),))
    task = generate_task("semantic-goal", inside)
    assert task.goal.position_m[2] == pytest.approx(13, abs=0.06)
    assert task.instruction == "The hall."
    assert box_distances_m(densely(task.route.positions_m)).min() >= 1.5


def test_a_scene_too_small_for_the_length_says_so(tmp_path):
    yard = village(tmp_path, boxes={"ground": [(40, -80, -1), (80, -40, 0)]})
    with pytest.raises(SkyTwinError, match="no open air 60 to 100 m from the goal"):
        generate_task("semantic-goal", yard, length="long")


def test_in_open_air_the_planner_turns_and_flies_straight(scene):
    route = hybrid_astar.plan(scene.mesh, np.array([0, -150, 9.0]), 0, np.array([0, -109.5, 9.0]))
    actions = actions_of(route)
    assert actions.count("turn left") == 6
    assert route.length_m <= 40
    assert actions.count("forward") >= 38


def test_the_planner_climbs_a_fence_that_is_far_longer_than_high(scene):
    route = hybrid_astar.plan(scene.mesh, np.array([76, -60, 3.0]), 0, np.array([56, -60, 3.0]))
    assert box_distances_m(densely(route.positions_m)).min() >= 1.5
    assert route.positions_m[:, 2].max() == 9
    assert route.length_m <= 20 + 2 * 6


def test_the_planner_gives_up_on_a_goal_that_is_walled_in(scene):
    with pytest.raises(NoWayError):
        hybrid_astar.plan(scene.mesh, np.array([20, 0, 9.0]), 0, np.array([0, 0, 9.0]))
