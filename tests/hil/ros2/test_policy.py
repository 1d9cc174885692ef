"""`--policy ros2`, with SkyTwin in one process and a node in another."""

import math
import sys

import numpy as np
import pytest

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.interfaces import make_interface
from skytwin_hil.interfaces.native import Stop, Velocity, Waypoint
from skytwin_hil.policies import default_interface, make_policy, policy_config
from skytwin_hil.policies.registry import settings_of
from skytwin_hil.policies.ros2.free_run import CommandFollower
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.runs.probes.files import read_probe
from tests.conftest import ROOT
from tests.fakes.px4 import Options, write_build
from tests.hil.ros2 import scripts
from tests.hil.ros2.simulations import fly_an_aircraft, simulate
from tests.support.scenes.yard import WALL_X_M, flown, playing, wall_task, write_yard

pytestmark = pytest.mark.real_time

slow = pytest.mark.slow


def assert_lies_on_the_yard(points_m):
    on_wall, on_ground = abs(points_m[:, 0] - WALL_X_M) < 1e-3, abs(points_m[:, 2]) < 1e-3
    assert (on_wall | on_ground).all()
    assert min(on_wall.sum(), on_ground.sum()) > 50


def test_a_node_flies_one_step_for_each_command_through_four_episodes(ros, tmp_path):
    settings = {"mode": "step", "namespace": "/drone1", "linger_s": 60}
    ros.spawn(simulate, tmp_path, settings, camera={"stabilised": False})
    seen = ros.call(scripts.stepping)
    paths = [tmp_path / f"wall{suffix}.mcap" for suffix in ("", "-2", "-3", "-4")]
    first, not_a_number, foreign = map(read_recording, paths[:3])

    assert seen["instruction"] == "Follow the way."
    assert seen["frames"] == ("odom", "base_link", "eye_optical")
    assert seen["encoding"] == ("rgb8", 96)
    np.testing.assert_array_equal(seen["picture"], first.frames[0].load())
    assert seen["cloud"][0] == "map"
    assert_lies_on_the_yard(seen["cloud"][1])

    north = math.pi / 2
    expected = np.array(
        [
            (10, 0, 5, 0),
            (11, 1, 6, north),
            (11, 2, 6, north),  # Forward.
            (12, 2, 6, north),  # East.
            (11, 2, 5, north + 0.2),  # Left and down, turning left.
            (11, 2, 7, north),
            (11, 4, 7, north),
        ]
    )
    np.testing.assert_allclose(seen["places"], expected, atol=1e-9)
    np.testing.assert_allclose(first.flown.positions_m, expected[:, :3], atol=1e-9)
    np.testing.assert_allclose(seen["times_s"], 1 + 0.2 * np.arange(7))
    turned = (5 * math.sin(0.2), 5 * math.cos(0.2), -5)
    np.testing.assert_allclose(seen["twist"], (*turned, 0, 0, 1), atol=1e-9)

    assert seen["idle reset"] == (True, str(paths[0]))
    assert seen["resets"] == [(True, str(path)) for path in paths[1:]]
    np.testing.assert_allclose(seen["after reset"], expected[0])
    assert seen["clock_s"] == sorted(seen["clock_s"])
    assert seen["clock_s"][-1] > seen["times_s"][-1]

    endings = ["stop", "policy_error", "policy_error", "contact"]
    assert [event["kind"] for event in seen["events"]] == endings
    assert "/drone1/cmd_vel_stamped holds NaN" in not_a_number.events[-1].text
    assert "`map_ned`. Give it in one of: map, odom, base_link." in foreign.events[-1].text
    assert seen["contact"][0] == "map"
    np.testing.assert_allclose(seen["contact"][1], (WALL_X_M - 0.5, 0, 5), atol=0.01)
    last = seen["episode"]
    assert (last["number"], last["ending"], last["file"]) == (4, "contact", str(paths[3]))


