import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.policies.expert import Expert
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.readers.huge_bench.rollouts import read_rollout
from skytwin_scene.load import open_scene
from skytwin_scene.scene import Scene
from skytwin_scene.splats.data import Splats, sh_from_rgb
from skytwin_scene.splats.formats.ply import write_ply
from tests.support.scenes.yard import (
    Scripted,
    arc_task,
    flight_of,
    flown,
    playing,
    route_task,
    search_task,
    wall_task,
    write_yard,
)

AS_GIVEN = {"state_offset_m": [0, 0, 0]}


def huge(**settings):
    return ComponentConfig("huge-bench", settings)


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def states_after(interface, chunks, start):
    """Every state that the interface's moves lead to, as the dataset would write it."""
    pose, states = start, []
    for chunk in chunks:
        for move in interface.interpret({"actions": chunk}, len(states)).moves:
            pose = move.target(pose)
            states.append([*pose.position_m, np.pi / 2 - pose.yaw_rad])
    return np.array(states)


def deltas_policy(gt_xyzk):
    deltas = np.diff(gt_xyzk, axis=0)
    deltas[:, 3] = wrapped(deltas[:, 3])
    padded = np.vstack([deltas, np.zeros((20, 4), np.float32)])
    return playing({"actions": padded[t : t + 20]} for t in range(0, len(deltas), 10))


def check_reproduced(folder, scene, path, **settings):
    original = read_rollout(folder, None)
    gt_xyzk = original.reported.reference
    policy = deltas_policy(gt_xyzk)
    episode = flown(path, scene, original.task, policy, huge(**AS_GIVEN, **settings), frames="none")
    assert np.abs(episode.true.positions_m - gt_xyzk[:, :3]).max() < 1e-3
    errors = np.array([seen["observation/state"] for seen in policy.seen]) - gt_xyzk[:-1:10]
    assert np.abs(errors[:, :3]).max() < 1e-3
    assert np.abs(wrapped(errors[:, 3])).max() < 1e-4


@pytest.mark.parametrize(
    ("task_id", "mode"), [("hl", "yaw_legacy"), ("obstacle", "yaw_legacy"), ("obstacle", "phi")]
)
def test_the_deltas_of_a_reference_reproduce_it(yard, tmp_path, path, task_id, mode):
    steps = np.random.default_rng(1).uniform(-0.3, 1, (34, 4))
    gt_xyzk = np.cumsum(steps, axis=0) + np.array([300, -200, 30, 0])
    gt_xyzk[:, 3] = wrapped(gt_xyzk[:, 3])
    folder = tmp_path / f"task_{task_id}/test_seen/1_office/episode_0000"
    folder.mkdir(parents=True)
    rows = gt_xyzk.astype(np.float32)
    np.savez(folder / "traj_gt_pred_xyzk.npz", gt_xyzk=rows, pred_xyzk=rows)
    (folder / "instruction.txt").write_text(f"obstacle_angle_mode: {mode}\n")
    check_reproduced(folder, yard, path, obstacle_angle_mode=mode)


def test_the_deltas_of_a_released_orbit_reproduce_it(yard, data, path):
    folder = data / "huge-bench/rollouts/task_hl/test_seen/1_office/episode_0065"
    check_reproduced(folder, yard, path)


