import io
import zipfile

import av
import numpy as np
import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.readers.base import LoadOptions, Skipped
from skytwin_replay.runs.discover import find_episodes
from tests.support.samples import landing_rows, write_rollout, write_sidecar

ARRAYS = "traj_gt_pred_xyzk.npz"
TRAVERSAL = ((0, 0, 4), (1, 5, 44))


def read(folder, stages=None):
    (source,) = find_episodes(folder, LoadOptions(stages=stages))
    return source.read()


def saved(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def project(episode, point_m):
    """The pixel at which the episode's camera sees a point from its first pose."""
    (mount,) = episode.mounts
    camera, lens = mount.camera_at(episode.flown.pose_at(0)), mount.intrinsics
    x, y, z = (np.array(point_m) - camera.position_m) @ camera.rotation_scene_camera
    return lens.fx * x / z + lens.cx, lens.fy * y / z + lens.cy


def test_a_rollout_joins_its_stages_and_turns_bearings_into_yaw(tmp_path):
    episode = read(write_rollout(tmp_path, 1, landing_rows()), write_sidecar(tmp_path / "s", 2))
    task = episode.task
    assert (task.kind, task.split, task.instruction) == ("landing", "seen", "Land: on the pad.")
    assert [(s.name, s.first, s.last, s.main) for s in task.route.stages] == [
        ("turn", 0, 4, False),
        ("approach", 5, 34, True),
        ("descend", 35, 44, False),
    ]
    assert np.degrees(episode.flown.yaw_rad[[0, 4]]) == pytest.approx([90, 0], abs=1e-4)
    assert (episode.step_t_s[10], episode.nominal_clock, episode.notes) == (2, True, ())


def test_an_overall_run_takes_its_real_task_from_the_sidecar(tmp_path):
    folder = write_rollout(tmp_path, 101, landing_rows(), task="overall")
    assert read(folder, write_sidecar(tmp_path / "s", 2)).task.kind == "landing"
    assert read(folder).task.kind is None


def test_without_the_sidecar_a_note_says_where_it_is(tmp_path):
    episode = read(write_rollout(tmp_path, 0, landing_rows()))
    assert episode.task.route.stages == ()
    assert "trajectory_generation/stage_annotations" in episode.notes[0]


@pytest.mark.parametrize(
    ("task", "mode", "position_m", "point_m", "pixel"),
    [
        ("0", "yaw_legacy", (10, 20, 30), (20, 40, -70), (171.868, 75.170)),
        ("obstacle", "phi", (10, 20, -60), (20, 40, -58), (161.321, 106.441)),
        ("obstacle", "yaw_legacy", (10, 20, -60), (30, 30, -58), (188.477, 106.441)),
    ],
)
def test_the_camera_is_the_benchmarks(tmp_path, task, mode, position_m, point_m, pixel):
    rows = np.array([[*position_m, np.radians(30)]])
    folder = write_rollout(tmp_path, 0, rows, rows, task=task, obstacle_angle_mode=mode)
    assert project(read(folder), point_m) == pytest.approx(pixel, abs=1e-3)


def test_an_obstacle_episode_of_an_overall_run_looked_down_and_says_so(tmp_path):
    rows = np.tile([10, 20, 30, np.radians(30)], (45, 1))
    folder = write_rollout(tmp_path, 100, rows, rows, "overall", obstacle_angle_mode="yaw_legacy")
    episode = read(folder, write_sidecar(tmp_path / "s", 1, "obstacle", TRAVERSAL))
    assert np.degrees(episode.flown.yaw_rad[0]) == pytest.approx(30)
    assert project(episode, (20, 40, -70)) == pytest.approx((171.868, 75.170), abs=1e-3)
    assert "downward camera" in episode.notes[0]


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"index": 7}, "no such episode"),
        ({"scene": "lake"}, "in yard, not in lake"),
        ({"reference": np.vstack([landing_rows()] * 2)}, "45 rows, not 90"),
        ({"reference": landing_rows()[:20], "prompt": "Another"}, "45 rows, not 20"),
    ],
)
def test_a_sidecar_that_does_not_match_gives_no_stages(tmp_path, change, note):
    folder = write_rollout(tmp_path, **{"index": 0, "predicted": landing_rows()} | change)
    episode = read(folder, write_sidecar(tmp_path / "s", 1))
    assert episode.task.route.stages == ()
    assert note in episode.notes[0]


