"""The `ardupilot` vehicle, with the stand-in as its ArduCopter."""

import math
import os
import re

import numpy as np
import pytest

from skytwin import SkyTwinError
from skytwin_eval.suites.suite_file import read_suite_file
from skytwin_eval.suites.variants import variants_of
from skytwin_hil.flight.options import vehicle_config
from skytwin_hil.vehicles import VEHICLES
from skytwin_hil.vehicles.airframe import load_airframe
from skytwin_hil.vehicles.ardupilot.sitl.frames import ThrustCurve, copter_frame
from tests.fakes.ardupilot import write_build
from tests.hil.vehicles.aircraft import corner_task, fly_on, texts


@pytest.fixture(autouse=True)
def no_real_ardupilot(monkeypatch):
    monkeypatch.delenv("SKYTWIN_ARDUPILOT", raising=False)


def fly(build, yard, path, **settings):
    vehicle = {"kind": "ardupilot", "ardupilot": str(build), "pacing": "stream"} | settings
    return fly_on(vehicle, yard, corner_task(), path, frames="none")


def test_it_flies_in_the_scenes_frame_with_a_gps_fault_and_keeps_its_log(yard, path, tmp_path):
    build = write_build(tmp_path / "ardupilot")
    parameters = {"parameters": {"RTL_ALT": 900}, "optional_parameters": {"PSC_OF_OLD": 1}}
    episode, result = fly(build, yard, path, gps={"drift_m_s": [0.04, -0.02, 0]}, **parameters)
    assert result.success, result.diagnosis
    assert texts(episode, "mode") == ["Stabilize", "Guided", "Brake"]
    assert not texts(episode, "stale_telemetry")
    estimated, true = episode.estimated, episode.true
    error_m = estimated.positions_m[-1] - true.positions_m[-1]
    flown_s = true.t_s[-1] - episode.step_t_s[0]
    assert error_m == pytest.approx(np.array([0.04, -0.02, 0]) * flown_s, abs=0.03)
    assert estimated.yaw_rad[-1] == pytest.approx(true.yaw_rad[-1], abs=0.01)
    assert episode.settings["aircraft"]["parameters"]["RTL_ALT"] == 900
    sent = episode.sent
    speeds_m_s = np.linalg.norm(np.diff(sent.positions_m[:, :2], axis=0), axis=1) / np.diff(
        sent.t_s
    )
    assert 2 < speeds_m_s.max() < 3  # As a real one is paced: at most 3 m/s, reached in 2 s.
    assert np.abs(speeds_m_s[20:] - speeds_m_s[:-20]).max() < 1.5
    assert path.with_suffix(".bin").read_bytes().startswith(b"\xa3\x95")

    pid, arguments = (build / "arguments").read_text().split(maxsplit=1)
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)
    links = dict(re.findall(r"--serial(\d)=(none|udpclient:127.0.0.1)", arguments))
    assert links == {"0": "udpclient:127.0.0.1"} | dict.fromkeys("125678", "none")


def test_one_that_dies_ends_the_flight_with_its_last_words(yard, path, tmp_path):
    episode, _ = fly(write_build(tmp_path / "ardupilot", dies_at_s=1), yard, path)
    (text,) = texts(episode, "link_lost")
    assert text.startswith("ArduCopter exited with status 1. It last said: ERROR: Floating point")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"parameters": {"GUID_TIMEOUTS": 1}}, "This ArduCopter has no parameter GUID_TIMEOUTS"),
        ({"barometer": {"bias_m": 1}}, "no parameter SIM_BARO_COUNT.*cannot be given these faults"),
        ({"parameters": {"NET_P1_TYPE": 4}}, "NET_P1_TYPE belongs to a particular aircraft"),
        ({"gps": {"delay_s": 5}}, "cannot delay its GPS by more than 3.5 s"),
        ({"ardupilot": None}, "Give --ardupilot, or SKYTWIN_ARDUPILOT"),
        ({"ardupilot": "/no/such"}, "no ArduCopter SITL here"),
        ({"ardupilot": "bin/arduplane"}, "that is arduplane"),
    ],
)
def test_what_cannot_work_is_refused_by_name(yard, path, tmp_path, settings, reason):
    with pytest.raises(SkyTwinError, match=reason):
        fly(write_build(tmp_path / "ardupilot"), yard, path, **settings)


def test_a_file_cannot_name_the_program(tmp_path):
    (tmp_path / "mine.toml").write_text('kind = "ardupilot"\nardupilot = "/bin/true"')
    with pytest.raises(SkyTwinError, match=r"cannot name a program to run\. Use --ardupilot"):
        vehicle_config(tmp_path / "mine.toml")


def test_a_suite_needs_its_path_and_pins_its_binary(tmp_path):
    path, build = tmp_path / "suite.toml", write_build(tmp_path / "ardupilot")
    tasks = 'format = 1\nscene = "demo"\n[[tasks]]\nkind = "landing"\n'
    path.write_text(tasks + '[vehicles.copter]\nkind = "ardupilot"')
    with pytest.raises(SkyTwinError, match=r"starts ArduCopter\. Give --ardupilot"):
        variants_of(read_suite_file(path), path, {})
    (variant,) = variants_of(read_suite_file(path), path, {"ardupilot": str(build)})
    pinned = VEHICLES["ardupilot"].autopilot.build_files(variant.vehicle.part.settings["ardupilot"])
    assert pinned == [build / "build/sitl/bin/arducopter"]


@pytest.mark.parametrize(
    ("name", "frame_class", "outputs"),
    [("iris", 1, [0, 1, 2, 3]), ("hexarotor", 2, [*range(6)]), ("octorotor", 3, [*range(8)])],
)
def test_rotors_find_their_outputs_in_any_order(name, frame_class, outputs):
    airframe = load_airframe(name)
    frame = copter_frame(airframe.model_copy(update={"rotors": airframe.rotors[::-1]}))
    assert frame == ({"FRAME_CLASS": frame_class, "FRAME_TYPE": 1}, outputs[::-1])


def test_another_frame_is_refused():
    airframe = load_airframe("hexarotor")
    with pytest.raises(SkyTwinError, match="5 `rotors` match none of the frames"):
        copter_frame(airframe.model_copy(update={"rotors": airframe.rotors[:5]}))


def test_the_motors_lift_the_recorded_aircraft_at_its_recorded_pulse():
    curve = ThrustCurve({})
    assert math.isclose(4 * 9.5 * curve.share(1590), 1.5 * 9.81, rel_tol=0.01)
    assert [curve.share(pulse_us) for pulse_us in (0, 1100, 2000)] == [0, 0, 1]
