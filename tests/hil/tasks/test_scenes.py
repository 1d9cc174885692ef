"""Generated tasks in the demo town and in HUGE-Bench's scenes, and against its own flights."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from scipy.spatial import KDTree

from skytwin_core.files.images import decode_image
from skytwin_core.geometry.transforms import wrap, yaw_from_bearing
from skytwin_hil.tasks import generate_task, shapes
from skytwin_hil.tasks.landmarks import LandmarkSite, Laps, landing_route, orbit_route
from skytwin_hil.tasks.terrain import Levels
from skytwin_scene.load import open_scene
from tests.hil.tasks.test_search import assert_follows_aerialdojos_rules
from tests.hil.tasks.test_tasks import KINDS, SEARCHES
from tests.hil.tasks.village import assert_follows_the_benchmarks_rules, densely, stated_height_m

LANDMARK_KINDS = KINDS[:4]
OFFICE_LEVELS = Levels(-80, (60, 70, 80))


@pytest.fixture(scope="module")
def town():
    return open_scene("demo")


@pytest.fixture(scope="module")
def bench(data):
    return data / "huge-bench"


def benchmark_scene(bench, name):
    scene = open_scene(bench / "scene_annotations" / "data_3d" / name)
    mesh_path = bench / "data_3d" / name / "terra_ply" / "simplified_mesh.obj"
    return replace(scene, mesh_path=mesh_path if mesh_path.exists() else None)


def benchmark_flights(bench, task_id):
    """Each scene, with the (n, 4) states that the benchmark's own generator made in it."""
    paths = sorted((bench / "rollouts" / f"task_{task_id}").rglob("*.npz"))
    assert paths
    return [
        (benchmark_scene(bench, path.parts[-3]), np.load(path)["gt_xyzk"].astype(float))
        for path in paths
    ]


def assert_sound(task, scene):
    search = task.kind in SEARCHES
    (assert_follows_aerialdojos_rules if search else assert_follows_the_benchmarks_rules)(task)
    if scene.mesh is not None:
        points_m = densely(task.route.positions_m)
        assert scene.mesh.clearance_m(points_m).min() >= (1.5 if search else 2.99)
        assert points_m[0, 2] > scene.mesh.top_z_m(points_m[:1, :2])[0]


def assert_same_poses(route, positions_m, bearings_rad):
    assert route.positions_m == pytest.approx(positions_m, abs=2e-3)
    assert wrap(route.yaw_rad - yaw_from_bearing(bearings_rad)) == pytest.approx(0, abs=2e-3)


def yaw_before(bearings_rad):
    """The first heading has no pose of its own, but the turn from it is in equal steps."""
    return yaw_from_bearing(bearings_rad[0] - wrap(bearings_rad[1] - bearings_rad[0]))


def apart_m(one_m, other_m):
    """The Hausdorff distance between two flat paths."""
    one_m, other_m = (
        np.vstack([np.linspace(a, b, int(np.hypot(*(b - a)) * 2) + 2) for a, b in pairs])
        for pairs in (pairwise(one_m), pairwise(other_m))
    )
    return max(KDTree(one_m).query(other_m)[0].max(), KDTree(other_m).query(one_m)[0].max())


def at_cruise(states):
    return states[states[:, 2] < states[:, 2].min() + 1e-3, :2]


def starts_at_an_end(states, path_m):
    return np.linalg.norm(path_m[[0, -1]] - at_cruise(states)[0], axis=1).min() < 2


def flat_outlines(scene, kind):
    return [np.array(each.points_m)[:, :2] for each in scene.outlines if each.kind == kind]


@pytest.mark.parametrize("kind", KINDS)
def test_the_demo_town_gives_every_task(town, kind):
    for seed in range(4):
        assert_sound(generate_task(kind, town, seed), town)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_demo_town_gives_every_task_for_many_seeds(town, kind):
    for seed in range(4, 60):
        assert_sound(generate_task(kind, town, seed), town)


def test_every_object_in_the_demo_town_can_be_searched_for(town):
    for each in town.objects:
        assert_sound(generate_task("semantic-goal", town, target=each.name), town)


def test_the_footbridge_can_be_traversed(town):
    for seed in range(4):
        assert_sound(generate_task("traversal", town, seed, target="footbridge"), town)