@pytest.mark.slow
def test_running_freely_a_velocity_expires_and_a_pose_is_flown_to(ros, tmp_path):
    settings = {"frame_prefix": "twin/", "real_time_factor": 5, "linger_s": 0}
    simulator = ros.spawn(simulate, tmp_path, settings, "quadrotor")
    seen = ros.call(scripts.running_freely)
    (path,) = simulator.result()
    episode = read_recording(path)

    # Three steps of 0.2 s begin within the half second that a velocity lasts.
    np.testing.assert_allclose(seen["rested"], (10, 1.2, 5, 0), atol=0.1)
    assert seen["pace"] < 5.5
    assert (seen["stop"][0], episode.ending) == (True, "stop")
    np.testing.assert_allclose(episode.flown.positions_m[-1], (4, -7, 8), atol=0.15)
    assert episode.flown.yaw_rad[-1] == pytest.approx(0.5, abs=0.06)
    steps_m = np.linalg.norm(np.diff(episode.commanded.positions_m, axis=0), axis=1)
    assert steps_m.max() == pytest.approx(1.0)

    assert np.median(np.diff(seen["times_s"])) == pytest.approx(0.05)
    slopes_m_s = np.gradient(seen["positions_m"], seen["times_s"], axis=0)
    assert np.quantile(abs(seen["velocities_m_s"] - slopes_m_s), 0.95) < 0.05
    assert seen["tilt_rad"] > 0.15
    assert seen["cloud"][0] == "twin/map"
    points_m = seen["cloud"][1]
    assert (np.minimum(abs(points_m[:, 0] - WALL_X_M), abs(points_m[:, 2])) < 1e-3).mean() > 0.99


@slow
@pytest.mark.parametrize("mode", ["free", "step"])
def test_a_real_aircraft_has_no_clock_and_no_reset_and_does_not_fly_the_preview(
    ros, tmp_path, mode
):
    flight = ros.spawn(fly_an_aircraft, tmp_path, {"mode": mode})
    seen = ros.call(scripts.beside_an_aircraft)
    (path,), _ = flight.result()
    episode = read_recording(path)
    assert seen["state"] == "preview"
    assert seen["reset"] == (False, "A real aircraft cannot be reset. Call stop.")
    assert seen["clock publishers"] == 0
    assert -0.1 < seen["age_s"] < 30
    assert seen["times_s"] == sorted(seen["times_s"])
    assert episode.ending == "stop"
    assert abs(episode.commanded.positions_m[:, [0, 2]] - (10, 5)).max() < 0.01
    assert episode.flown.positions_m[-1, 1] > 1


@slow
def test_a_node_that_cannot_be_flown_is_found_out_before_arming(ros, tmp_path):
    flight = ros.spawn(fly_an_aircraft, tmp_path, {})
    ros.spawn(scripts.one_velocity, (1, 0, 0), "base_link_frd")
    refusal, asked = flight.result()
    assert "`base_link_frd`" in refusal
    assert asked == []


@slow
def test_a_node_flies_px4(ros, tmp_path):
    vehicle = {"kind": "px4", "px4": str(write_build(tmp_path / "px4", Options(quick=True)).folder)}
    simulator = ros.spawn(simulate, tmp_path, {"real_time_factor": 100}, vehicle)
    ros.call(scripts.to_a_pose_twice, (6, 3, 7))
    episodes = [read_recording(path) for path in simulator.result()]
    assert [episode.ending for episode in episodes] == ["stop", "stop"]
    for episode in episodes:
        np.testing.assert_allclose(episode.flown.positions_m[-1], (6, 3, 7), atol=0.5)


@slow
@pytest.mark.parametrize("mode", ["free", "step"])
def test_a_node_that_falls_silent_is_a_servers_failure_that_names_the_topic(ros, tmp_path, mode):
    simulator = ros.spawn(simulate, tmp_path, {"mode": mode}, policy_timeout_s=5)
    ros.spawn(scripts.one_velocity, (1, 0, 0), "map")
    (path,) = simulator.result()
    episode = read_recording(path)
    assert episode.ending == "server_error"
    assert "/skytwin/cmd_vel" in episode.events[-1].text
    assert "/skytwin/probe (geometry_msgs/msg/" in episode.events[-1].text


def command_line(folder, *more):
    """The wall's task, from an episode that holds it."""
    task = folder / "task.mcap"
    flown(task, write_yard(folder / "yard"), wall_task(), playing([Stop()]))
    return "fly", "--task", task, "--out", folder / "out", *more


@slow
@pytest.mark.parametrize("mode", ["free", "step"])
def test_the_example_node_stops_short_of_the_wall(ros, tmp_path, mode):
    (tmp_path / "step.toml").write_text('kind = "ros2"\nmode = "step"')
    policy = "ros2" if mode == "free" else tmp_path / "step.toml"
    flight = ros.skytwin(*command_line(tmp_path, "--policy", policy))
    node = ros.start(ROOT / "examples/ros2_node.py")
    assert (flight.wait(), node.wait()) == (0, 0), flight.output + node.output
    episode = read_recording(tmp_path / "out" / "task.mcap")
    assert episode.ending == "stop"
    gap_m = WALL_X_M - episode.flown.positions_m[-1, 0]
    assert 1 < gap_m < 5
    assert mode == "free" or gap_m == pytest.approx(4.4)


