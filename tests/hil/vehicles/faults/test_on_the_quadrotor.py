"""What each fault does to the quadrotor, and which layer is blamed."""

import math
from dataclasses import replace

import numpy as np
import pytest

from skytwin_core.geometry.transforms import Pose
from skytwin_hil.vehicles.sim.quadrotor import Quadrotor, Settings
from skytwin_hil.vehicles.types import Setpoint
from tests.hil.vehicles.aircraft import fly_on, texts
from tests.hil.vehicles.faults.cases import (
    HARMLESS,
    LATER,
    LINE,
    WALL_AHEAD,
    diagnosed,
    stopping_at,
    veering,
)
from tests.support.scenes.yard import route_task

QUADROTOR = {"kind": "quadrotor"}
HERE = Pose.level(np.array([0.0, 0, 100]), 0.0)
AHEAD = Pose.level(np.array([40.0, 0, 100]), 0.0)
G = 9.80665
SLOW = pytest.mark.slow


def samples(target=HERE, seconds=8.0, **settings):
    vehicle = Quadrotor(Settings(pacing="stream", **settings), None, 0)
    return [*vehicle.start(HERE, 0.0), *vehicle.follow(Setpoint(target, seconds))]


def positions(flown):
    return np.array([sample.true.position_m for sample in flown])


@pytest.mark.parametrize("table", [name for name in HARMLESS if name != "camera"] + ["wind"])
def test_a_fault_changes_nothing_before_its_time_and_is_an_event_then(table):
    fault = HARMLESS.get(table, {"speed_m_s": 5}) | LATER
    flown = samples(AHEAD, **{table: fault})
    apart_m = np.abs(positions(flown) - positions(samples(AHEAD))).max(axis=1)
    assert apart_m[:61].max() < 1e-9 < 0.005 < apart_m[61:].max()
    events = [event for sample in flown for event in sample.events]
    assert [event.t_s for event in events if event.kind == "fault_injected"] == [3.0]


def test_a_battery_runs_out_when_its_drain_says_and_the_aircraft_falls():
    flown = samples(seconds=4.3, battery={"from_s": 1, "used": 0.4, "drain_per_s": 0.2})
    assert flown[80].true.position_m[2] == pytest.approx(100)
    assert flown[-1].velocity_m_s[2] == pytest.approx(-G * (0.3 - 0.03), rel=0.05)


@pytest.mark.parametrize(("mass_kg", "is_carried"), [(0.8, True), (1.6, False)])
def test_it_carries_no_more_than_its_motors_lift(mass_kg, is_carried):
    end = samples(seconds=15, payload={"mass_kg": mass_kg})[-1]
    assert (abs(end.true.position_m[2] - 100) < 0.5) == is_carried


def test_it_drops_on_the_side_of_the_motor_that_dies():
    for rotor, side in ((1, (1, -1)), (2, (-1, 1)), (3, (1, 1))):
        end = samples(seconds=0.25, motor={"loss": 1, "rotors": [rotor]})[-1]
        assert tuple(np.sign(end.true.position_m[:2])) == side


def test_an_octorotor_outlives_a_motor():
    end = samples(seconds=15, airframe="octorotor", motor={"loss": 1})[-1]
    assert math.dist(end.true.position_m, HERE.position_m) < 0.3


@pytest.mark.parametrize("airframe", ["iris", "hexarotor", "octorotor"])
@pytest.mark.parametrize(("speed_m_s", "holds"), [(19, True), (22, False)])
def test_wind_over_20_m_s_blows_it_away(airframe, speed_m_s, holds):
    end = samples(airframe=airframe, wind={"speed_m_s": speed_m_s})[-1]
    assert (math.dist(end.true.position_m, HERE.position_m) < 0.5) == holds


def test_a_late_link_shows_the_past_and_makes_it_follow_late():
    prompt, late = samples(AHEAD), samples(AHEAD, link={"delay_s": 0.5})
    assert late[-1].age_s == pytest.approx(0.5)
    assert late[-1].observed.position_m == pytest.approx(late[-11].true.position_m)
    assert late[-1].true.position_m == pytest.approx(prompt[-11].true.position_m, abs=0.1)


def test_sensors_err_by_what_was_asked_and_the_aircraft_the_other_way():
    end = samples(barometer={"bias_m": 2}, magnetometer={"bias_deg": 10})[-1]
    assert end.true.position_m[2] == pytest.approx(98, abs=0.1)
    assert math.degrees(end.true.yaw_rad) == pytest.approx(10, abs=0.1)
    assert end.estimated.position_m == pytest.approx(HERE.position_m, abs=0.1)
    flown = samples(AHEAD, gps={"delay_s": 0.2})
    assert flown[-1].estimated.position_m == pytest.approx(flown[-5].true.position_m)


