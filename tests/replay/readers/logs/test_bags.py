"""Bags of a synthetic flight."""

import os
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import skytwin
from tests.support.files import bags
from tests.support.files.bags import fixes, make, poses, px4, stamped, write_bag, write_msgs, xyz
from tests.support.files.logs import (
    FACING_EAST_NED,
    HOME,
    T_S,
    cut,
    enu_m,
    episodes_at,
    events,
    is_armed,
    ned_m,
    px4_topics,
)


def assert_is_the_flight(track):
    assert track.t_s == pytest.approx(T_S)
    assert track.positions_m == pytest.approx(enu_m(), abs=1e-5)
    assert track.yaw_rad == pytest.approx(0, abs=1e-6)


def origin_of(episode):
    origin = episode.settings["log"]["origin"]
    return origin["latitude_deg"], origin["longitude_deg"], origin["height_m"]


@pytest.mark.parametrize(
    ("pattern", "storage"),
    [
        ("/fmu/out/{}", "mcap"),
        ("/fmu/out/{}_v1", "sqlite"),
        ("/drone1/fmu/out/{}_v4", "mcap"),
        ("/fmu/out/{}", "humble"),
    ],
)
def test_px4_msgs_read_alike_under_any_namespace_and_version(tmp_path, pattern, storage):
    write_bag(tmp_path / "bag", px4(pattern=pattern), storage)
    (episode,) = episodes_at(tmp_path / "bag")
    assert_is_the_flight(episode.estimated)
    assert events(episode, "mode") == [(0.1, "Offboard"), (17, "Land")]
    assert episode.scored_span_s == pytest.approx((2, 24))
    assert ("no message definitions" in "".join(episode.notes)) == (storage == "humble")


def test_each_namespace_is_an_aircraft(tmp_path):
    odometry = {"vehicle_odometry": {"position": ned_m(), "q": np.tile(FACING_EAST_NED, (260, 1))}}
    write_bag(tmp_path / "bag", px4(pattern="/a/fmu/out/{}") | px4(odometry, "/b/fmu/out/{}"))
    assert [result.name for result in skytwin.score(tmp_path)] == ["bag-a", "bag-b"]
    for episode in episodes_at(tmp_path):
        assert_is_the_flight(episode.estimated)


def test_with_no_position_the_error_lists_the_topics(tmp_path):
    file = write_bag(tmp_path / "bag", {"/gps": fixes(), "/other/gps": fixes()})
    with pytest.raises(skytwin.SkyTwinError, match=r"no position .* has /gps, /other/gps\. Record"):
        skytwin.score(file)


@pytest.mark.parametrize("storage", ["mcap", "humble"])
def test_mavros_gives_modes_setpoints_and_failsafes(tmp_path, storage):
    def state(row):
        mode, status = ("OFFBOARD", 4) if T_S[row] < 12 else ("AUTO.RTL", 5)
        return {"armed": is_armed()[row], "mode": mode, "system_status": status}

    def target(row):
        return {"coordinate_frame": 1, "type_mask": 2552, "position": xyz(enu_m()[row])}

    topics = {
        "local_position/pose": poses(),
        "global_position/global": fixes(),
        "state": stamped("mavros_msgs/msg/State", state),
        "setpoint_raw/local": stamped("mavros_msgs/msg/PositionTarget", target),
        "statustext/recv": stamped(
            "mavros_msgs/msg/StatusText", lambda _: {"text": "Low battery"}, [11.5]
        ),
    }
    file = write_bag(tmp_path / "bag", {f"/uav/mavros/{k}": v for k, v in topics.items()}, storage)
    (episode,) = episodes_at(file)
    assert_is_the_flight(episode.estimated)
    assert_is_the_flight(episode.commanded)
    assert origin_of(episode) == pytest.approx(HOME, abs=1e-6)
    assert events(episode, "failsafe") == [(11.5, "“Low battery”; switched to Return")]


