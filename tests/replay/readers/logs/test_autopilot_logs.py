"""ULogs and tlogs of a synthetic flight."""

import numpy as np
import pytest

import skytwin
from skytwin_replay.episode.flight_modes import px4_mode_name
from tests.support.files.logs import (
    HOME,
    T_S,
    UNIX_S,
    Tlog,
    cut,
    enu_m,
    episodes_at,
    events,
    ned_m,
    px4_topics,
    write_ulog,
)

WRITERS = {"ulog": write_ulog, "tlog": lambda path: Tlog().fly().write(path)}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_log_of_any_name_is_east_north_and_up_about_its_own_origin(tmp_path, kind):
    (episode,) = episodes_at(WRITERS[kind](tmp_path / "download.mcap"))
    assert episode.estimated.t_s == pytest.approx(T_S)
    assert episode.estimated.positions_m == pytest.approx(enu_m(), abs=1e-5)
    assert episode.estimated.yaw_rad == pytest.approx(0, abs=1e-6)
    assert episode.scored_span_s == pytest.approx((2, 24), abs=0.51)
    origin = episode.settings["log"]["origin"]
    assert (origin["latitude_deg"], origin["longitude_deg"], origin["height_m"]) == pytest.approx(
        HOME, abs=1e-6
    )
    assert (episode.finished, episode.notes, episode.step_t_s) == (True, (), None)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_cut_off_log_opens_as_far_as_it_goes(tmp_path, kind):
    path = cut(WRITERS[kind](tmp_path / "log"))
    (episode,), (result,) = episodes_at(path), skytwin.score(path)
    rows = len(episode.estimated)
    assert 0.68 < rows / len(T_S) <= 0.71
    assert episode.estimated.positions_m == pytest.approx(enu_m()[:rows], abs=1e-5)
    assert not episode.finished
    assert "cut off" in result.notes[0]
    assert "incomplete" in result.diagnosis.summary


@pytest.mark.parametrize("kind", WRITERS)
def test_damage_anywhere_gives_a_flight_or_one_message(tmp_path, kind, capsys):
    whole, rng = WRITERS[kind](tmp_path / "whole").read_bytes(), np.random.default_rng(0)
    outcomes = []
    for number in range(25):
        content, at = bytearray(whole), int(len(whole) ** rng.random())
        content[at : at + 20 if number % 2 else None] = rng.bytes(20)
        (tmp_path / f"{number}").write_bytes(content)
        try:
            outcomes.append(len(skytwin.score(tmp_path / f"{number}")))
        except skytwin.SkyTwinError as error:
            outcomes.append(str(error))
    assert 1 in outcomes
    assert all(str(tmp_path) in each for each in outcomes if isinstance(each, str))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (bytes(2**20), "nothing but zeros"),
        (b"#ROSBAG V1.2\n", "ROS 1"),
        (b"\xa3\x95\x80", "cut off"),
    ],
    ids=["zeros", "ros1", "dataflash"],
)
def test_what_is_no_log_gets_one_clear_error(tmp_path, content, cause):
    (tmp_path / "log.ulg").write_bytes(content)
    with pytest.raises(skytwin.SkyTwinError, match=cause):
        skytwin.score(tmp_path / "log.ulg")


def test_messages_are_kept_as_plain_text(tmp_path):
    said = b"\x1b[32m=<b>Ready\xff</b>\x1b[0m\t"
    tlog = Tlog().fly()
    tlog.send(3, "statustext", 4, said)
    tlog.send(4, "statustext", 4, b"a" * 50, 7, 0)
    tlog.send(4, "statustext", 4, b"b", 7, 1)
    (from_ulog,) = episodes_at(write_ulog(tmp_path / "a", messages=[(3, said)]))
    (from_tlog,) = episodes_at(tlog.write(tmp_path / "b"))
    assert events(from_ulog, "message") == [(3, "=<b>Ready</b>")]
    assert events(from_tlog, "message") == [(3, "=<b>Ready\ufffd</b>"), (4, "a" * 50 + "b")]


def test_a_ulog_gives_all_three_tracks_in_one_frame(tmp_path):
    topics, (x, y, z) = px4_topics(), ned_m().T
    # The simulator's origin is 100 m south of the estimator's.
    south = {"ref_lat": HOME[0] - np.degrees(100 / 6_371_000), "ref_lon": 8.0, "ref_alt": 390.0}
    topics["vehicle_local_position_groundtruth"] = {"x": x + 100, "y": y, "z": z - 10} | south
    asked_m = np.where(T_S[:, None] < 17, ned_m() + 0.5, np.nan)
    topics["trajectory_setpoint"] = {"position": asked_m, "yaw": np.nan}
    (episode,) = episodes_at(write_ulog(tmp_path / "log", topics))
    assert episode.true.positions_m == pytest.approx(enu_m(), abs=1e-3)
    asked = episode.commanded[episode.commanded.valid]
    assert asked.positions_m == pytest.approx(enu_m(T_S[T_S < 17]) + np.array([0.5, 0.5, -0.5]))
    assert asked.yaw_rad == pytest.approx(0)
    assert events(episode, "mode") == [(0.1, "Offboard"), (17, "Land")]


def test_a_clock_from_1970_starts_at_zero(tmp_path):
    (episode,) = episodes_at(write_ulog(tmp_path / "log", clock_s=UNIX_S))
    assert episode.estimated.t_s == pytest.approx(T_S - 0.1, abs=1e-5)
    assert events(episode, "armed") == [(1.9, "")]
    assert episode.settings["log"]["clock_start_s"] == UNIX_S + 0.1