@slow
def test_with_no_node_it_says_what_it_waits_for_and_gives_up(ros, tmp_path):
    flight = ros.skytwin(*command_line(tmp_path, "--policy", "ros2", "--warm-up", 10))
    assert flight.wait() == 2
    waiting, error = " ".join(flight.output.split()).split("Error:")
    assert "Waiting for a ROS 2 node." in waiting
    assert "/skytwin/cmd_vel (geometry_msgs/msg/Twist; our QoS is best effort" in waiting
    assert "ROS_DOMAIN_ID" in error
    assert not list(tmp_path.glob("out/*"))


@slow
def test_ctrl_c_ends_a_flight_that_waits_for_its_node(ros, tmp_path):
    flight = ros.skytwin(*command_line(tmp_path, "--policy", "ros2"))
    flight.wait_for("Waiting for a ROS 2 node")
    flight.interrupt()
    assert flight.wait() == 1
    assert "Traceback" not in flight.output
    assert read_recording(tmp_path / "out" / "task.mcap").ending == "interrupted"


def test_a_pose_is_approached_no_faster_than_the_limits_and_by_the_short_way_round():
    steering = CommandFollower(step_s=0.5, speed_m_s=2, yaw_rate_deg_s=20)
    steering.set_command(Waypoint((3, 0, 4), math.radians(-160)), expires_s=0)
    target, passed = Pose.level(np.zeros(3), math.radians(140)), []
    while not steering.is_holding:
        step = steering.step(100.0, target)
        target = Pose.level(step.position_m, step.yaw_rad)
        passed.append((*target.position_m, math.degrees(target.yaw_rad) % 360))
    np.testing.assert_allclose(
        passed, np.linspace((0, 0, 0, 140), (3, 0, 4, 200), 7)[1:], atol=1e-9
    )


def test_a_velocity_that_has_expired_on_arrival_is_never_flown():
    steering = CommandFollower(step_s=0.2, speed_m_s=2, yaw_rate_deg_s=20)
    steering.set_command(Velocity((2, 0, 0)), expires_s=9.9)
    assert steering.step(10.0, Pose.level(np.zeros(3), 0)) == Velocity((0, 0, 0))


def test_the_example_of_settings_states_the_defaults():
    example = policy_config(str(ROOT / "configs/policies/ros2.toml"))
    assert settings_of(example) == settings_of(policy_config("ros2"))


def test_depth_is_offered_where_the_scene_has_a_mesh(tmp_path):
    class SplatsAlone:
        mesh = None

    native = default_interface(policy_config("ros2"))
    assert make_interface(native, wall_task(), write_yard(tmp_path)).settings["depth"] is True
    assert make_interface(native, wall_task(), SplatsAlone()).settings["depth"] is False


def test_a_benchmark_interface_is_refused():
    with pytest.raises(SkyTwinError, match="needs --interface native"):
        make_policy(policy_config("ros2"), "huge-bench")


@pytest.mark.parametrize(
    "line", ['namespace = "my drone"', 'namespace = "a//b"', "velocity_lasts_s = inf", "mode = 1"]
)
def test_a_bad_setting_is_named(tmp_path, line):
    (tmp_path / "ros2.toml").write_text(f'kind = "ros2"\n{line}')
    with pytest.raises(SkyTwinError, match=line.split()[0]):
        policy_config(str(tmp_path / "ros2.toml"))


def test_with_no_rclpy_nothing_is_recorded(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    with pytest.raises(SkyTwinError, match="needs rclpy"):
        simulate(tmp_path, {})
    assert not list(tmp_path.glob("*.mcap"))


@slow
def test_a_node_can_be_probed(ros, tmp_path):
    (tmp_path / "step.toml").write_text('kind = "ros2"\nmode = "step"')
    task, file = command_line(tmp_path)[2], tmp_path / "probe.json"
    options = "--policy", tmp_path / "step.toml", "--interface", tmp_path / "native.toml"
    (tmp_path / "native.toml").write_text('kind = "native"\ndepth = true')
    probe = ros.skytwin("probe", task, *options, "--step", 0, "--budget", 7, "--json", file)
    ros.start(ROOT / "examples/ros2_node.py")
    assert probe.wait() == 0, probe.output
    start_m, end_m = read_probe(file).steps[0].answers[0].path_m
    assert end_m[0] > start_m[0] == 10
