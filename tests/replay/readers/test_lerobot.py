import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions, Skipped, Source
from skytwin_replay.readers.lerobot import parquet
from skytwin_replay.runs.discover import find_episodes
from tests.support.files.lerobot import (
    FIRST_IMAGE,
    Demonstration,
    embedded,
    line,
    whose,
    write_dataset,
)

VERSIONS = ["v2.0", "v2.1", "v3.0"]
FIRST_FILE = "data/chunk-000/episode_000000.parquet"


def two(lost_frames=0):
    return [
        Demonstration(line(7), "Fly east.", lost_frames=lost_frames),
        Demonstration(line(9, (5, 5, 40), (0, 1, 0), 0.0), " Fly north. ", "2_city"),
    ]


def episodes(path, stages=None):
    return [source.read() for source in find_episodes(path, LoadOptions(stages=stages))]


def shown(episode):
    return [whose(frame.load()) for frame in episode.frames]


def key(episode):
    return Result.of(episode, "", analyse(episode, None, ScoringConfig())).key


def refusal(path):
    (skipped,) = find_episodes(path, LoadOptions())
    return skipped.reason


def edit_info(root, **changes):
    path = root / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("version", VERSIONS)
def test_each_episode_is_a_demonstration_of_its_own_route(tmp_path, version):
    east, north = episodes(write_dataset(tmp_path / "task_0/test_unseen", two(), version))
    task = north.task
    assert (task.kind, task.instruction, task.split) == ("landing", "Fly north.", "unseen")
    assert (north.scene, task.step_budget, north.nominal_clock) == ("2_city", 8, True)
    np.testing.assert_array_equal(task.route.positions_m, [(5, 5 + k, 40) for k in range(9)])
    np.testing.assert_array_equal(north.true.positions_m, task.route.positions_m)
    assert north.step_t_s == pytest.approx(np.arange(9) * 0.2)
    # The dataset's angle is a bearing.
    assert (east.true.yaw_rad[0], north.true.yaw_rad[0]) == pytest.approx((0, np.pi / 2), abs=1e-6)
    assert north.is_reference
    assert "demonstration" in analyse(north, None, ScoringConfig()).notes[0]

    (mount,) = north.mounts
    assert (mount.pitch_deg, mount.look) == (-90, "huge-bench")
    assert {frame.camera for frame in north.frames} == {mount.name}
    assert shown(north) == [(1, FIRST_IMAGE), *((1, step) for step in range(1, 9))]


@pytest.mark.parametrize("codec", ["libsvtav1", "libx264"])
@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_a_short_video_is_noted_and_the_next_episode_starts_on_its_own_frame(
    tmp_path, version, codec
):
    first, second = episodes(write_dataset(tmp_path, two(lost_frames=1), version, codec))
    assert (len(first.true), len(second.true)) == (7, 9)
    assert shown(first) == [(0, step) for step in range(6)]
    assert shown(second) == [(1, step) for step in range(9)]
    assert "6 frames for this episode's 7 steps" in first.notes[-1]
    assert not any("video" in note for note in second.notes)


@pytest.mark.parametrize("codec", [None, "libsvtav1"])
def test_frames_load_in_any_order(tmp_path, codec):
    long = [Demonstration(line(33)), Demonstration(line(70))]
    episode = episodes(write_dataset(tmp_path, long, "v3.0", codec))[1]
    steps = [*np.random.default_rng(0).permutation(range(1, 70)), 5, 5]
    assert [whose(episode.frames[step].load()) for step in steps] == [(1, s % 15) for s in steps]


def test_a_picture_is_read_without_its_column(tmp_path):
    root = write_dataset(tmp_path, [Demonstration(line(400))])
    rng, table = np.random.default_rng(0), pq.read_table(root / FIRST_FILE)
    noise = embedded(rng.integers(0, 256, (128, 128, 3), np.uint8))
    table = table.drop_columns("image").append_column("image", pa.array([noise] * 400))
    options = {"use_dictionary": False, "compression": "none", "write_batch_size": 1}
    pq.write_table(table, root / FIRST_FILE, **options)
    script = f"""
import pathlib, pyarrow
from skytwin_replay.runs.discover import find_episodes
from skytwin_replay.readers.base import LoadOptions
episode = find_episodes(pathlib.Path({str(root)!r}), LoadOptions())[0].read()
assert episode.frames[390].load().shape == (128, 128, 3)
print(pyarrow.default_memory_pool().max_memory())
"""
    peak = int(subprocess.check_output([sys.executable, "-c", script]))
    assert peak < (root / FIRST_FILE).stat().st_size / 3


