"""Logs that PX4 and ArduPilot wrote, against their simulator's truth and their known content."""

import shutil

import numpy as np
import pytest

import skytwin
from skytwin_core.geometry.transforms import wrap
from skytwin_replay.episode.metadata import Origin
from skytwin_replay.readers.logs.dataflash.reader import read_dataflash
from tests.support.files.logs import cut, episodes_at, events


@pytest.mark.parametrize("name", ["square.ulg", "square_offboard.tlog", "square_truth.csv"])
def test_the_square_agrees_with_its_truth(data, name):
    truth = np.genfromtxt(data / "px4" / "square_truth.csv", delimiter=",", names=True)
    (episode,) = episodes_at(data / "px4" / name)
    for track in filter(None, [episode.estimated, episode.true]):
        t_s = track.t_s[track.valid]
        columns = (truth["east_m"], truth["north_m"], -truth["down_m"], np.unwrap(truth["yaw_rad"]))
        *true_m, bearing_rad = (np.interp(t_s, truth["t_sim_s"], column) for column in columns)
        gaps_m = np.linalg.norm(track.positions_m[track.valid] - np.column_stack(true_m), axis=1)
        assert np.ptp(t_s) > 70
        assert gaps_m.max() < 0.15
        assert np.abs(wrap(track.yaw_rad[track.valid] - (np.pi / 2 - bearing_rad))).max() < 0.1
    origin = episode.settings["log"]["origin"]
    place = origin["latitude_deg"], origin["longitude_deg"]
    assert place == pytest.approx((47.397742, 8.545594), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "t_s", "mode"), [("default", 20.70, "Position"), ("hold_resume", 18.72, "Hold")]
)
def test_a_lost_setpoint_stream_shows_when_it_happened(data, name, t_s, mode):
    path = data / "px4" / f"offboard_loss_{name}.tlog"
    (result,), (episode,) = skytwin.score(path), episodes_at(path)
    assert result.diagnosis.cause == "link_lost"
    assert result.diagnosis.t_s == pytest.approx(t_s, abs=0.05)
    assert len(events(episode, "failsafe")) == 1
    assert (round(t_s, 1), mode) in events(episode, "mode")


def test_a_log_with_no_position_fix_is_not_a_740_m_flight(data):
    path = data / "logs" / "real_no_position_fix_v1.16.ulg"
    (result,), (episode,) = skytwin.score(path), episodes_at(path)
    assert (episode.flown, result.diagnosis.cause) == (None, "estimator_error")
    assert "Low battery" in result.diagnosis.findings[0].text


@pytest.mark.parametrize(
    ("name", "extent_m", "modes"),
    [
        ("real_offboard_hover_v1.13", (0.5, 0.5), ["Offboard", "Land"]),
        ("real_mission_return_v1.9", (19, 29), ["Mission", "Return"]),
        ("sitl_takeoff_return_v1.15", (0, 0), ["Hold", "Takeoff", "Hold", "Return", "Hold"]),
    ],
)
def test_ulogs_of_several_versions_open(data, name, extent_m, modes):
    path = data / "logs" / f"{name}.ulg"
    (result,), (episode,) = skytwin.score(path), episodes_at(path)
    assert np.ptp(episode.flown.positions_m[:, :2], axis=0) == pytest.approx(extent_m, abs=1)
    assert [text for _, text in events(episode, "mode")] == modes
    assert not events(episode, "reset")
    assert result.diagnosis.cause == "none"


def test_a_day_with_an_arducopter_is_seven_flights(data):
    episodes = episodes_at(data / "logs" / "real_arducopter_2015.tlog")
    assert [len(events(episode, "failsafe")) for episode in episodes] == [1, 0, 0, 0, 0, 1, 1]
    assert [text for _, text in events(episodes[1], "mode")] == ["Stabilize", "Return", "Stabilize"]
    extents_m = np.array([np.ptp(episode.flown.positions_m, axis=0) for episode in episodes])
    assert 30 < extents_m[:, :2].max() < 50
    assert not any(episode.flown.resets[1:].any() for episode in episodes)