@pytest.mark.parametrize("storage", ["mcap", "humble"])
def test_psdk_ros2_gives_health_and_jumps(tmp_path, storage):
    jumped_m = enu_m() + np.outer(T_S >= 20, [7, 0, 0])

    def fused(row):
        return {"position": xyz(jumped_m[row]), "x_health": int(row >= 5), "y_health": 1}

    topics = {
        "position_fused": stamped("psdk_interfaces/msg/PositionFused", fused),
        "attitude": stamped(
            "geometry_msgs/msg/QuaternionStamped", lambda _: {"quaternion": {"z": 1.0}}
        ),
        "flight_status": stamped(
            "psdk_interfaces/msg/FlightStatus", lambda n: {"flight_status": 2 * int(is_armed()[n])}
        ),
        "display_mode": stamped("psdk_interfaces/msg/DisplayMode", lambda _: {"display_mode": 17}),
    }
    named = {f"/wrapper/psdk_ros2/{name}": rows for name, rows in topics.items()}
    (episode,) = episodes_at(write_bag(tmp_path / "bag", named, storage))
    assert episode.estimated.positions_m == pytest.approx(jumped_m)
    assert np.abs(episode.estimated.yaw_rad) == pytest.approx(np.pi)
    assert np.flatnonzero(~episode.estimated.valid).tolist() == [0, 1, 2, 3, 4]
    assert events(episode, "reset") == [(20, "position by 7.0 m")]
    assert events(episode, "mode") == [(0.1, "SDK control")]


def test_plain_poses_are_told_apart_by_their_names(tmp_path):
    topics = {
        "/odom": poses(ned_m(), odometry=True, wxyz=FACING_EAST_NED, frame="odom_ned"),
        "/ground_truth": poses(enu_m() + 0.25),
        "/target_pose": poses(enu_m() + 0.5),
    }
    (episode,) = episodes_at(write_bag(tmp_path / "bag", topics))
    assert_is_the_flight(episode.estimated)
    assert episode.true.positions_m == pytest.approx(enu_m() + 0.25)
    assert episode.commanded.positions_m == pytest.approx(enu_m() + 0.5)


def test_gps_finds_the_north_of_an_odometry_frame(tmp_path):
    # It flies north along its own x, so its y points west.
    topics = {"/odom": poses(ned_m() * [1, 1, -1], odometry=True), "/fix": fixes()}
    (episode,) = episodes_at(write_bag(tmp_path / "bag", topics))
    assert episode.settings["log"]["origin"]["north_deg"] == pytest.approx(-90)
    assert origin_of(episode) == pytest.approx(HOME, abs=1e-6)


def test_the_parts_of_a_split_bag_are_one_flight(tmp_path):
    (tmp_path / "bag").mkdir()
    for part, rows in enumerate(np.array_split(np.array(poses(), dtype=object), 11)):
        file = write_bag(tmp_path / f"part{part}", {"/pose": rows.tolist()})
        file.rename(tmp_path / "bag" / f"bag_{part}.mcap")
    (episode,) = episodes_at(tmp_path / "bag")
    assert_is_the_flight(episode.estimated)


def in_small_chunks(file):
    with file.open("rb") as source:
        rows = list(make_reader(source).iter_messages())
    with file.open("wb") as target:
        writer = Writer(target, chunk_size=1000)
        writer.start("ros2")
        schema = writer.register_schema(rows[0][0].name, "ros2msg", rows[0][0].data)
        channel = writer.register_channel(rows[0][1].topic, "cdr", schema)
        for _, _, message in rows:
            writer.add_message(channel, message.log_time, message.data, message.log_time)
        writer.finish()
    return file


@pytest.mark.parametrize("storage", ["mcap", "sqlite"])
def test_a_cut_off_bag_opens_as_far_as_it_goes(tmp_path, storage):
    file = write_bag(tmp_path / "bag", {"/odom": poses(odometry=True)}, storage)
    (episode,) = episodes_at(cut(in_small_chunks(file) if storage == "mcap" else file, 0.6))
    rows = len(episode.estimated)
    assert 60 < rows < 240
    assert episode.estimated.positions_m == pytest.approx(enu_m()[:rows])
    assert (episode.finished, "cut off" in episode.notes[0]) == (False, True)