@pytest.mark.parametrize(
    ("fault", "layer"),
    [
        ({"motor": {"loss": 1} | LATER}, "vehicle"),
        ({"motor": {"loss": 0.6} | LATER}, "vehicle"),
        ({"battery": {"drain_per_s": 0.3} | LATER}, "vehicle"),
        ({"battery": {"sag": 0.6} | LATER}, "vehicle"),
        ({"payload": {"mass_kg": 2} | LATER}, "vehicle"),
        ({"wind": {"speed_m_s": 25} | LATER}, "vehicle"),
        ({"link": {"cut": LATER}}, "link"),
        ({"link": {"loss": 0.98} | LATER}, "link"),
        ({"gps": {"delay_s": 2.5} | LATER}, "estimator"),
        ({"gps": {"drift_m_s": [0, 1, 0]} | LATER}, "estimator"),
        ({"barometer": {"bias_m": 8} | LATER}, "estimator"),
        ({"barometer": {"drift_m_s": 2} | LATER}, "estimator"),
        ({"magnetometer": {"bias_deg": 50} | LATER}, "estimator"),
        ({"magnetometer": {"bias_deg": 120} | LATER}, "estimator"),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "others", [pytest.param({}, marks=SLOW), HARMLESS], ids=["alone", "among harmless ones"]
)
def test_a_fault_that_fails_the_flight_is_blamed_on_its_layer(yard, tmp_path, fault, layer, others):
    episode, diagnosis = diagnosed(QUADROTOR | others | fault, yard, LINE, tmp_path)
    assert diagnosis.layer == layer, diagnosis
    assert texts(episode, "fault_injected")
    assert "fault_injected" in [finding.kind for finding in diagnosis.findings]


@pytest.mark.parametrize("sensor", ["barometer", "magnetometer"])
def test_a_sensor_that_freezes_in_a_climbing_turn_is_blamed(yard, tmp_path, sensor):
    task = route_task([(x - 60, 20, 15 + x / 4) for x in range(60)], np.arange(60) / 30)
    _, diagnosis = diagnosed(QUADROTOR | {sensor: {"frozen": LATER}}, yard, task, tmp_path)
    assert diagnosis.layer == "estimator", diagnosis


def test_harmless_faults_fail_nothing(yard, tmp_path):
    assert diagnosed(QUADROTOR | HARMLESS, yard, LINE, tmp_path)[1].cause == "none"


@pytest.mark.parametrize("pacing", ["stream", pytest.param("settle", marks=SLOW)])
@pytest.mark.parametrize("faults", [HARMLESS, {"link": {"delay_s": 0.3}}], ids=["all", "delay"])
@pytest.mark.parametrize("error", ["veers", "hits the wall", "stops early", "overshoots"])
def test_harmless_faults_do_not_excuse_a_policy(yard, tmp_path, error, faults, pacing):
    task, policy = {
        "veers": (LINE, veering()),
        "hits the wall": (WALL_AHEAD, None),
        "stops early": (LINE, stopping_at(-30)),
        "overshoots": (replace(LINE, step_budget=200), stopping_at(25)),
    }[error]
    _, diagnosis = diagnosed(QUADROTOR | faults | {"pacing": pacing}, yard, task, tmp_path, policy)
    assert diagnosis.layer == "policy", diagnosis


@pytest.mark.parametrize("delay_s", [0.6, pytest.param(1.5, marks=SLOW)])
@pytest.mark.parametrize("y_m", [0, 20], ids=["at a wall", "in the open"])
def test_a_policy_that_stops_in_time_on_a_prompt_link_is_not_blamed_on_a_late_one(
    yard, tmp_path, y_m, delay_s
):
    task = replace(route_task([(x, y_m, 5) for x in range(-40, 17)]), step_budget=200)
    prompt = diagnosed(QUADROTOR, yard, task, tmp_path / "prompt", stopping_at(13))[1]
    vehicle = QUADROTOR | {"link": {"delay_s": delay_s}}
    late = diagnosed(vehicle, yard, task, tmp_path / "late", stopping_at(13))[1]
    assert prompt.cause == "none" != late.cause
    assert late.layer == "link", late


def test_nobody_is_blamed_for_a_wall_that_a_very_late_link_had_not_yet_shown(yard, tmp_path):
    vehicle = QUADROTOR | {"link": {"delay_s": 1.5}}
    task = replace(WALL_AHEAD, step_budget=200)
    _, diagnosis = diagnosed(vehicle, yard, task, tmp_path, stopping_at(18))
    assert (diagnosis.cause, diagnosis.layer) == ("collision", None)
    assert "cannot tell" in diagnosis.summary


@pytest.mark.parametrize(("from_s", "is_noted"), [(0.3, False), (500, True)])
def test_a_fault_that_is_due_after_the_ending_gets_a_note(yard, tmp_path, from_s, is_noted):
    faults = {name: HARMLESS[name] | {"from_s": from_s} for name in ("motor", "camera")}
    faults["link"] = {"cut": {"from_s": from_s, "for_s": 0.1}}
    task = route_task([(x, 20, 15) for x in range(6)])
    _, result = fly_on(QUADROTOR | faults, yard, task, tmp_path / "a.mcap", None, frames="none")
    noted = {note.split("`")[1] for note in result.notes if "ended before" in note}
    assert noted == ({"motor.from_s", "camera.from_s", "link.cut.from_s"} if is_noted else set())
