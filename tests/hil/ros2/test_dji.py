"""The `dji` vehicle, on its stand-in and a simulated clock."""

import math

import numpy as np
import pytest

from skytwin import SkyTwinError, Stop, Velocity
from skytwin_core.geometry.transforms import wrap
from tests.fakes.ros2 import psdk
from tests.fakes.ros2.bench import Bench
from tests.hil.vehicles.aircraft import FENCE, SITE, Obliging, corner_task, following, texts
from tests.hil.vehicles.px4.conftest import yard
from tests.support.scenes.yard import Scripted, playing, route_task

__all__ = ["yard"]

LONG = route_task([(x, 0, 3) for x in range(-20, -5)])
OBTAIN, RELEASE = "obtain_ctrl_authority", "release_ctrl_authority"
ZEROS = [0, 0, 0, 0]


@pytest.fixture
def bench(yard, tmp_path, monkeypatch):
    return Bench("dji", yard, tmp_path, monkeypatch)


def requests(bench):
    return [arrival.name for arrival in bench.record.of(*psdk.Psdk.SERVES)]


def test_a_flight_passes_and_authority_goes_back_while_it_hovers(bench):
    episode, result = bench.fly()
    assert result.success
    assert requests(bench) == [OBTAIN, "takeoff", RELEASE]
    assert texts(episode, "mode") == ["Position", "Takeoff", "Position", "SDK control"]
    assert bench.record.positions_m[-1] == pytest.approx((4, 4, 2.8), abs=0.3)
    assert bench.record.of("setpoint")[-1].value == ZEROS
    assert "DJI M350 in free flight, through /wrapper/psdk_ros2" in bench.operator.told[0]


def test_a_landing_is_confirmed_once_at_its_pause(bench):
    episode, _ = bench.fly(operator=Obliging("arm", "land"))
    assert requests(bench) == [OBTAIN, "takeoff", "land", "start_confirm_landing", RELEASE]
    assert not bench.since("land", "setpoint")
    assert bench.stand_in.status == 0
    assert not texts(episode, "takeover")


def test_the_wire_is_east_north_up_and_counter_clockwise_at_50_hz(bench):
    episode, _ = bench.fly(LONG, playing([Velocity((2, 1, 0.5), 0.5)] * 20 + [Stop()]))
    setpoints, late_s = bench.record.of("setpoint"), episode.step_t_s[19]
    steady = next(setpoint for setpoint in setpoints if setpoint.t_s > late_s)
    assert steady.value == pytest.approx((2, 1, 0.5, 0.5), abs=0.15)
    assert np.diff([setpoint.t_s for setpoint in setpoints[:-1]]) == pytest.approx(0.02)


def test_satellites_tie_the_twin_although_the_fused_axes_are_turned(bench):
    """By `position_fused` alone, this flight would end 4 m from its place."""
    place = SITE.geodetic(np.array([-20.0, -15, 3]))
    settings = {"placement": "site"}
    episode, result = bench.fly(settings=settings, place=tuple(place), fused_turn_deg=8)
    assert result.success
    assert not texts(episode, "reset")
    assert episode.settings["take_off_m"] == pytest.approx((-20, -15, 0.2), abs=0.1)
    # Grid north is 1.1° from true north here.
    east_m, north_m, _ = bench.record.positions_m[-1]
    assert math.hypot(east_m, north_m) == pytest.approx(math.hypot(24, 19), abs=0.2)
    turn_deg = math.degrees(math.atan2(east_m, north_m) - math.atan2(24, 19))
    assert turn_deg == pytest.approx(-1.1, abs=0.4)


