"""Faults and airframes on a real PX4 SITL. These run when SKYTWIN_PX4 names one."""

import math
import os
from dataclasses import replace

import numpy as np
import pytest
from pyulog import ULog

from skytwin_hil.vehicles.airframe import load_airframe
from tests.hil.vehicles.aircraft import on_earth, texts
from tests.hil.vehicles.faults.cases import (
    HARMLESS,
    LATER,
    LINE,
    WALL_AHEAD,
    diagnosed,
    stopping_at,
    veering,
)
from tests.support.isolation import isolated
from tests.support.scenes.yard import route_task, write_yard

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("SKYTWIN_PX4"), reason="SKYTWIN_PX4 names no PX4"),
]
CLIMBING_TURN = route_task([(x - 60, 20, 15 + x / 4) for x in range(70)], np.arange(70) / 30)
BY_BAROMETER = {"parameters": {"EKF2_HGT_REF": 0, "EKF2_GPS_CTRL": 1}}
"""By default PX4 takes its height from GPS, and outvotes a bad barometer."""
BY_COMPASS = {"parameters": {"EKF2_MAG_TYPE": 1, "EKF2_HEAD_NOISE": 0.8, "EKF2_GYR_NOISE": 0.3}}
"""By default PX4 rejects a heading that its gyro does not bear out."""
ALL_HARMLESS = HARMLESS | {"imu": {"accel_bias_m_s2": [0.05, 0, 0], "gyro_bias_deg_s": [0, 0, 0.1]}}


def flight(settings, task, folder, policy=None):
    yard = on_earth(write_yard(folder / "yard"))
    policy = policy and policy[0](*policy[1:])
    episode, diagnosis = diagnosed({"kind": "px4"} | settings, yard, task, folder, policy)
    return replace(episode, frames=()), diagnosis


def ring_of(count):
    angles = (np.arange(count) + 0.5) * math.tau / count
    rotors = [
        {"forward_m": 0.3 * math.cos(a), "left_m": 0.3 * math.sin(a), "spin": ("cw", "ccw")[k % 2]}
        for k, a in enumerate(angles)
    ]
    figures = {"rotors": rotors, "max_thrust_n": 50 / count}
    return load_airframe("hexarotor").model_dump(mode="json") | figures


@pytest.mark.parametrize(
    ("airframe", "count"), [("hexarotor", 6), ("octorotor", 8), (ring_of(12), 12)]
)
def test_px4_flies_every_rotor_of_an_airframe(airframe, count, tmp_path):
    _, diagnosis = isolated(flight, {"airframe": airframe}, CLIMBING_TURN, tmp_path)
    assert diagnosis.cause == "none", diagnosis
    log = ULog(str(tmp_path / "flight.ulg"), ["actuator_motors"])
    motors = log.get_dataset("actuator_motors").data
    assert sum(np.nanmax(motors[f"control[{k}]"], initial=0) > 0.3 for k in range(12)) == count


@pytest.mark.parametrize(
    ("fault", "layer"),
    [
        ({"motor": {"loss": 1} | LATER}, "vehicle"),
        ({"motor": {"loss": 0.6} | LATER}, "vehicle"),
        ({"battery": {"drain_per_s": 0.2} | LATER}, "vehicle"),
        ({"battery": {"sag": 0.6} | LATER}, "vehicle"),
        ({"payload": {"mass_kg": 1.8} | LATER}, "vehicle"),
        ({"wind": {"speed_m_s": 25} | LATER}, "vehicle"),
        ({"link": {"loss": 0.98} | LATER}, "link"),
        ({"gps": {"delay_s": 1.5} | LATER}, "estimator"),
        ({"barometer": {"bias_m": 8} | LATER} | BY_BAROMETER, "estimator"),
        ({"barometer": {"drift_m_s": 1} | LATER} | BY_BAROMETER, "estimator"),
        ({"barometer": {"frozen": LATER}} | BY_BAROMETER, "estimator"),
        ({"magnetometer": {"bias_deg": 40} | LATER} | BY_COMPASS, "estimator"),
        ({"imu": {"accel_bias_m_s2": [0, 0, 4]} | LATER}, "estimator"),
        ({"imu": {"gyro_bias_deg_s": [20, 0, 0]} | LATER}, "estimator"),
        ({"imu": {"frozen": LATER}}, "estimator"),
    ],
    ids=str,
)
def test_a_fault_that_fails_the_flight_is_blamed_on_its_layer(fault, layer, tmp_path):
    episode, diagnosis = isolated(flight, fault, CLIMBING_TURN, tmp_path)
    assert diagnosis.layer == layer, diagnosis
    assert texts(episode, "fault_injected")


@pytest.mark.parametrize(
    "settings",
    [
        ALL_HARMLESS,
        {"airframe": "octorotor", "motor": {"loss": 1} | LATER},
        {"magnetometer": {"frozen": LATER}},
    ],
)
def test_faults_that_it_can_bear_fail_nothing(settings, tmp_path):
    assert isolated(flight, settings, LINE, tmp_path)[1].cause == "none"


@pytest.mark.parametrize(("task", "policy"), [(LINE, (veering,)), (WALL_AHEAD, None)])
def test_harmless_faults_do_not_excuse_a_policy(task, policy, tmp_path):
    assert isolated(flight, ALL_HARMLESS, task, tmp_path, policy)[1].layer == "policy"


@pytest.mark.parametrize(("delay_s", "layer"), [(0.0, None), (0.6, "link")])
def test_a_policy_that_stops_in_time_on_a_prompt_link_is_not_blamed_on_a_late_one(
    delay_s, layer, tmp_path
):
    task = replace(route_task([(x, 0, 5) for x in range(-40, 17)]), step_budget=200)
    _, diagnosis = isolated(
        flight, {"link": {"delay_s": delay_s}}, task, tmp_path, (stopping_at, 13)
    )
    assert (diagnosis.cause, diagnosis.layer) == ("collision" if layer else "none", layer)