def transforms(parent, child, offsets_m, t_s=T_S, wxyz=(1, 0, 0, 0)):
    def fields(row):
        turn = xyz(wxyz[1:]) | {"w": wxyz[0]}
        moved = {"translation": xyz(offsets_m[row]), "rotation": turn}
        return {"child_frame_id": child, "transform": moved}

    links = stamped("geometry_msgs/msg/TransformStamped", fields, t_s, parent)
    return [(at_s, make("tf2_msgs/msg/TFMessage", transforms=[link])) for at_s, link in links]


@pytest.mark.parametrize("storage", ["mcap", "ros1"])
def test_tf_alone_gives_the_body_in_the_map(tmp_path, storage):
    # The odometry frame lies 3 m east, with its x to the north.
    left, right = (np.sqrt(0.5), 0, 0, np.sqrt(0.5)), (np.sqrt(0.5), 0, 0, -np.sqrt(0.5))
    in_odom_m = ned_m() * [1, 1, -1] + [0, 3, 0]
    topics = {
        "/tf": transforms("odom", "base_link", in_odom_m, wxyz=right)
        + transforms("map", "odom", [(3, 0, 0)] * 2, [0.1, 20], left),
        "/tf_static": transforms("base_link", "camera", [(1, 0, 0)], [0.1]),
    }
    (episode,) = episodes_at(write_bag(tmp_path / "bag", topics, storage))
    assert_is_the_flight(episode.estimated)


@pytest.mark.parametrize("frame", ["cf{}", "uav{}/base_link"])
def test_each_body_in_tf_is_an_aircraft(tmp_path, frame):
    links = [row for n in (1, 2) for row in transforms("world", frame.format(n), enu_m() + n)]
    first, second = episodes_at(write_bag(tmp_path / "bag", {"/tf": links}))
    assert first.estimated.positions_m == pytest.approx(enu_m() + 1)
    assert second.estimated.positions_m == pytest.approx(enu_m() + 2)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (("/cf1/pose", "/cf2/pose"), ["-cf1", "-cf2"]),
        (("/lab/alpha/odom", "/lab/bravo/odom"), ["-alpha", "-bravo"]),
        (("/vicon/a/a", "/vicon/b/b"), ["-a", "-b"]),
        (("/vio/odom", "/ekf/odom"), [""]),
        (("/drone/odom", "/drone/pose"), [""]),
    ],
)
def test_like_topics_are_several_aircraft(tmp_path, names, labels):
    write_bag(tmp_path / "bag", {name: poses(enu_m() + n) for n, name in enumerate(names)})
    assert [result.name for result in skytwin.score(tmp_path)] == [f"bag{n}" for n in labels]


def states(failsafe_s):
    def state(row):
        status = 5 if T_S[row] >= failsafe_s else 4
        return {"armed": is_armed()[row], "mode": "OFFBOARD", "system_status": status}

    return stamped("mavros_msgs/msg/State", state)


def px4_with_failsafe():
    topics = px4_topics()
    topics["vehicle_status"]["failsafe"] = T_S >= 12
    return px4(topics)


@pytest.mark.parametrize("position", ["/odom", "/uav/mavros/local_position/pose", "px4"])
@pytest.mark.parametrize("state", ["mavros", "px4"])
def test_a_state_topic_is_found_by_its_type(tmp_path, position, state):
    of_px4 = px4_with_failsafe()
    topics = {
        position.replace("px4", "/where"): (
            of_px4["/fmu/out/vehicle_local_position"] if position == "px4" else poses()
        ),
        "/else/how": states(12) if state == "mavros" else of_px4["/fmu/out/vehicle_status"],
    }
    (result,) = skytwin.score(write_bag(tmp_path / "bag", topics))
    assert (result.diagnosis.cause, result.diagnosis.t_s) == ("safety_stop", pytest.approx(12))