def test_a_capped_run_keeps_the_stages_that_it_reaches(tmp_path):
    rows = landing_rows()[:20]
    episode = read(write_rollout(tmp_path, 0, rows, rows), write_sidecar(tmp_path / "s", 1))
    assert [stage.last for stage in episode.task.route.stages] == [4, 19]
    assert "capped" in episode.notes[0]


def test_the_path_stands_in_for_missing_settings(tmp_path):
    folder = write_rollout(tmp_path, 1, landing_rows())
    (folder / "instruction.txt").unlink()
    episode = read(folder / ARRAYS, write_sidecar(tmp_path / "s", 2))
    assert (episode.scene, len(episode.task.route.stages)) == ("yard", 3)


def test_a_file_in_degrees_reads_like_one_in_radians(tmp_path):
    rows = landing_rows() * [1, 1, 1, 180 / np.pi]
    yaw_rad = read(write_rollout(tmp_path, 0, rows, rows)).flown.yaw_rad
    assert yaw_rad == pytest.approx(np.pi / 2 - landing_rows()[:, 3], abs=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"hello", "not an .npz"),
        (saved(gt_xyzk=landing_rows(), pred_xyzk=landing_rows())[:700], "cut off"),
        (saved(gt_xyzk=landing_rows()), "no `pred_xyzk`"),
        (saved(gt_xyzk=landing_rows(), pred_xyzk=np.zeros((9, 3))), r"not \(9, 3\)"),
        (saved(gt_xyzk=landing_rows(), pred_xyzk=np.zeros((0, 4))), "0 rows"),
        (saved(gt_xyzk=landing_rows(), pred_xyzk=np.array([{}])), "not a HUGE-Bench rollout"),
        (saved(gt_xyzk=np.full((2, 4), np.inf, "f2"), pred_xyzk=landing_rows()), "absurd"),
        (saved(gt_xyzk=landing_rows() * np.nan, pred_xyzk=landing_rows()), "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arrays_are_named_with_their_cause(tmp_path, content, message):
    folder = write_rollout(tmp_path, 0, landing_rows())
    (folder / ARRAYS).write_bytes(content)
    with pytest.raises(SkyTwinError, match=message):
        read(folder)


def test_an_array_past_the_limit_is_refused_unread(tmp_path):
    folder = write_rollout(tmp_path, 0, landing_rows())
    with zipfile.ZipFile(folder / ARRAYS, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("gt_xyzk.npy", bytes(8_000_000))
    with pytest.raises(SkyTwinError, match="limit of 50,000 rows"):
        read(folder)


def test_a_crashed_rollout_is_skipped(tmp_path):
    (write_rollout(tmp_path, 0, landing_rows()) / ARRAYS).unlink()
    (found,) = find_episodes(tmp_path, LoadOptions())
    assert isinstance(found, Skipped)
    assert "did not finish" in found.reason


def test_frames_are_the_right_half_of_the_video_in_any_order(tmp_path):
    folder = write_rollout(tmp_path, 0, landing_rows())
    with av.open(folder / "gt_pred_side_by_side.mp4", "w") as container:
        stream = container.add_stream("libx264", 5, {"g": "12"}, width=128, height=64)
        for row in range(45):
            both = np.zeros((64, 128, 3), np.uint8)
            both[:, 64:] = 20 + 5 * row
            container.mux(stream.encode(av.VideoFrame.from_ndarray(both)))
        container.mux(stream.encode())
    frames = read(folder).frames
    for row in (30, 31, 2, 44, 44, 0, 13):
        image = frames[row].load()
        assert image.shape == (64, 64, 3)
        assert np.median(image) == pytest.approx(20 + 5 * row, abs=2)

    (folder / "gt_pred_side_by_side.mp4").write_bytes(b"cut")
    with pytest.raises(SkyTwinError, match="cut off or damaged"):
        read(folder).frames[3].load()