def test_the_bench_needs_no_measurement_and_says_what_it_is(bench):
    settings = {"bench": True, "lost_setpoints": None, "position": "gps"}
    _, result = bench.fly(settings=settings, muted=["rtk_position", "rtk_position_info"])
    assert result.success
    assert "ON THE BENCH" in bench.operator.told[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"settings": {"lost_setpoints": None}}, "what it does when its setpoints stop"),
        ({"settings": {"lost_setpoints": {"reaction": "flies on", "after_s": 0}}}, "only on the"),
        ({"settings": {"lost_setpoints": {"reaction": "hover", "after_s": 9}}}, "only on the"),
        ({"rates_hz": {"control_mode": 5}}, "set `control_information` to 50"),
        ({"rates_hz": {"rc": 1}}, "set `rc_channels_data` to 50"),
        ({"rtk": 34}, "RTK is a float solution"),
        ({"settings": {"position": "gps"}, "satellites": 4}, "4 satellites"),
        ({"settings": {"placement": "site"}, "rtk": 0}, "where on Earth it is. Its RTK has no"),
        ({"level": 4}, "signal level is 4"),
        ({"battery": 0.2}, "battery is at 20%"),
        ({"muted": ["battery"]}, "charge is unknown.*least_battery = 0"),
        ({"settings": {"lost_setpoints": {"reaction": "return", "after_s": 1}}}, "return_height_m"),
        ({"settings": {"fence": FENCE | {"floor_m": -1}}}, "below the ground"),
        ({"has_remote": False}, "remote is not connected"),
        ({"sticks": (0, 0, 0, -9000)}, "stick is off centre"),
        ({"has_authority": True}, "already has control authority"),
        ({"muted": ["attitude"]}, "Nothing arrived on /wrapper/psdk_ros2/attitude"),
    ],
)
def test_it_is_not_armed(bench, options, words):
    with pytest.raises(SkyTwinError, match=words):
        bench.fly(**options)
    assert not bench.record.arrivals


def test_authority_at_ten_hertz_is_enough(bench):
    assert bench.fly(rates_hz={"control_mode": 10, "rc": 10})[1].success


@pytest.mark.parametrize(
    ("options", "words", "tried"),
    [
        ({"denies": [OBTAIN]}, "denied control authority", []),
        ({"ignores": [OBTAIN]}, "does not show it", []),
        ({"model": "M400"}, "as an M350 would", []),
        ({"denies": ["takeoff"]}, "refused to take off", ["takeoff"]),
        ({"ignores": ["takeoff"]}, "Commands were not followed", ["takeoff"]),
    ],
)
def test_without_authority_or_a_take_off_it_never_starts(bench, options, words, tried):
    with pytest.raises(SkyTwinError, match=words):
        bench.fly(**options)
    assert requests(bench) == [OBTAIN, *tried, RELEASE]
    assert not bench.record.of("setpoint")
    assert not bench.stand_in.has_authority


@pytest.mark.parametrize(
    ("model", "mishap", "arguments", "cause"),
    [
        ("M350", "takeover", {}, "takeover"),
        ("M400", "takeover", {"display": psdk.ATTITUDE}, "takeover"),
        ("M300", "takeover", {"display": psdk.FORCED}, "safety_stop"),
        ("M400", "lose_remote", {}, "safety_stop"),
    ],
)
def test_authority_that_is_withdrawn_is_never_taken_back(bench, model, mishap, arguments, cause):
    policy = bench.at_step(3, following(LONG), mishap, **arguments)
    _, result = bench.fly(LONG, policy, settings={"model": model}, model=model)
    assert result.diagnosis.cause == cause
    assert all(setpoint.t_s < 0.05 for setpoint in bench.since(mishap, "setpoint"))
    assert requests(bench) == [OBTAIN, "takeoff"]
    assert bench.operator.asked == ["arm"]


def test_a_takeover_during_the_take_off_is_the_flights_ending(bench, monkeypatch):
    monkeypatch.setattr(psdk.Psdk, "on_takeoff", lambda self, _: self.do("takeover"))
    episode, _ = bench.fly()
    assert episode.ending == "takeover"
    assert not bench.record.of("setpoint")


def on_the_way_up(monkeypatch, happen):
    """It happens once, half a metre up."""
    behave, to_come = psdk.Psdk.behave, [happen]

    def behave_badly(stand_in):
        behave(stand_in)
        if to_come and stand_in.body.position_m[2] > 0.5:
            to_come.pop()(stand_in)

    monkeypatch.setattr(psdk.Psdk, "behave", behave_badly)