def test_each_aircraft_has_only_its_own_state(tmp_path):
    topics = {f"/uav{n}/pose": poses(enu_m() + n) for n in (1, 2, 3)}
    topics |= {"/fcu/uav1/state": states(99), "/fcu/uav2/state": states(12)}
    first, second, third = skytwin.score(write_bag(tmp_path / "bag", topics))
    assert "no fault logged" in first.diagnosis.summary
    assert second.diagnosis.cause == "safety_stop"
    assert "unknown" in third.diagnosis.summary


def test_a_lost_link_to_mavros_is_no_disarming(tmp_path):
    rows = states(99)
    rows[120:130] = stamped("mavros_msgs/msg/State", lambda _: {}, T_S[120:130])
    (result,) = skytwin.score(write_bag(tmp_path / "bag", {"/odom": poses(), "/state": rows}))
    assert result.diagnosis.cause == "none"


def test_without_definitions_the_state_is_unknown_until_msg_files_give_them(tmp_path):
    file = write_bag(tmp_path / "bag", px4_with_failsafe(), "humble")
    (unread,) = skytwin.score(file)
    assert (unread.success, unread.diagnosis.cause) == (None, "unknown")
    assert "no fault" not in unread.diagnosis.summary
    (read,) = skytwin.score(file, msgs=write_msgs(tmp_path / "msg"))
    assert (read.diagnosis.cause, read.diagnosis.t_s) == ("safety_stop", pytest.approx(12))
    other = write_msgs(tmp_path / "other", {"px4_msgs/msg/VehicleStatus": "uint64 timestamp"})
    with pytest.raises(skytwin.SkyTwinError, match=r"do not fit .*VehicleStatus\.msg"):
        skytwin.score(file, msgs=other)


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("SKYTWIN_PX4"), reason="SKYTWIN_PX4 names no PX4 source")
def test_px4s_own_msg_folder_gives_the_state(tmp_path, monkeypatch):
    """That folder also holds constants, nested types and older versions of each message."""
    folder, store = Path(os.environ["SKYTWIN_PX4"]) / "msg", get_typestore(Stores.ROS2_HUMBLE)
    for name in ("VehicleLocalPosition", "VehicleAttitude", "VehicleStatus"):
        text = (folder / "versioned" / f"{name}.msg").read_text()
        store.register(get_types_from_msg(text, f"px4_msgs/msg/{name}"))
    monkeypatch.setattr(bags, "STORE", store)
    topics = px4_topics()
    topics["vehicle_status"]["failsafe"] = T_S >= 12
    topics["vehicle_local_position"] |= {"xy_global": True, "z_global": True}
    file = write_bag(tmp_path / "bag", px4(topics), "humble")
    assert skytwin.score(file)[0].diagnosis.cause == "unknown"
    (read,) = skytwin.score(file, msgs=folder)
    assert (read.diagnosis.cause, read.diagnosis.t_s) == ("safety_stop", pytest.approx(12))
    assert origin_of(skytwin.read_episode(file, msgs=folder)) == pytest.approx(HOME)


@pytest.mark.parametrize(("forced_s", "failsafes"), [(21, 0), (17.5, 1)])
def test_dji_confirms_the_end_of_a_landing_without_a_failsafe(tmp_path, forced_s, failsafes):
    modes = np.select([forced_s <= T_S, T_S >= 17], [33, 12], 17)
    topics = {
        "/position_fused": stamped(
            "psdk_interfaces/msg/PositionFused",
            lambda row: {"position": xyz(enu_m()[row]), "x_health": 1, "y_health": 1},
        ),
        "/mode": stamped("psdk_interfaces/msg/DisplayMode", lambda n: {"display_mode": modes[n]}),
        "/gps_position": fixes(status=-2),
    }
    (episode,) = episodes_at(write_bag(tmp_path / "bag", topics))
    assert len(events(episode, "failsafe")) == failsafes
    assert origin_of(episode) == pytest.approx(HOME, abs=1e-6)
