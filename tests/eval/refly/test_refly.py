"""The synthetic log climbs at 1 m/s, flies north at 2 m/s from 7 to 17 s, and lands by 22 s."""

import json

import numpy as np
import pytest

import skytwin
from skytwin import SkyTwinError
from skytwin_hil.flight.options import vehicle_config
from skytwin_replay.episode.mcap.export import write_episode
from tests.support import commands
from tests.support.files import dataflash
from tests.support.files.logs import T_S, Tlog, episodes_at, geodetic, ned_m, px4_topics, write_ulog
from tests.support.flights.originals import CHANGED, recovered, zigzag
from tests.support.scenes.yard import write_yard

VELOCITIES_M_S = np.gradient(ned_m(), T_S, axis=0)
FREE = np.full((len(T_S), 3), np.nan)


def ulog(path, position=None, velocity=VELOCITIES_M_S, flown=None, clock_s=0):
    asked = {"position": ned_m() if position is None else position, "velocity": velocity}
    topics = px4_topics(flown) | {"trajectory_setpoint": asked | {"yaw": np.pi / 2}}
    return write_ulog(path / "flight.ulg", topics, clock_s=clock_s)


def tlog(path):
    log = Tlog().fly()
    for t_s, position_m, velocity_m_s in zip(T_S, ned_m(), VELOCITIES_M_S, strict=True):
        fields = 0, 1, 1, 1, 0b110111000000, *position_m, *velocity_m_s, 0, 0, 0, 0, 0
        log.send(t_s, "set_position_target_local_ned", *fields, sender=(255, 190))
    return log.write(path / "flight.tlog")


def global_tlog(path, frame=5):
    """The synthetic log's `relative_alt` is always 0, so its home is as high as the aircraft."""
    log = Tlog().fly()
    for t_s, (*degrees, alt_m), velocity_m_s in zip(T_S, geodetic(), VELOCITIES_M_S, strict=True):
        place = *(round(each * 1e7) for each in degrees), alt_m if frame == 5 else 0
        fields = 0, 1, 1, frame, 0b110111000000, *place, *velocity_m_s, 0, 0, 0, 0, 0
        log.send(t_s, "set_position_target_global_int", *fields, sender=(255, 190))
    for t_s, speed_m_s in [(0.6, 9.0), (1.0, 7.1), (12.0, 3.0)]:
        log.send(t_s, "param_value", b"MPC_XY_VEL_MAX", speed_m_s, 9, 2, 0)
    log.send(1.0, "param_value", b"MPC_YAW_MODE", np.int32(3).view(np.float32), 6, 2, 1)
    log.send(1.0, "param_value", b"MPC_TILTMAX_AIR", 20.0, 9, 2, 1, sender=(1, 154))
    return log.write(path / "flight.tlog")


def bin_log(path):
    rows = dataflash.flight()
    for t_s, position_m in zip(T_S, ned_m(), strict=True):
        rows += [(t_s, f"PSC{a}", at_m, at_m) for a, at_m in zip("NED", position_m, strict=True)]
    return dataflash.write(path / "flight.bin", rows)


def guided_log(path):
    rows = [row for row in dataflash.flight() if row[:2] != (17, "MODE")]
    in_cm = np.hstack([ned_m(), VELOCITIES_M_S]) * np.tile([100, 100, -100], 2)
    rows += [(t_s, "GUIP", 3, *cm[:3], 0, *cm[3:]) for t_s, cm in zip(T_S, in_cm, strict=True)]
    return dataflash.write(path / "flight.bin", rows)


@pytest.mark.parametrize(
    ("write", "rates", "applied"),
    [
        (ulog, "logged", {}),
        (lambda path: ulog(path, clock_s=1_700_000_000), "logged", {}),
        (tlog, "logged", {}),
        (global_tlog, "logged", {"MPC_XY_VEL_MAX": 7.1}),
        (bin_log, "derived", {"WPNAV_SPEED": 750}),
        (guided_log, "logged", {"WPNAV_SPEED": 750}),
    ],
)
def test_each_kind_of_log_is_flown_while_it_was_in_the_air(write, rates, applied, tmp_path):
    found = skytwin.refly(write(tmp_path), out=tmp_path / "out")
    assert (found.feed_forward, found.parameters.applied) == (rates, applied)
    assert found.span_s[1] - found.span_s[0] == pytest.approx(19, abs=0.7)
    assert found.twin.gap.rms_m < 0.25
    assert found.twin.gap.parted_s is None
    assert abs(found.twin.response.lag_s) < 0.15