@pytest.mark.parametrize(
    ("kind", "mode", "yaw_deg", "centre_m", "point_m", "pixel"),
    [
        ("landing", "yaw_legacy", 60, (10, 20, 30), (20, 40, -70), (171.868, 75.170)),
        ("traversal", "phi", 60, (10, 20, -60), (20, 40, -58), (161.321, 106.441)),
        ("traversal", "yaw_legacy", 30, (10, 20, -60), (30, 30, -58), (188.477, 106.441)),
    ],
)
def test_a_splat_appears_where_the_benchmarks_camera_puts_it(
    tmp_path, kind, mode, yaw_deg, centre_m, point_m, pixel
):
    # It is drawn round only if its two long axes are ignored, as the benchmark ignores them.
    sigma_m = np.linalg.norm(np.subtract(point_m, centre_m)) / 80
    one = np.ones((1, 1), np.float32)
    parts = one * point_m, one * (sigma_m, 9, 9), one * (1, 0, 0, 0), one[0] * 0.9
    white = sh_from_rgb(np.ones((1, 3), np.float32))
    write_ply(tmp_path / "one.ply", Splats(*(part.astype(np.float32) for part in parts), white))
    task = route_task([centre_m] * 2, np.radians(yaw_deg), kind)
    interface = huge(**AS_GIVEN, obstacle_angle_mode=mode)
    seen = flight_of(open_scene(tmp_path / "one.ply"), task, interface).reset()

    assert seen["observation/state"] == pytest.approx([*centre_m, np.radians(30)])
    light = seen["observation/image"][..., 0].astype(float)
    v, u = (np.average(axis + 0.5, weights=light) for axis in np.indices(light.shape))
    assert (u * 343 / 256, v * 257 / 256) == pytest.approx(pixel, abs=0.1)
    assert 20 < np.count_nonzero(light) < 400


def test_only_the_frames_that_the_policy_is_shown_are_rendered(yard, path):
    policy = Scripted(lambda seen: {"actions": np.tile([1, 0, 0, 0.1], (20, 1))})
    episode = flown(path, yard, arc_task(26), policy, huge())

    assert (episode.ending, len(episode.step_t_s)) == ("budget", 26)
    assert [frame.t_s for frame in episode.frames] == [0, 2, 4]
    first, _, last = policy.seen
    assert {key: (np.shape(value), np.asarray(value).dtype.str) for key, value in last.items()} == {
        "observation/state": ((4,), "<f4"),
        "observation/image": ((256, 256, 3), "|u1"),
        "observation/first_image": ((256, 256, 3), "|u1"),
        "prompt": ((), "<U15"),
    }
    assert np.array_equal(last["observation/first_image"], first["observation/image"])
    assert np.array_equal(episode.frames[2].load(), last["observation/image"])
    plan_m = np.array(episode.decisions[1].plan_m)
    assert plan_m[:, 0] == pytest.approx(episode.true.positions_m[10, 0] + np.arange(1, 21))


def test_a_policy_that_scribbles_on_its_images_does_not_spoil_the_first(yard, path):
    def scribble(seen):
        assert seen["observation/first_image"].any()
        seen["observation/image"][:] = seen["observation/first_image"][:] = 0
        return np.zeros((10, 4))

    episode = flown(path, yard, arc_task(12), Scripted(scribble), huge())
    assert episode.ending == "budget"
    assert episode.frames[0].load().any()


@given(
    horizons=st.lists(st.integers(1, 25), min_size=1, max_size=8),
    exec_steps=st.integers(1, 12),
    smooth=st.booleans(),
)
def test_each_step_flies_the_mean_of_the_proposals_for_it(yard, horizons, exec_steps, smooth):
    rng = np.random.default_rng(len(horizons))
    chunks = [rng.uniform(-4, 4, (horizon, 4)) for horizon in horizons]
    proposals, state, expected = {}, np.array([0, 0, 20, np.pi / 2]), []
    for chunk in chunks:
        t = len(expected)
        for i, row in enumerate(chunk):
            proposals.setdefault(t + i, []).append(row)
        for step in range(t, min(t + exec_steps, t + len(chunk), 40)):
            state = state + (np.mean(proposals[step], axis=0) if smooth else proposals[step][-1])
            expected.append(state)

    task = route_task([(0, 0, 20)] * 41)
    flight = flight_of(yard, task, huge(exec_steps=exec_steps, smooth_overlap=smooth))
    errors = states_after(flight.interface, chunks, flight.target) - expected
    assert np.abs(errors[:, :3]).max() < 1e-9
    assert np.abs(wrapped(errors[:, 3])).max() < 1e-9


def test_one_bare_row_is_a_chunk_of_one_step(yard):
    flight = flight_of(yard, arc_task(), huge())
    before = flight.reset()["observation/state"]
    after = flight.step([1, 2, 3, 0.5])["observation/state"]
    assert flight.step_count == 1
    assert after - before == pytest.approx([1, 2, 3, 0.5], abs=1e-5)


