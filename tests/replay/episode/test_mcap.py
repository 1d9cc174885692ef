import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer
from rosbags.highlevel import AnyReader

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.conventions import huge_bench
from skytwin_replay.episode.episode import Decision, Event
from skytwin_replay.episode.mcap.messages import pose_message
from skytwin_replay.episode.mcap.reader import IncrementalReader, read_recording
from skytwin_replay.episode.mcap.trajectory_buffer import TrajectoryBuffer
from skytwin_replay.episode.task import Goal, Task
from tests.support.samples import landing_task, record_steps, start_recording, wait_for

MOUNT = huge_bench.camera_mount(forward=False)


def noise(seed, side=256):
    return np.random.default_rng(seed).integers(0, 256, (side, side, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Its frames are noise, so it spans several chunks."""
    path = tmp_path_factory.mktemp("recorded") / "flight.mcap"
    recorder = start_recording(path, scene="yard", mounts=(MOUNT,), settings={"seed": 3})
    for step in range(30):
        record_steps(recorder, [step])
        recorder.frame(step / 5, "down", noise(step))
    recorder.decision(0.2, Decision(1, {"go": [1, 2]}, "<b>up</b>", ((1, 2, 3),)))
    recorder.event(Event(5.8, "stop", "It stopped."))
    recorder.end(5.8, "stop")
    recorder.close()
    return path


def test_what_was_recorded_is_read_back_exactly(recorded):
    episode, route = read_recording(recorded), landing_task().route
    assert np.array_equal(episode.task.route.positions_m, route.positions_m)
    assert episode.task.route.stages == route.stages
    assert np.array_equal(episode.flown.positions_m, route.positions_m[:30])
    assert episode.flown.yaw_rad == pytest.approx(route.yaw_rad[:30], abs=1e-12)
    assert np.array_equal(episode.frames[17].load(), noise(17))
    assert episode.decisions == (Decision(1, {"go": [1, 2]}, "<b>up</b>", ((1, 2, 3),)),)
    assert (episode.mounts, episode.settings) == ((MOUNT,), {"seed": 3})
    assert (episode.ending, episode.finished, episode.estimated) == ("stop", True, None)


def test_ros_tools_open_it_as_it_is(recorded):
    with AnyReader([recorded]) as reader:
        messages = {c.topic: reader.deserialize(raw, c.msgtype) for c, _, raw in reader.messages()}
    assert messages["/skytwin/true"].pose.position.x == 25
    assert len(messages["/skytwin/reference"].poses) == 45
    assert messages["/skytwin/camera/down/camera_info"].k[0] == pytest.approx(226.212 * 256 / 343)
    with recorded.open("rb") as file:
        assert make_reader(file).get_header().profile == "ros2"


def test_take_off_landing_and_marked_poses_are_not_scored(tmp_path):
    goal = Goal((1, 2, 3), "crate", b"\x89picture", 12.5)
    recorder = start_recording(tmp_path / "a.mcap", Task("image-goal", goal=goal))
    for second in range(8):
        pose = Pose.level(np.array([second, 0, 0]), 0)
        recorder.pose("estimated", second, pose, valid=second != 3, reset=second == 5)
    recorder.step(2, 0)
    recorder.end(6, "stop")
    recorder.close()
    episode = read_recording(tmp_path / "a.mcap")
    assert (len(episode.estimated), episode.task.goal) == (8, goal)
    assert episode.flown.t_s.tolist() == [2, 4, 5, 6]
    assert episode.flown.resets.tolist() == [False, True, True, False]


def test_any_cut_gives_a_prefix_or_one_clear_error(recorded, tmp_path):
    content, whole, lengths = recorded.read_bytes(), read_recording(recorded), set()
    for size in [3, 8, 40, *np.random.default_rng(0).integers(50, len(content), 25)]:
        (tmp_path / "cut.mcap").write_bytes(content[:size])
        try:
            part = read_recording(tmp_path / "cut.mcap")
        except SkyTwinError as error:
            assert "cut off" in str(error)  # noqa: PT017
            continue
        assert not part.finished
        assert "cut off" in part.notes[0]
        if part.true:
            assert np.array_equal(part.true.positions_m, whole.true.positions_m[: len(part.true)])
            lengths.add(len(part.true))
    assert len(lengths) > 2


def test_damage_is_noticed_and_what_precedes_it_is_kept(recorded, tmp_path):
    content = bytearray(recorded.read_bytes())
    content[len(content) // 2] ^= 0xFF
    (tmp_path / "hurt.mcap").write_bytes(content)
    episode = read_recording(tmp_path / "hurt.mcap")
    assert 5 < len(episode.true) < 30
    assert "damaged" in episode.notes[0]


def test_a_follower_sees_a_flight_grow_without_it_being_closed(tmp_path):
    recorder = start_recording(tmp_path / "live.mcap")
    record_steps(recorder, range(5))
    wait_for(lambda: (tmp_path / "live.mcap").stat().st_size > 500)
    follower = IncrementalReader(tmp_path / "live.mcap")
    wait_for(lambda: np.size(follower.snapshot().step_t_s) == 5)
    early = follower.snapshot()
    record_steps(recorder, range(5, 9))
    wait_for(lambda: np.size(follower.snapshot().step_t_s) == 9)
    assert (len(early.true), follower.snapshot().has_ended) == (5, False)
    recorder.close()
    assert follower.snapshot().finished


def test_snapshots_share_their_rows_and_never_change():
    track, poses = TrajectoryBuffer(), np.random.default_rng(0).random((1000, 8))
    snapshots = []
    for t_s, *position_m, w, x, y, z in poses:
        track.add(t_s, pose_message(0, Pose(np.array(position_m), np.array([w, x, y, z]))).pose)
        snapshots.append(track.snapshot())
        track.mark_last(valid=False, reset=True)
    for count in (1, 256, 257, 1000):
        seen = snapshots[count - 1]
        assert np.array_equal(np.c_[seen.t_s, seen.positions_m, seen.wxyz], poses[:count])
        assert seen.resets.tolist() == (~seen.valid).tolist() == [True] * (count - 1) + [False]
    assert np.shares_memory(snapshots[-2].positions_m, snapshots[-1].positions_m)


def test_a_long_track_keeps_every_row_and_mark():
    track, rows = TrajectoryBuffer(), np.arange(10_000)
    pose = pose_message(0, Pose(np.zeros(3), np.array([1.0, 0, 0, 0]))).pose
    for row in rows.tolist():
        track.add(row, pose)
        track.mark_last(valid=row % 3 > 0, reset=row % 5 == 0)
    whole = track.snapshot()
    assert np.array_equal(
        np.c_[whole.t_s, whole.valid, whole.resets], np.c_[rows, rows % 3 > 0, rows % 5 == 0]
    )


def test_an_episode_is_never_overwritten(recorded):
    with pytest.raises(SkyTwinError, match="cannot record here"):
        start_recording(recorded)


def test_other_files_are_told_apart(tmp_path):
    (tmp_path / "empty.mcap").touch()
    (tmp_path / "text.mcap").write_text("hello, world")
    with (tmp_path / "bag.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        writer.add_message(writer.register_channel("/imu", "json", 0), 0, b"{}", 0)
        writer.finish()
    start_recording(tmp_path / "newer.mcap", format=2).close()
    causes = {
        "empty": "is empty",
        "text": "not an MCAP",
        "bag": "not a SkyTwin",
        "newer": "Upgrade",
    }
    for name, cause in causes.items():
        with pytest.raises(SkyTwinError, match=cause):
            read_recording(tmp_path / f"{name}.mcap")


def test_a_recording_with_no_steps_is_scored_whole(tmp_path):
    recorder = start_recording(tmp_path / "log.mcap")
    for second in range(3):
        recorder.pose("estimated", second, Pose.level(np.zeros(3), 0))
    recorder.close()
    episode = read_recording(tmp_path / "log.mcap")
    assert (episode.step_t_s, len(episode.flown)) == (None, 3)