@pytest.mark.parametrize("name", ["square.ulg", "square_offboard.tlog"])
def test_a_copy_that_broke_off_opens(data, tmp_path, name):
    (episode,) = episodes_at(cut(shutil.copyfile(data / "px4" / name, tmp_path / name)))
    assert 45 < episode.flown.t_s[-1] < 60
    assert not episode.finished


def test_against_a_reference_the_failsafe_is_still_the_cause(data):
    folder = data / "px4"
    paths = folder / "offboard_loss_default.tlog", folder / "square_offboard.tlog"
    lost, whole = skytwin.score(*paths, reference=folder / "square.ulg")
    assert (lost.diagnosis.cause, whole.diagnosis.cause) == ("link_lost", "none")


@pytest.mark.parametrize("name", ["square.BIN", "square.tlog"])
def test_ardupilots_square_agrees_with_its_truth_and_has_no_fault(data, name):
    truth = np.genfromtxt(data / "ardupilot" / "square_truth.csv", delimiter=",", names=True)
    path = data / "ardupilot" / name
    (episode,), (result,) = episodes_at(path), skytwin.score(path)
    for track in (episode.estimated.valid_part(), episode.flown):
        columns = truth["east_m"], truth["north_m"], -truth["down_m"]
        true_m = np.column_stack([np.interp(track.t_s, truth["t_s"], each) for each in columns])
        assert np.linalg.norm(track.positions_m - true_m, axis=1).max() < 0.5
    assert episode.commanded.valid_part().positions_at(np.array([62.9]))[0] == pytest.approx(
        (0, 20, 5), abs=0.5
    )
    assert episode.scored_span_s[1] == pytest.approx(128.46, abs=0.05)
    assert (result.diagnosis.cause, result.diagnosis.findings) == ("none", ())
    assert episode.finished


def test_an_arduplane_log_has_its_measured_positions(data):
    (log,) = read_dataflash([data / "public" / "dataflash" / "arduplane_4.6.bin"])
    frame, track = Origin(*log.fixes.geodetic[0]).frame, log.estimated
    assert (len(track), *track.t_s[[0, -1]]) == pytest.approx((1028, 417.601, 459.037), abs=1e-3)
    ends = np.array([(5.5573672, 95.3763291, 14.50), (5.5573492, 95.3758520, 6.12)])
    assert track.positions_m[[0, -1]] == pytest.approx(frame.position_enu_m(ends), abs=0.02)


@pytest.mark.parametrize(
    ("name", "success", "cause", "words"),
    [
        ("cases/kill-switch", False, "motors_stopped", "at 30.0 s: “Kill engaged”"),
        ("cases/ends-in-air", None, "ended_in_air", "15.0 m above its take-off, moving at 3.0"),
        ("cases/clock-step", None, "none", "Flew 67 m in 60 s"),
        ("cases/no-definitions/odometry-1.13", None, "unknown", "is unknown"),
        ("cases/no-definitions/odometry-1.16", None, "unknown", "is unknown"),
        ("public/tlog/vtol.tlog", None, "none", "no fault logged"),
        ("public/tlog/copter33_failsafe.tlog", False, "safety_stop", "switched to Return"),
        ("public/ulog/sitl_v1.8_parked.ulg", None, "none", "never armed"),
        ("public/ulog/sample_log_small.ulg", False, "estimator_error", "invalid for all 5 s"),
        ("public/dataflash/arduplane_4.6.bin", False, "motors_stopped", "in the air at 444.1 s"),
    ],
)
def test_each_log_gets_its_known_verdict(data, name, success, cause, words):
    (result,) = skytwin.score(data / name)
    assert (result.success, result.diagnosis.cause) == (success, cause)
    assert words in result.diagnosis.summary


def test_three_drones_are_three_episodes_and_a_tailsitter_keeps_to_its_route(data):
    assert len(skytwin.score(data / "cases" / "three-drones")) == 3
    folder = data / "cases" / "tailsitter"
    (result,) = skytwin.score(folder / "north.ulg", reference=folder / "route.csv")
    assert result.diagnosis.cause == "none"