def test_the_experts_chunk_cancels_what_an_earlier_one_proposed(yard):
    task = arc_task(26)
    flight = flight_of(yard, task, huge())
    flight.interface.interpret(np.vstack([np.zeros((10, 4)), np.full((10, 4), 3.0)]), 0)
    ahead = [task.route.pose(row) for row in range(1, 26)]
    chunk = flight.interface.action_along(flight.target, ahead)["actions"]
    states = states_after(flight.interface, [chunk], flight.target)
    assert states[:, :3] == pytest.approx(task.route.positions_m[1:11])
    assert np.sin(np.pi / 2 - states[:, 3] - task.route.yaw_rad[1:11]) == pytest.approx(0, abs=1e-9)


def test_the_expert_holds_at_the_end_of_a_shorter_route(yard, path):
    short = arc_task(14).route
    episode = flown(path, yard, arc_task(26), Expert(short), huge())
    assert episode.true.positions_m[:14] == pytest.approx(short.positions_m)
    assert episode.true.positions_m[14:] == pytest.approx(np.tile(short.positions_m[-1], (12, 1)))


@pytest.mark.parametrize("shift_m", [(100, 0, 0), (0, -100, 0), (0, 0, 100)])
def test_shifting_the_scene_leaves_the_observations_unchanged(yard, tmp_path, shift_m):
    moved = write_yard(tmp_path, shift_m)
    here, there = (
        flight_of(scene, arc_task(shift_m=shift), huge()).reset()
        for scene, shift in [(yard, (0, 0, 0)), (moved, shift_m)]
    )
    assert np.array_equal(here["observation/state"], there["observation/state"])
    # Rays are cast in float32, so a pixel on an edge may fall to its other side.
    assert np.mean(here["observation/image"] != there["observation/image"]) < 1e-3
    assert here["observation/state"][2] == pytest.approx(20.8 - 80)


def test_the_offset_is_recorded_and_a_benchmark_scene_has_none(yard, tmp_path, path):
    office = write_yard(tmp_path, name="1_office")
    for scene, expected_m in [(yard, [0, 0, -80]), (office, [0, 0, 0])]:
        episode = flown(path.with_stem(scene.name), scene, arc_task(3), Expert(), huge())
        assert episode.settings["spec"]["interface"]["settings"]["state_offset_m"] == expected_m
        assert episode.notes == ()


def test_a_start_outside_the_training_range_is_warned_of(yard, path):
    episode = flown(path, yard, arc_task(3, shift_m=(0, 0, 200)), Expert(), huge())
    assert "z = 141 m" in episode.notes[0]


def test_the_released_camera_looks_down_even_in_a_traversal(yard):
    per_task, released = (
        flight_of(yard, wall_task(), huge(camera=camera, depth=True)).reset()["observation/depth"]
        for camera in ("per-task", "released")
    )
    assert (per_task.shape, per_task.dtype) == ((256, 256), np.uint16)
    assert per_task[128, 128] == 1000
    assert per_task[0, 0] == pytest.approx(1000, abs=1)
    assert (released == 500).all()


def test_depth_is_zero_where_nothing_is_hit(yard):
    task = route_task([(0, 0, 50)] * 2, kind="traversal")
    assert not flight_of(yard, task, huge(depth=True)).reset()["observation/depth"][:128].any()


def test_the_kinematic_vehicle_flies_on_through_a_wall(yard, path):
    episode = flown(path, yard, wall_task(), Expert(), huge())
    assert (episode.ending, episode.true.positions_m[-1, 0]) == ("budget", pytest.approx(30))


def test_a_search_and_depth_with_no_mesh_are_refused(yard):
    with pytest.raises(SkyTwinError, match="no stop action"):
        flight_of(yard, search_task(), huge())
    with pytest.raises(SkyTwinError, match="needs a mesh"):
        flight_of(Scene("bare", "bare"), arc_task(), huge(depth=True))