def test_finding_five_thousand_episodes_opens_no_data_file(tmp_path, monkeypatch):
    root = write_dataset(tmp_path, two())
    rows = [json.dumps({"episode_index": n, "tasks": ["Fly."]}) for n in range(5000)]
    (root / "meta/episodes.jsonl").write_text("\n".join(rows))
    for n in range(5000):
        (root / f"data/chunk-{n // 1000:03d}").mkdir(exist_ok=True)
        (root / f"data/chunk-{n // 1000:03d}/episode_{n:06d}.parquet").touch()
    monkeypatch.setattr(parquet, "_opened", None)
    found = find_episodes(root, LoadOptions())
    assert [source.name for source in found] == [f"episode_{n:06d}" for n in range(5000)]


@pytest.mark.parametrize(("angle", "mode"), [(2.8, "yaw_legacy"), (np.pi / 2 - 2.8, "phi")])
def test_a_traversals_angles_are_told_apart_by_its_path(tmp_path, angle, mode):
    states = line(20, step=(np.cos(2.8), np.sin(2.8), 0), angle=angle)
    merged = [Demonstration(states, listed={"task_id": "obstacle"})]
    (episode,) = episodes(write_dataset(tmp_path / "task_overall/train", merged))
    assert episode.task.kind == "traversal"
    assert episode.settings["obstacle_angle_mode"] == mode
    assert episode.task.route.yaw_rad == pytest.approx(2.8)
    assert episode.mounts[0].pitch_deg == 0
    assert episode.notes[1].startswith("The stages are not known")


@pytest.mark.parametrize(
    ("folder", "index", "found"),
    [
        ("task_overall/test_seen", 12, True),
        ("task_0/test_seen", 3, True),
        ("renamed", 12, True),
        ("task_overall/test_seen", 3, False),
    ],
)
def test_the_sidecar_gives_the_task_and_its_stages(tmp_path, folder, index, found):
    mapping = {"episode_index": 12, "task_id": "0", "task_episode_index": 3, "length": 7}
    segments = [
        {"episode_index": 12, "subtask_id": id, "frame_start": first, "frame_end": last}
        for id, first, last in [(0, 0, 1), (1, 2, 4), (2, 5, 6)]
    ]
    files = {"episode_mapping": [mapping | {"env_id": "1_office"}], "stage_segments": segments}
    for name, rows in files.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "test_seen.jsonl").write_text("\n".join(map(json.dumps, rows)))
    root = write_dataset(tmp_path / folder, [Demonstration(line(7), index=index)])
    (episode,) = episodes(root, tmp_path)
    stages = [(stage.name, stage.last) for stage in episode.task.route.stages]
    assert stages == [("turn", 1), ("approach", 4), ("descend", 6)] * found
    assert (episode.task.kind, episode.task.split) == ("landing" if found else None, "seen")
    assert any("no such episode" in note for note in episode.notes) != found


def test_a_rollout_and_its_dataset_episode_are_the_same_task(tmp_path, data):
    stages = data / "huge-bench/stage_annotations"
    rollouts = episodes(data / "huge-bench/rollouts", stages)
    chosen = {r.task.kind: r for r in rollouts}.values()
    for number, rollout in enumerate(
        {*chosen, *(r for r in rollouts if r.mounts[0].name == "front")}
    ):
        settings, task = rollout.settings, rollout.task
        index = int(settings["episode_index"])
        shown = Demonstration(rollout.reported.reference, task.instruction, rollout.scene, index)
        root = tmp_path / str(number) / f"task_{settings['task_id']}" / settings["split"]
        (episode,) = episodes(write_dataset(root, [shown]), stages)
        assert key(episode) == key(rollout)
        assert (episode.task.kind, episode.task.split) == (task.kind, task.split)
        assert (episode.task.route.stages, episode.mounts) == (task.route.stages, rollout.mounts)
        np.testing.assert_array_equal(episode.task.route.yaw_rad, task.route.yaw_rad)


def test_a_rollout_of_a_dataset_episode_gets_its_key(tmp_path):
    states = line(7, step=(0.1, 0.7, 0))
    folder = tmp_path / "run/task_0/test_seen/1_office/episode_0000"
    folder.mkdir(parents=True)
    np.savez(folder / "traj_gt_pred_xyzk.npz", gt_xyzk=states, pred_xyzk=line(7))
    (folder / "instruction.txt").write_text("prompt: Fly on.\n")
    same, other = episodes(write_dataset(tmp_path / "set", [Demonstration(states), *two()[:1]]))
    assert key(same) == key(episodes(folder)[0]) != key(other)


def test_another_drones_dataset_is_read_by_its_names_with_a_note(tmp_path):
    states = np.array([[0.5, 90, 3, 2, 1], [0.5, 270, 6, 5, 4]])
    names = {"axes": ["battery", "yaw_deg", "pos_z", "pos_y", "pos_x"]}
    (episode,) = episodes(write_dataset(tmp_path, [Demonstration(states)], "v3.0", names=names))
    np.testing.assert_array_equal(episode.true.positions_m, [(1, 2, 3), (4, 5, 6)])
    assert episode.true.yaw_rad == pytest.approx([np.pi / 2, -np.pi / 2])
    assert (episode.mounts, episode.frames[0].camera, episode.scene) == ((), "nose", None)
    assert "no units" in episode.notes[1]


