"""Against a real ArduCopter SITL. These run when SKYTWIN_ARDUPILOT names one."""

import os

import numpy as np
import pytest

import skytwin
from skytwin_replay.episode.task_kinds import BUILT_IN_TASKS
from tests.hil.vehicles.aircraft import by_the_wall_task, corner_task, texts
from tests.hil.vehicles.ardupilot.real import compass_turn_deg, in_the_yard, open_sockets
from tests.hil.vehicles.faults.cases import HARMLESS, LATER, LINE
from tests.hil.vehicles.faults.test_on_real_px4 import CLIMBING_TURN
from tests.hil.vehicles.px4.real import expert_in_town
from tests.support.isolation import isolated
from tests.support.scenes.yard import route_task

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("SKYTWIN_ARDUPILOT"), reason="no SKYTWIN_ARDUPILOT"),
]


@pytest.mark.parametrize("kind", tuple(BUILT_IN_TASKS))
def test_the_expert_completes_every_task(kind, tmp_path):
    result = isolated(expert_in_town, kind, "stream", tmp_path, "ardupilot")
    assert result.success, result.diagnosis
    assert result.metrics["collision"] is False
    if not kind.endswith("goal"):
        assert result.metrics["avg_tcr"] >= 0.95


def test_it_agrees_with_the_twin_takes_parameters_lands_and_keeps_a_whole_log(tmp_path):
    settings = {"land": True, "parameters": {"WPNAV_SPEED": 300}}
    episode, diagnosis = isolated(in_the_yard, settings, LINE, tmp_path)
    assert diagnosis.cause == "none"
    estimated, true = episode.estimated, episode.true
    assert np.abs(estimated.positions_m - true.positions_at(estimated.t_s)).max() < 0.4
    assert np.degrees(abs(np.median(estimated.yaw_rad) - np.median(true.yaw_rad))) < 3
    assert true.positions_m[-1, 2] < 0.4
    assert episode.settings["aircraft"]["parameters"]["WPNAV_SPEED"] == 300
    (result,) = skytwin.score(tmp_path / "flight.bin")
    assert (result.diagnosis.cause, result.ending) == ("none", None)


def test_it_settles_at_each_step_and_a_log_that_ends_in_the_air_is_whole(tmp_path):
    _, diagnosis = isolated(in_the_yard, {"pacing": "settle"}, corner_task(), tmp_path)
    assert (diagnosis.cause, diagnosis.findings) == ("none", ())
    (result,) = skytwin.score(tmp_path / "flight.bin")
    assert not [note for note in result.notes if note.startswith("Incomplete")]


def test_only_the_socket_that_calls_the_physics_is_on_every_interface(tmp_path):
    ((kind, address),) = isolated(open_sockets, corner_task(), tmp_path)
    assert kind == "udp"
    assert int(address.partition(":")[2], 16) >= 32768


def test_a_policy_that_flies_into_a_wall_is_diagnosed_so(tmp_path):
    _, diagnosis = isolated(in_the_yard, {}, by_the_wall_task(), tmp_path)
    assert (diagnosis.cause, diagnosis.layer) == ("collision", "policy")


@pytest.mark.parametrize(
    "settings",
    [
        HARMLESS | {"imu": {"accel_bias_m_s2": [0.05, 0, 0], "gyro_bias_deg_s": [0, 0, 0.1]}},
        {"wind": {"speed_m_s": 6, "gust_m_s": 1.5}},
        {"airframe": "hexarotor"},
        {"airframe": "octorotor", "motor": {"loss": 1} | LATER},
        {"airframe": "matrice-350"},
    ],
    ids=["harmless", "wind", "hexarotor", "octorotor", "matrice"],
)
def test_what_it_can_bear_fails_nothing(settings, tmp_path):
    _, diagnosis = isolated(in_the_yard, settings, CLIMBING_TURN, tmp_path)
    assert diagnosis.cause == "none", diagnosis


@pytest.mark.parametrize(
    ("fault", "layer"),
    [
        ({"motor": {"loss": 1} | LATER}, "vehicle"),
        ({"battery": {"used": 0.9} | LATER, "parameters": {"BATT_FS_LOW_ACT": 1}}, "vehicle"),
        ({"link": {"cut": LATER}}, "link"),
        ({"gps": {"lost": LATER}}, "estimator"),
        ({"gps": {"delay_s": 2} | LATER}, "estimator"),
        ({"barometer": {"frozen": LATER}}, "estimator"),
        ({"imu": {"frozen": LATER}}, "estimator"),
    ],
    ids=str,
)
def test_a_fault_that_fails_the_flight_is_blamed_on_its_layer(fault, layer, tmp_path):
    _, diagnosis = isolated(in_the_yard, fault, CLIMBING_TURN, tmp_path)
    assert diagnosis.layer == layer, diagnosis


def test_a_return_from_its_own_fence_is_followed_past_its_pause_to_the_ground(tmp_path):
    fence = {"parameters": {"FENCE_ENABLE": 1, "FENCE_RADIUS": 30}}
    episode, diagnosis = isolated(in_the_yard, fence, LINE, tmp_path)
    assert (diagnosis.cause, diagnosis.layer) == ("safety_stop", "vehicle")
    assert episode.true.positions_m[-1, 2] < 0.4


def test_sensor_faults_mislead_it_by_their_size_and_in_their_sense(tmp_path):
    faults = {
        "gps": {"drift_m_s": [0.1, -0.05, 0]},
        "barometer": {"drift_m_s": 0.05},
        "magnetometer": {"bias_deg": 10},
    }
    hover = route_task([(0, 0, 15)] * 200)
    episode, _ = isolated(in_the_yard, faults, hover, tmp_path)
    estimated, true = episode.estimated, episode.true
    flown_s = true.t_s[-1] - episode.step_t_s[0]
    error_m = estimated.positions_m[-1] - true.positions_m[-1]
    assert error_m / flown_s == pytest.approx([0.1, -0.05, 0.05], rel=0.2)
    assert compass_turn_deg(tmp_path / "flight.bin") == pytest.approx(10, abs=1.5)
    assert len(texts(episode, "fault_injected")) == 3