def test_the_take_off_is_recorded_from_the_ground(bench):
    episode, _ = bench.fly()
    heights_m = episode.estimated.positions_m[:, 2]
    assert heights_m[0] < 0.4
    assert np.abs(np.diff(heights_m)).max() < 0.2


@pytest.mark.parametrize(
    ("mishap", "arguments", "layer", "words"),
    [
        ("jump", {"enu_m": (0, 7, 0)}, "estimator", "jumped by 7"),
        ("run_away", {"up_m_s": 4}, "vehicle", "above the fence's ceiling"),
    ],
)
def test_the_take_off_is_guarded(bench, monkeypatch, mishap, arguments, layer, words):
    on_the_way_up(monkeypatch, lambda stand_in: stand_in.do(mishap, **arguments))
    episode, result = bench.fly()
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", layer)
    assert words in texts(episode, "safety_stop")[0]
    assert requests(bench) == [OBTAIN, "takeoff", RELEASE]
    assert bench.record.positions_m[:, 2].max() < 15
    assert not bench.record.of("setpoint")
    assert "the remote has control" in " ".join(bench.operator.told)


def test_ctrl_c_during_the_take_off_gives_authority_back_at_once(bench, monkeypatch):
    def interrupt(stand_in):
        stand_in.note("called off")
        bench.child.interrupt()

    on_the_way_up(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        bench.fly()
    assert bench.since("called off", RELEASE)[0].t_s < 0.2
    assert not bench.record.of("setpoint")


def test_a_landing_that_breaks_off_gives_authority_back(bench, monkeypatch):
    def hover(stand_in, _):
        stand_in.takeover()
        stand_in.has_authority = True

    monkeypatch.setattr(psdk.Psdk, "on_start_confirm_landing", hover)
    episode, _ = bench.fly(operator=Obliging("arm", "land"))
    assert "no longer landing" in texts(episode, "safety_stop")[0]
    assert bench.since("start_confirm_landing", RELEASE)[0].t_s < 5
    assert "Take control" in bench.operator.told[-1]


def test_a_topic_that_falls_silent_before_the_confirmation_is_not_believed(bench):
    def meanwhile():
        bench.do("mute", only=["flight_status"])
        bench.wired.beat(4, 0, lambda: None)

    with pytest.raises(SkyTwinError, match="Nothing arrived on /wrapper/psdk_ros2/flight_status"):
        bench.fly(operator=Obliging("arm", before_arming=meanwhile))
    assert not requests(bench)


def test_the_operator_is_told_how_to_take_over_and_what_silence_does(bench):
    with pytest.raises(SkyTwinError, match="did not confirm"):
        bench.fly(operator=Obliging())
    assert "Link lost  `hover` after 0.5 s" in bench.operator.told[0]
    assert "Takeover   use the mode switch" in bench.operator.told[0]


@pytest.mark.parametrize(
    ("mishap", "arguments", "cause", "layer", "words", "within_s"),
    [
        ("move_stick", {}, "takeover", None, "moved a stick", 0.05),
        ("fall_back", {}, "safety_stop", "vehicle", "not followed: it went into Attitude", 0.5),
        ("mute", {}, "link_lost", "link", "Nothing arrived", 3.1),
        ("mute", {"only": ["control_mode"]}, "link_lost", "link", "/control_mode", 3.1),
    ],
)
def test_it_is_braked_and_given_back(bench, mishap, arguments, cause, layer, words, within_s):
    episode, result = bench.fly(LONG, bench.at_step(4, following(LONG), mishap, **arguments))
    assert (result.diagnosis.cause, result.diagnosis.layer) == (cause, layer)
    assert words in texts(episode, cause)[0]
    last, release = bench.record.of("setpoint")[-1], bench.record.of(RELEASE)[0]
    assert last.value == ZEROS
    assert last.t_s <= release.t_s < bench.record.of(mishap)[0].t_s + within_s
    assert requests(bench).count(OBTAIN) == 1


def test_a_release_that_has_no_effect_is_asked_for_again(bench):
    bench.fly(LONG, bench.at_step(1, following(LONG), "move_stick"), ignores=[RELEASE])
    assert requests(bench) == [OBTAIN, "takeoff", RELEASE, RELEASE, RELEASE]


def test_an_aircraft_that_accepts_everything_and_stays_still_is_blamed_within_seconds(bench):
    task = route_task([(x / 5, 0, 3) for x in range(-100, 0)])
    policy = bench.at_step(0, Scripted(lambda seen: Velocity((1, 0, 0))), "stop_following")
    episode, result = bench.fly(task, policy)
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", "vehicle")
    assert "Commands were not followed" in result.diagnosis.summary
    assert np.diff(episode.scored_span_s)[0] < 5


@pytest.mark.parametrize("topic", ["position_fused", "control_mode"])
def test_stale_telemetry_means_zeros_and_the_flight_goes_on(bench, topic):
    policy = bench.at_step(4, following(LONG), "mute", only=[topic], duration_s=2.5)
    episode, result = bench.fly(LONG, policy)
    assert result.success
    assert texts(episode, "stale_telemetry")
    blind = [one.value for one in bench.since("mute", "setpoint") if 0.65 < one.t_s < 2.45]
    assert len(blind) > 80
    assert all(axes == ZEROS for axes in blind)


@pytest.mark.parametrize(
    ("mishap", "arguments"),
    [
        ("jump", {"enu_m": (0, 7, 0)}),
        ("glitch", {"enu_m": (0, 4, 0)}),
        ("lose_rtk", {}),
    ],
)
def test_a_jump_or_a_lost_fix_ends_in_a_hover_and_no_dart(bench, mishap, arguments):
    _, result = bench.fly(LONG, bench.at_step(4, following(LONG), mishap, **arguments))
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", "estimator")
    assert np.abs(bench.record.positions_m[:, 1]).max() < 0.6
    assert bench.record.track[-1].speed_m_s < 0.5


def test_a_fix_whose_quality_is_no_longer_reported_is_no_fix(bench):
    task = route_task([(x / 2, 0, 3) for x in range(-40, 0)])
    policy = bench.at_step(0, following(task), "mute", only=["rtk_position_info"])
    _, result = bench.fly(task, policy)
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", "estimator")


def test_one_stray_fix_is_no_jump(bench):
    policy = bench.at_step(4, following(LONG), "glitch", enu_m=(0, 4, 0), duration_s=0.195)
    episode, result = bench.fly(LONG, policy)
    assert result.success
    assert not texts(episode, "reset")


def test_the_gimbal_points_as_the_camera_does_and_follows_the_nose(bench):
    bench.fly(corner_task(), settings={"gimbal": True})
    gimbal = bench.stand_in
    assert gimbal.gimbal_pitch_rad == pytest.approx(math.radians(45))
    assert wrap(gimbal.gimbal_yaw_rad - gimbal.body.yaw_rad) == pytest.approx(0, abs=1e-3)


def test_the_gimbal_turns_to_a_heading_between_south_and_west(bench):
    with pytest.raises(SkyTwinError, match="denied control authority"):
        bench.fly(settings={"gimbal": True}, yaw_deg=-135, denies=["obtain_ctrl_authority"])
    assert wrap(bench.stand_in.gimbal_yaw_rad) == pytest.approx(math.radians(-135), abs=0.01)


def test_a_model_with_no_battery_topic_flies_if_none_is_asked_for_and_lands_as_usual(bench):
    settings, operator = {"safety": {"least_battery": 0}}, Obliging("arm", "land")
    episode, result = bench.fly(settings=settings, muted=["battery"], operator=operator)
    assert result.success
    assert "Land" in texts(episode, "mode")
    assert "Forced landing" not in texts(episode, "mode")


def test_it_brakes_in_time_for_a_wall(bench):
    task = route_task([(17 + 0.4 * x, 0, 1.7) for x in range(20)], kind="traversal")
    _, result = bench.fly(task, playing([Velocity((2, 0, 0))] * 20))
    assert (result.diagnosis.cause, result.metrics["collision"]) == ("safety_stop", False)


def test_a_gimbal_that_does_not_turn_is_found_out_on_the_ground(bench):
    with pytest.raises(SkyTwinError, match="gimbal stopped 45° from"):
        bench.fly(settings={"gimbal": True}, ignores=["gimbal_rotation"])
    assert not requests(bench)
