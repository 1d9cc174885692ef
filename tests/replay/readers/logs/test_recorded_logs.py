"""Logs that PX4 and ArduPilot wrote, against their simulator's truth and their known content."""

import shutil

import numpy as np
import pytest

import skytwin
from skytwin_core.geometry.transforms import wrap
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
