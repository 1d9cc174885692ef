"""Generated tasks in a village of boxes, where every distance has a formula."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.tasks import generate_task
from skytwin_replay.episode.task_kinds import BUILT_IN_TASKS
from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.scene import Scene
from tests.hil.tasks.village import (
    BOXES,
    FIELD,
    HALL,
    ROAD,
    assert_follows_the_benchmarks_rules,
    box_distances_m,
    densely,
    laps_around,
    line_distances_m,
    main_stage,
    nose_errors_deg,
    stated,
    stated_height_m,
    village,
)

KINDS = tuple(BUILT_IN_TASKS)
ROUTE_KINDS, SEARCHES = KINDS[:8], KINDS[8:]
SEEDS = range(5)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return village(tmp_path_factory.mktemp("village"))


@pytest.mark.parametrize("kind", ROUTE_KINDS)
def test_routes_follow_the_sampling_rules_and_keep_three_metres_clear(scene, kind):
    for seed in SEEDS:
        task = generate_task(kind, scene, seed)
        assert_follows_the_benchmarks_rules(task)
        assert box_distances_m(densely(task.route.positions_m)).min() >= 2.99


@pytest.mark.parametrize("seed", SEEDS)
def test_a_landing_ends_over_the_landmark_at_the_stated_height(scene, seed):
    task = generate_task("landing", scene, seed, target="tower")
    start_m, end_m = task.route.positions_m[[0, -1]]
    assert stated_height_m(task) in (40, 50, 60)
    assert end_m == pytest.approx((0, 0, stated_height_m(task)), abs=1e-4)
    assert np.hypot(*start_m[:2]) <= 60
    assert 80 <= start_m[2] <= 100
    assert np.ptp(main_stage(task.route)[0][:, 2]) == 0


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["orbit-h", "orbit-r"])
def test_an_orbit_is_one_clockwise_lap_as_stated_and_a_return(scene, kind, seed):
    task = generate_task(kind, scene, seed, target="tower")
    radius_m = 20 if kind == "orbit-h" else stated(r"radius of (\d+) m", task)
    lap_m, yaws_rad = main_stage(task.route)
    assert np.hypot(lap_m[:, 0], lap_m[:, 1]) == pytest.approx(radius_m)
    assert lap_m[:, 2] == pytest.approx(stated_height_m(task), abs=1e-4)
    assert laps_around(lap_m, (0, 0)) == pytest.approx(-1)
    assert len(lap_m) - 1 == np.ceil(2 * np.pi * radius_m)
    assert nose_errors_deg(lap_m, yaws_rad).max() < 3
    assert task.route.positions_m[-1] == pytest.approx(task.route.positions_m[0])


def test_a_spiral_sinks_twenty_metres_and_tightens_over_three_laps(scene):
    laps_m, _ = main_stage(generate_task("spiral-down", scene, target="tower").route)
    assert laps_around(laps_m, (0, 0)) == pytest.approx(-3)
    assert np.hypot(laps_m[:, 0], laps_m[:, 1]) == pytest.approx(np.linspace(30, 10, 380))
    assert laps_m[:, 2] == pytest.approx(np.linspace(60, 40, 380), abs=1e-4)


def test_the_levels_rise_above_a_thin_mast_that_no_annotation_names(scene):
    beside = replace(scene, landmarks=(Landmark("lawn", (100, 120, 0)),))
    assert stated_height_m(generate_task("orbit-r", beside)) == 110


def test_heights_are_measured_from_the_sloping_ground_under_the_landmark(tmp_path):
    task = generate_task("landing", village(tmp_path, slope=0.1), target="mast")
    assert task.route.positions_m[-1, 2] == pytest.approx(12 + stated_height_m(task), abs=1e-3)


def test_without_a_mesh_the_annotations_give_the_ground(tmp_path):
    scene = replace(village(tmp_path, (0, 0, -80)), mesh_path=None)
    task = generate_task("landing", scene, target="tower")
    assert task.route.positions_m[-1, 2] == pytest.approx(stated_height_m(task) - 80)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_building_is_lapped_clockwise_eight_metres_out(scene, seed):
    route = generate_task("inspection-b", scene, seed).route
    lap_m, yaws_rad = main_stage(route)
    outside_m = line_distances_m(lap_m, np.vstack([HALL, HALL[0]]))
    assert outside_m.max() == pytest.approx(8, abs=0.01)
    # Smoothing pulls the corners in.
    assert outside_m.min() > 5.5
    assert laps_around(lap_m, (-90, 70)) == pytest.approx(-1)
    assert nose_errors_deg(lap_m, yaws_rad).max() < 8
    assert route.positions_m[-1] == pytest.approx(route.positions_m[0])


@pytest.mark.parametrize("kind", ["inspection-b", "inspection-r", "mapping"])
def test_the_instruction_points_the_way_in_the_first_picture(scene, kind):
    for seed in range(20):
        task = generate_task(kind, scene, seed)
        start_m, yaw_rad = task.route.positions_m[0], task.route.yaw_rad[0]
        path_m = main_stage(task.route)[0]
        x_m, y_m, _ = {
            "inspection-b": HALL.mean(axis=0) - start_m,
            "inspection-r": path_m[10] - path_m[0],
            "mapping": FIELD.mean(axis=0) - start_m,
        }[kind]
        words = re.search(r"(?:at|towards) the (.*) of the picture", task.instruction)[1]
        up, left = ("top" in words) - ("bottom" in words), ("left" in words) - ("right" in words)
        if words == "centre":
            assert np.hypot(x_m, y_m) < 0.33 * (start_m[2] - 12)
        else:
            assert abs(wrap(np.arctan2(y_m, x_m) - yaw_rad - np.arctan2(left, up))) < np.pi / 3


def test_a_road_is_followed_from_either_end_to_the_other(scene):
    first_ends = set()
    for seed in range(8):
        route = generate_task("inspection-r", scene, seed).route
        path_m, yaws_rad = main_stage(route)
        first_ends.add(round(path_m[0, 0]))
        assert sorted(path_m[[0, -1], 0]) == pytest.approx([-150, -40])
        assert line_distances_m(path_m, ROAD).max() < 1
        assert nose_errors_deg(path_m, yaws_rad).max() < 8
        assert np.hypot(*(route.positions_m[0] - path_m[0])[:2]) <= 5
        assert route.positions_m[-1, 2] == route.positions_m[0, 2]
    assert first_ends == {-150, -40}


@pytest.mark.parametrize("seed", range(8))
def test_a_sweep_stays_over_its_region_and_its_swath_covers_all_of_it(scene, seed):
    sweep_m, yaws_rad = main_stage(generate_task("mapping", scene, seed).route)
    assert sweep_m[:, :2] == pytest.approx(np.clip(sweep_m[:, :2], FIELD[0, :2], FIELD[2, :2]))
    field_m = np.mgrid[20:151:5, -180:-89:5].reshape(2, -1).T
    assert np.linalg.norm(field_m[:, None] - sweep_m[:, :2], axis=2).min(axis=1).max() < 20
    assert nose_errors_deg(sweep_m, yaws_rad).max() < 1e-3


@pytest.mark.parametrize("kind", ["inspection-b", "mapping"])
def test_an_outline_that_crosses_itself_or_repeats_points_still_gives_a_task(scene, kind):
    bow_tie = FIELD[[0, 2, 2, 1, 3, 0]].tolist()
    outlines = Outline("shed", "building", bow_tie), Outline("plot", "region", bow_tie)
    task = generate_task(kind, replace(scene, outlines=outlines))
    assert_follows_the_benchmarks_rules(task)
    assert np.ptp(main_stage(task.route)[0][:, 0]) > 90


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", ["tower", "hall"])
def test_a_traversal_has_its_target_squarely_in_the_way(scene, target, seed):
    task = generate_task("traversal", scene, seed, target=target)
    straight_m = np.linspace(*task.route.positions_m[[0, -1]], 500)
    assert box_distances_m(straight_m, {target: BOXES[target]}).min() < 0.5
    assert task.route.length_m < 1.6 * np.linalg.norm(straight_m[-1] - straight_m[0])
    assert target in task.instruction


def test_a_mesh_alone_gives_a_traversal(scene):
    bare = Scene("bare", scene.source, mesh_path=scene.mesh_path)
    for seed in SEEDS:
        path_m = generate_task("traversal", bare, seed).route.positions_m
        assert box_distances_m(densely(path_m)).min() >= 2.99
        assert box_distances_m(np.linspace(path_m[0], path_m[-1], 500)).min() < 0.5


def test_a_traversal_never_starts_or_ends_indoors(tmp_path):
    # Most lines through the tower begin or end inside one of these, well clear of its walls.
    sheds = {"east": [(15, -25, 0), (70, 25, 40)], "west": [(-70, -25, 0), (-15, 25, 40)]}
    scene = village(tmp_path, boxes=BOXES | sheds)
    for seed in SEEDS:
        path_m = generate_task("traversal", scene, seed, target="tower").route.positions_m
        assert box_distances_m(path_m, BOXES | sheds).min() >= 2.99


@pytest.mark.parametrize("kind", KINDS)
def test_shifting_the_scene_shifts_the_task_and_changes_nothing_else(scene, tmp_path, kind):
    shift_m = np.array([100.3, -1234.56, -81.7])
    shifted = village(tmp_path, shift_m)
    for seed in range(4):
        here, there = generate_task(kind, scene, seed), generate_task(kind, shifted, seed)
        assert (there.instruction, there.step_budget) == (here.instruction, here.step_budget)
        assert there.route.stages == here.route.stages
        assert there.route.positions_m - shift_m == pytest.approx(here.route.positions_m, abs=1e-3)
        assert wrap(there.route.yaw_rad - here.route.yaw_rad) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_seed_alone_decides_the_task(scene, kind):
    first, again, *others = (generate_task(kind, scene, seed) for seed in (1, 1, 2, -1))
    assert np.array_equal(first.route.positions_m, again.route.positions_m)
    assert first.goal == again.goal
    for one, other in pairwise([first, *others]):
        assert not np.allclose(one.route.positions_m[0], other.route.positions_m[0])


def test_another_process_with_another_hash_seed_draws_the_same_task(scene):
    program = (
        "import sys; from skytwin_hil.tasks import generate_task; "
        "from skytwin_scene.load import open_scene; "
        "print(generate_task('traversal', open_scene(sys.argv[1]), 3).route.length_m)"
    )
    command = [sys.executable, "-c", program, scene.mesh_path]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "7"})
    bare = Scene("bare", scene.source, mesh_path=scene.mesh_path)
    assert float(printed) == generate_task("traversal", bare, 3).route.length_m


def test_a_target_may_be_written_loosely(scene):
    assert "mill lane" in generate_task("inspection-r", scene, target="The Mill_Lane").instruction


@pytest.mark.parametrize(
    ("kind", "changes", "options", "message"),
    [
        ("orbit", {}, {}, "no task `orbit`. Choose from: landing, orbit-h"),
        ("landing", {}, {"target": "moon"}, "called `moon`. Choose from: tower, mast, crate"),
        ("mapping", {}, {"target": "hall"}, "called `hall`. Choose from: barley field"),
        ("landing", {}, {"length": "long"}, "takes no length"),
        ("image-goal", {}, {"length": "huge"}, "Choose from: base, standard, long"),
        ("landing", {"landmarks": (), "objects": ()}, {}, "names no landmark"),
        ("inspection-r", {"outlines": ()}, {}, "names no road outline"),
        ("traversal", {"mesh_path": None}, {}, "has no mesh"),
        ("semantic-goal", {"mesh_path": None}, {}, "has no mesh"),
        ("traversal", {"landmarks": (Landmark("lawn", (-99, -99, 0)),), "outlines": ()}, {}, "low"),
        ("traversal", {"landmarks": (Landmark("isle", (900, 0, 9)),), "outlines": ()}, {}, "open"),
        ("mapping", {"outlines": (Outline("x", "region", FIELD[:2].tolist()),)}, {}, "no area"),
        ("inspection-r", {"outlines": (Outline("x", "road", ()),)}, {}, "between 2 m and 20 km"),
    ],
)
def test_a_task_that_cannot_be_made_is_refused_with_the_cause(
    scene, kind, changes, options, message
):
    with pytest.raises(SkyTwinError, match=message):
        generate_task(kind, replace(scene, **changes), **options)


def test_bare_ground_has_nothing_to_fly_around(tmp_path):
    flat = village(tmp_path, boxes={"ground": BOXES["ground"]})
    with pytest.raises(SkyTwinError, match="nothing to fly around"):
        generate_task("traversal", Scene("flat", flat.source, mesh_path=flat.mesh_path))


def test_a_task_keeps_out_of_a_surveys_holes_if_it_can(tmp_path):
    """The survey has no ground between y = 7 and y = 12, just north of the tower."""
    boxes = BOXES | {"ground": [(-200, -200, -1), (200, 7, 0)]}
    boxes["north"] = [(-200, 12, -1), (200, 200, 0)]
    plain = village(tmp_path, boxes=boxes)

    def crossings(scene):
        tasks = [generate_task("traversal", scene, seed, target="tower") for seed in range(3)]
        return sum(any(abs(densely(t.route.positions_m)[:, 1] - 9.5) < 2) for t in tasks)

    assert crossings(plain) > 0
    assert crossings(replace(plain, holes_unknown=True)) == 0