def test_each_arming_cycle_is_an_episode(tmp_path):
    topics = px4_topics()
    topics["vehicle_status"]["arming_state"] = 1 + ((T_S >= 2) & (T_S < 8) | (T_S >= 12))
    path = write_ulog(tmp_path / "day.ulg", topics)
    first, second = skytwin.score(path)
    assert (first.name, second.name) == ("day-flight-1", "day-flight-2")
    # The first is disarmed 5 m up, so it is scored on until the next arming.
    assert (first.duration_s, second.duration_s) == pytest.approx((10, 14))
    assert first.key != second.key
    episode = skytwin.read_episode(f"{path}#day-flight-2")
    assert events(episode, "mode") == [(8, "Offboard"), (17, "Land")]
    assert "ends while the aircraft is armed" in episode.notes[0]


def test_a_log_that_ends_armed_where_its_simulation_was_stopped_is_whole(tmp_path):
    topics = px4_topics()
    topics["vehicle_status"]["arming_state"] = 1 + (T_S >= 2)
    messages = [(T_S[-1], b"SkyTwin stopped the simulation")]
    (episode,) = episodes_at(write_ulog(tmp_path / "log", topics, messages))
    assert (episode.finished, episode.ending, episode.notes) == (True, None, ())


def test_an_invalid_estimate_is_not_flight(tmp_path):
    drifted_m = ned_m() + 700 * ((T_S >= 10) & (T_S < 14))[:, None]
    path = write_ulog(tmp_path / "log", px4_topics(drifted_m, xy_valid=(T_S < 10) | (T_S >= 14)))
    (result,) = skytwin.score(path)
    assert np.abs(episodes_at(path)[0].flown.positions_m).max() == 20
    assert (result.diagnosis.cause, result.diagnosis.t_s) == ("estimator_error", 10)
    assert "invalid for 4 s" in result.diagnosis.summary


@pytest.mark.parametrize(("speed_m_s", "cause"), [(2, "none"), (0, "tracking_error")])
def test_a_far_waypoint_is_a_fault_only_if_it_gets_no_nearer(tmp_path, speed_m_s, cause):
    topics = px4_topics(ned_m() * [speed_m_s / 2, 1, 1])
    asked_m = np.where(((T_S > 7) & (T_S < 17))[:, None], [20.0, 0, -5], np.nan)
    topics["trajectory_setpoint"] = {"position": asked_m, "yaw": 0.0}
    (result,) = skytwin.score(write_ulog(tmp_path / "log", topics))
    assert (result.diagnosis.cause, result.success) == (cause, None if speed_m_s else False)


def test_only_the_autopilot_sets_the_mode_and_the_arming(tmp_path):
    tlog = Tlog().fly()
    for t_s in np.arange(0, 26, 0.25):
        tlog.send(t_s, "heartbeat", 0, 8, 128 * int(t_s % 1 > 0), 3 << 16, 5, sender=(42, 100))
        tlog.send(t_s, "heartbeat", 26, 8, 0, 0, 3, sender=(1, 154))
    (episode,) = episodes_at(tlog.write(tmp_path / "log"))
    assert [(e.kind, e.text) for e in episode.events] == [
        ("mode", "Offboard"),
        ("armed", ""),
        ("disarmed", ""),
    ]


def test_a_failsafe_is_dated_by_its_message_and_not_by_the_late_heartbeat(tmp_path):
    hold = 4 << 16 | 3 << 24
    tlog = Tlog().fly(beat=lambda t_s: (12, hold, 5) if t_s > 10.7 else (12, 6 << 16, 4))
    for t_s, position_m in zip(T_S[:97], ned_m(), strict=False):
        target = (0, 1, 1, 1, 2552, *position_m, *[0] * 8)
        tlog.send(t_s, "set_position_target_local_ned", *target, sender=(255, 190))
    tlog.send(10.7, "statustext", 2, b"Failsafe activated\t")
    path = tlog.write(tmp_path / "log")
    (episode,), (result,) = episodes_at(path), skytwin.score(path)
    assert events(episode, "failsafe") == [(10.7, "no setpoint for 1.0 s; switched to Hold")]
    assert events(episode, "mode")[-1] == (10.7, "Hold")
    assert episode.commanded.positions_m == pytest.approx(enu_m()[:97], abs=1e-5)
    assert (result.success, result.diagnosis.cause) == (False, "link_lost")


def test_ardupilot_over_mavlink_1_is_split_at_a_reboot_and_between_aircraft(tmp_path):
    how = {"beat": lambda t_s: (3, 2 if t_s < 17 else 6, 4), "local": False, "v1": True}
    tlog = Tlog().fly(**how).fly(after_s=40, **how).fly(sender=(2, 1), **how)
    path = tlog.write(tmp_path / "log")
    names = [result.name for result in skytwin.score(path)]
    assert names == ["log-system-1-flight-1", "log-system-1-flight-2", "log-system-2"]
    for episode in episodes_at(path):
        assert episode.estimated.positions_m == pytest.approx(enu_m(), abs=0.02)
        assert events(episode, "mode") == [(0.5, "Alt hold"), (17.5, "Return")]


def test_px4s_modes_have_their_usual_names():
    numbers = (393216, 50593792, 100925440, 84148224, 196608, 33816576, 99 << 16)
    names = ["Offboard", "Hold", "Land", "Return", "Position", "Takeoff", "Mode 99.0"]
    assert list(map(px4_mode_name, numbers)) == names


def test_a_headings_alignment_is_no_reset_but_a_jump_is(tmp_path):
    turns_rad = np.radians(np.select([T_S >= 12, T_S >= 4], [-40, 2]))
    counter = (T_S >= 4) * 1 + (T_S >= 12)
    topics = px4_topics(heading_reset_counter=counter, delta_heading=turns_rad)
    (episode,) = episodes_at(write_ulog(tmp_path / "a.ulg", topics))
    assert events(episode, "reset") == [(12, "heading by 40°")]