def test_a_tlogs_integers_and_its_heights_above_home_are_read(tmp_path):
    (episode,) = episodes_at(global_tlog(tmp_path, frame=6))
    assert episode.logged_parameters == {"MPC_XY_VEL_MAX": 7.1, "MPC_YAW_MODE": 3}
    assert episode.logged_setpoints.positions_m[120] == pytest.approx((0, 10.2, 5), abs=0.02)
    (over_terrain,) = episodes_at(global_tlog(tmp_path, frame=11))
    assert np.isnan(over_terrain.logged_setpoints.positions_m[:, 2]).all()


def test_a_missions_waypoints_are_flown_and_said_to_be_no_more(tmp_path):
    log = Tlog().fly(beat=lambda _: (3, 3, 4))
    for t_s, (*degrees, alt_m) in zip(T_S, geodetic(np.where(T_S < 7, 7, 17)), strict=True):
        place = *(round(each * 1e7) for each in degrees), alt_m
        log.send(t_s, "position_target_global_int", 0, 0, 0xFDF8, *place, *[0] * 8)
    found = skytwin.refly(log.write(tmp_path / "auto.tlog"), out=tmp_path, span_s=(5, 16))
    end_m = skytwin.read_episode(found.twin.episode).flown.positions_m[-1]
    assert end_m == pytest.approx((0, 20, 5), abs=0.3)
    assert (found.feed_forward, "only the waypoints" in found.notes[0]) == ("none", True)


@pytest.mark.parametrize(
    ("mode", "alt_m", "is_read"), [(4, 405, True), (6, 405, False), (4, 0, False)]
)
def test_px4s_waypoint_is_no_setpoint_in_offboard_or_in_a_landing(mode, alt_m, is_read, tmp_path):
    log = Tlog().fly(beat=lambda _: (12, mode << 16, 4))
    for t_s in T_S:
        log.send(t_s, "position_target_global_int", 0, 5, 0, 47 * 10**7, 8 * 10**7, alt_m, *[0] * 8)
    (episode,) = episodes_at(log.write(tmp_path / "flight.tlog"))
    assert bool(episode.logged_setpoints) == is_read


def test_a_log_with_no_feed_forward_gets_none(tmp_path):
    found = skytwin.refly(ulog(tmp_path, velocity=FREE), out=tmp_path / "out")
    assert abs(found.original_response.lag_s) < 0.05
    assert found.twin.response.lag_s == pytest.approx(found.twin.gap.lag_s, abs=0.05)
    assert found.twin.gap.lag_s > 0.6
    assert 7 < found.span_s[0] + found.twin.gap.parted_s < 9


def test_velocities_alone_are_flown_in_a_scene_that_is_turned(tmp_path):
    position = np.where([False, False, True], ned_m(), np.nan)
    where = {"scene": write_yard(tmp_path / "yard").source, "origin": (0, -20), "heading": -90}
    found = skytwin.refly(ulog(tmp_path, position), out=tmp_path / "out", **where)
    end_m = skytwin.read_episode(found.twin.episode).flown.positions_m[-1]
    assert end_m[:2] == pytest.approx((-20, -20), abs=1.0)
    assert found.twin.response.lag_s is None


def test_a_contact_ends_the_twins_flight_and_says_so(tmp_path):
    where = {"scene": write_yard(tmp_path / "yard").source, "origin": (10, 0), "heading": 90}
    found = skytwin.refly(ulog(tmp_path), out=tmp_path / "out", **where)
    assert not found.is_whole
    assert found.span_s[0] + found.twin.gap.duration_s == pytest.approx(11.75, abs=0.4)
    assert skytwin.score(tmp_path / "out")[0].diagnosis.cause == "collision"