def test_the_picture_of_a_yellow_thing_has_yellow_in_its_middle(town):
    yellow = [each.name for each in town.objects if each.name.startswith("yellow")]
    assert yellow
    for name in yellow:
        picture = decode_image(generate_task("image-goal", town, target=name).goal.picture, name)
        red, green, blue = picture[270:370, 270:370].astype(int).T
        assert ((red > green) & (green > 2 * blue)).mean() > 0.2


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("1_office", (*LANDMARK_KINDS, "inspection-b", "traversal", *SEARCHES)),
        ("2_city", (*LANDMARK_KINDS, "inspection-b")),
        ("3_road", (*LANDMARK_KINDS, "inspection-r", "mapping")),
        ("4_lake", (*LANDMARK_KINDS, "mapping")),
        ("real_road", ("inspection-r",)),
        ("no1_building", ("traversal",)),
        ("overhead_bridge", ("traversal",)),
    ],
)
def test_the_benchmarks_scenes_give_tasks(bench, name, kinds):
    scene = benchmark_scene(bench, name)
    for kind, seed in product(kinds, range(2)):
        task = generate_task(kind, scene, seed)
        assert_sound(task, scene)
        assert "_" not in task.instruction


@pytest.mark.parametrize("name", ["1_office", "2_city", "3_road", "4_lake", "real_road"])
def test_every_outline_of_the_benchmark_gives_a_task(bench, name):
    scene = benchmark_scene(bench, name)
    kinds = {"building": "inspection-b", "road": "inspection-r", "region": "mapping"}
    assert scene.outlines
    for each in scene.outlines:
        task = generate_task(kinds[each.kind], scene, target=each.name)
        assert_follows_the_benchmarks_rules(task)
        assert not any(letter.isdigit() for letter in task.instruction)


@pytest.mark.parametrize(("name", "ground_z_m"), [("1_office", -82), ("3_road", -110.5)])
def test_stated_heights_are_above_the_benchmark_scenes_own_ground(bench, name, ground_z_m):
    task = generate_task("landing", benchmark_scene(bench, name))
    assert task.route.positions_m[-1, 2] - stated_height_m(task) == pytest.approx(ground_z_m)


@pytest.mark.parametrize(("flight", "height_m"), [(0, 80), (1, 70)])
def test_an_orbit_repeats_the_benchmarks_generator_pose_for_pose(bench, flight, height_m):
    folder = bench / "generator_sample" / "task_hl" / "1_office"
    stages = np.loadtxt(folder / "subtask.txt", int, usecols=range(4))
    stages = stages[stages[:, 0] == flight, 1:]
    first, last = stages[0, 1], stages[-1, 2]
    poses = np.loadtxt(folder / "traj_random.txt", encoding="utf-8")[first : last + 1]
    bearings_rad = np.radians(poses[:, 6])
    landmark = benchmark_scene(bench, "1_office").landmarks[0]
    site = LandmarkSite(landmark.name, np.array(landmark.position_m), OFFICE_LEVELS)
    laps = Laps((20, 20), (height_m, height_m))

    route = orbit_route("orbit-h", site, poses[0, 1:4], yaw_before(bearings_rad), laps)

    bounds = [[stage.id, stage.first + first, stage.last + first] for stage in route.stages]
    assert bounds == stages.tolist()
    assert_same_poses(route, poses[:, 1:4], bearings_rad)


def test_a_landing_repeats_the_benchmarks_flights_pose_for_pose(bench):
    for _, states in benchmark_flights(bench, "0"):
        site = LandmarkSite("landmark", states[-1, :3], OFFICE_LEVELS)
        turns = np.array_equal(states[0, :3], states[1, :3])
        yaw_rad = yaw_before(states[:, 3]) if turns else yaw_from_bearing(states[0, 3])
        route = landing_route(site, states[0, :3], yaw_rad, round(states[-1, 2]) + 80)
        assert_same_poses(route, states[:, :3], states[:, 3])


def test_rings_lie_on_the_benchmarks_laps(bench):
    for scene, states in benchmark_flights(bench, "building"):
        rings_m = [shapes.ring_m(each, states[0, :2]) for each in flat_outlines(scene, "building")]
        ring_m = min(rings_m, key=lambda each: np.hypot(*(each[0] - at_cruise(states)[0])))
        assert apart_m(ring_m, at_cruise(states)) < 0.6


def test_road_lines_lie_on_the_benchmarks_flights(bench):
    for scene, states in benchmark_flights(bench, "road"):
        lines_m = map(shapes.road_m, flat_outlines(scene, "road"))
        lines_m = [each for each in lines_m if starts_at_an_end(states, each)]
        # The benchmark's smoothing shortens each end by 1.1 m.
        assert min(apart_m(line_m, at_cruise(states)) for line_m in lines_m) < 1.2


def test_one_of_a_regions_eight_sweeps_is_the_benchmarks(bench):
    for scene, states in benchmark_flights(bench, "farm"):
        sweeps_m = [
            shapes.sweep_corners_m(area, shapes.sweep_axes(area)[::order] * [[along], [across]])
            for area in map(shapes.region, flat_outlines(scene, "region"))
            for order, along, across in product((1, -1), repeat=3)
        ]
        # The benchmark also flies these sweeps backwards.
        sweeps_m = [each for each in sweeps_m if starts_at_an_end(states, each)]
        assert min(apart_m(each, at_cruise(states)) for each in sweeps_m) < 1