@pytest.mark.parametrize(
    "names", [["shoulder", "elbow", "wrist"], ["x", "y", "z", "yaw", "gripper"], ["state"]]
)
def test_a_dataset_that_is_not_a_drones_is_refused(tmp_path, names):
    reason = refusal(write_dataset(tmp_path, two(), names=names))
    assert "not a drone's dataset" in reason
    assert ", ".join(names) in reason


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"data_path": "../other/{episode_index}.parquet"}, "inside the dataset"),
        ({"data_path": "/{episode_index}.parquet"}, "inside the dataset"),
        ({"data_path": "{episode_index.real}.parquet"}, "inside the dataset"),
        ({"data_path": "{episode_index:0999999999d}.parquet"}, "inside the dataset"),
        ({"data_path": "{episode}.parquet"}, "inside the dataset"),
        ({"video_path": "videos/../../{video_key}.mp4"}, "inside the dataset"),
        ({"codebase_version": "v1.6"}, "is v1.6"),
        ({"fps": 0}, "`fps` is not valid"),
    ],
)
def test_a_bad_description_is_refused_by_name(tmp_path, changes, complaint):
    root = write_dataset(tmp_path, two(), codec="libx264")
    edit_info(root, **changes)
    assert complaint in refusal(root)


def test_a_partial_download_gives_what_is_there(tmp_path):
    root = write_dataset(tmp_path, [*two(), *two()], codec="libx264")
    (root / FIRST_FILE).unlink()
    (root / "videos/chunk-000/image/episode_000001.mp4").unlink()
    for name in ("videos/chunk-000/image/episode_000002.mp4", FIRST_FILE.replace("0.p", "3.p")):
        (root / name).write_bytes((root / name).read_bytes()[:500])
    absent_video, cut_video, cut_rows, skipped = find_episodes(root, LoadOptions())
    assert isinstance(skipped, Skipped)
    assert "1 of its 4 episodes are not here" in skipped.reason
    for episode in (absent_video.read(), cut_video.read()):
        assert episode.frames == ()
        assert "missing or damaged" in episode.notes[-1]
    with pytest.raises(SkyTwinError, match=r"episode_000003\.parquet: it is cut off"):
        cut_rows.read()


def test_episodes_missing_from_a_partly_downloaded_list_are_counted(tmp_path):
    root = write_dataset(tmp_path, two(), "v3.0")
    edit_info(root, total_episodes=10)
    assert "8 of its 10 episodes" in find_episodes(root, LoadOptions())[-1].reason
    shutil.rmtree(root / "meta/episodes")
    assert "Download all of meta/" in refusal(root)


@pytest.mark.parametrize(
    ("states", "complaint"), [(line(3) * np.nan, "NaN"), (line(3)[:, :3], "not 4 numbers a row")]
)
def test_a_bad_state_spoils_only_its_own_episode(tmp_path, states, complaint):
    root = write_dataset(tmp_path, [Demonstration(states), Demonstration(line(3))])
    bad, good = find_episodes(root, LoadOptions())
    with pytest.raises(SkyTwinError, match=complaint):
        bad.read()
    assert len(good.read().true) == 3


@pytest.mark.parametrize(
    ("inside", "path"),
    [(".", FIRST_FILE), ("data/chunk-000", "episode_000000.parquet"), ("meta", f"../{FIRST_FILE}")],
)
def test_one_data_file_gives_its_own_episode(tmp_path, monkeypatch, inside, path):
    monkeypatch.chdir(write_dataset(tmp_path, two()) / inside)
    (episode,) = episodes(Path(path))
    assert episode.task.instruction == "Fly east."


def test_a_dataset_of_links_reads_as_in_hugging_faces_cache(tmp_path):
    blobs, snapshot = write_dataset(tmp_path / "blobs", two()), tmp_path / "snapshot"
    shutil.copytree(blobs, snapshot, copy_function=lambda old, new: Path(new).symlink_to(old))
    assert [type(item) for item in find_episodes(snapshot, LoadOptions())] == [Source, Source]
    assert shown(episodes(snapshot / FIRST_FILE)[0])[1] == (0, 1)


def test_the_converters_backup_is_not_counted_twice(tmp_path):
    write_dataset(tmp_path / "flights_old", two(), "v2.1")
    write_dataset(tmp_path / "flights", two(), "v3.0")
    found = find_episodes(tmp_path, LoadOptions())
    assert [source.path.relative_to(tmp_path).parts[0] for source in found] == ["flights"] * 2
    assert len(episodes(tmp_path / "flights_old")) == 2


def test_another_dataset_that_is_named_like_a_backup_is_counted(tmp_path):
    write_dataset(tmp_path / "flights_old", two())
    write_dataset(tmp_path / "flights", [Demonstration(line(8), "Fly east.")], "v3.0")
    assert len(episodes(tmp_path)) == 3