def test_only_the_longest_stretch_is_flown_unless_another_is_asked_for(tmp_path):
    by_hand = ((T_S > 6) & (T_S < 9))[:, None]
    log = ulog(tmp_path, *(np.where(by_hand, np.nan, each) for each in (ned_m(), VELOCITIES_M_S)))
    found = skytwin.refly(log, out=tmp_path / "out")
    assert found.span_s[0] == pytest.approx(9, abs=0.1)
    assert found.twin.distances_m[0] < 0.5, "it was already moving"
    assert "2.3:6" in found.notes[0] or "2.4:6" in found.notes[0]
    assert skytwin.refly(log, out=tmp_path, span_s=(3, 6)).span_s == pytest.approx((3, 6))


@pytest.mark.parametrize(
    ("log", "options", "why"),
    [
        (lambda path: write_ulog(path / "manual.ulg"), {}, r"manual\.ulg: it holds no setpoints"),
        (ulog, {"vehicle": "mavlink"}, "real aircraft"),
        (ulog, {"vehicle": "kinematic", "fit": True}, "no airframe to fit"),
        (ulog, {"span_s": (40, 50)}, "from 2.0 to 24.0 s"),
        (ulog, {"span_s": (9, 3)}, "a start and a later end"),
        (ulog, {"span_s": (3, 7), "fit": True}, "needs 8.3 s"),
    ],
)
def test_what_cannot_be_flown_is_refused_before_anything_is_written(log, options, why, tmp_path):
    with pytest.raises(SkyTwinError, match=why):
        skytwin.refly(log(tmp_path), out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_every_view_gives_the_same_gap(tmp_path):
    off_m = np.interp(T_S, [10, 12], [0, 3])[:, None] * [0, 1, 0]
    log, out, file = ulog(tmp_path, flown=ned_m() + off_m), tmp_path / "out", tmp_path / "gap.json"
    ran = commands.skytwin("refly", log, "--out", out, "--json", file)
    gap = json.loads(file.read_text())["twin"]["gap"]
    assert (ran.returncode, gap["max_m"]) == (0, pytest.approx(3, abs=0.2))
    assert "They parted at 10.7 s" in ran.stdout
    (result,), (compared,) = skytwin.score(out), skytwin.compare(log, out)
    assert f"{gap['rms_m']:.2f} m RMS" in ran.stdout
    assert f"{gap['rms_m']:.2f} m RMS" in result.diagnosis.summary
    assert compared.gaps[0].gap.rms_m == pytest.approx(gap["rms_m"], abs=1e-3)


def test_a_fit_recovers_the_airframe_and_the_wind_and_narrows_the_gap(tmp_path):
    flown = skytwin.read_episode(zigzag({"kind": "quadrotor"} | CHANGED, tmp_path, leg_s=3))
    write_episode(tmp_path / "exported.mcap", flown)
    fit = skytwin.refly(tmp_path / "exported.mcap", out=tmp_path / "out", fit=True).fit
    assert recovered(fit) == pytest.approx((1, 1), abs=0.03)
    assert fit.figures["motor_lag_s"].value == pytest.approx(0.03, abs=0.01)
    assert fit.wind == pytest.approx(CHANGED["wind"], rel=0.1)
    assert fit.rms_after_m < fit.rms_before_m / 2
    written = vehicle_config(fit.vehicle_file).settings
    assert written["airframe"]["max_thrust_n"] == pytest.approx(1.3 * 7.355, rel=0.03)
    assert written["wind"]["speed_m_s"] == fit.wind["speed_m_s"]


def test_a_fit_says_what_a_flight_cannot_tell_and_keeps_a_users_file(tmp_path):
    log = ulog(tmp_path)
    fit = skytwin.refly(log, out=tmp_path, fit=True, span_s=(8, 17)).fit
    assert all(each.value is None and each.why_unknown for each in fit.figures.values())
    assert (fit.wind, fit.rms_after_m) == (None, pytest.approx(fit.rms_before_m))
    (tmp_path / "flight.airframe.toml").write_text("mass_kg = 2")
    with pytest.raises(SkyTwinError, match="it exists"):
        skytwin.refly(log, out=tmp_path, fit=True)
