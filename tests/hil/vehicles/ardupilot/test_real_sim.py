"""`skytwin sim` on the real ArduCopter that SKYTWIN_ARDUPILOT names."""

import os
import shlex
import sys

import pytest

import skytwin
from tests.hil.sim.programs import example, only_result, run_alone, write_plan
from tests.hil.vehicles.aircraft import texts
from tests.support.scenes.yard import write_yard

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("SKYTWIN_ARDUPILOT"), reason="no SKYTWIN_ARDUPILOT"),
]
OVER_TCP = """
from pymavlink import mavutil
for number in (5760, 5762, 5760):
    link = mavutil.mavlink_connection(f"tcp:127.0.0.1:{number}")
    link.mav.param_request_read_send(1, 1, b"GUID_TIMEOUT", -1)
    print(link.recv_match(type="PARAM_VALUE", blocking=True, timeout=20).param_value)
    link.close()
"""


def simulate(folder, *arguments):
    write_yard(folder / "yard")
    place = "--scene", "yard", "--start", "-10,-10", "--out", "out"
    status, output = run_alone(folder, "sim", "--vehicle", "ardupilot", *place, *arguments)
    assert status in (0, 1), output
    result = only_result(folder / "out")
    return result, skytwin.read_episode(result.path)


@pytest.mark.parametrize("library", ["pymavlink", "mavsdk"])
def test_an_example_program_flies_and_lands(library, tmp_path):
    result, episode = simulate(tmp_path, "--run", example(library, "5,0", "5,-5"), "--speed", 3)
    assert result.success, result.diagnosis
    assert result.metrics["landed"]
    assert episode.true.positions_m[-1, :2] == pytest.approx([-15, -5], abs=1)
    assert list((tmp_path / "out").glob("*.bin"))


def test_a_mission_is_flown_from_its_take_off_to_its_landing(tmp_path):
    plan = write_plan(tmp_path / "mission.plan", (22, 0, 0, 5), (16, 0, 15, 5), (21, 0, 15, 0))
    result, episode = simulate(tmp_path, "--mission", plan, "--speed", 20)
    assert result.success, result.diagnosis
    assert "Auto" in texts(episode, "mode")
    assert episode.true.positions_m[-1, :2] == pytest.approx([-10, 5], abs=1)


def test_its_tcp_ports_answer_one_program_after_another(tmp_path):
    _, episode = simulate(tmp_path, "--run", shlex.join([sys.executable, "-c", OVER_TCP]))
    assert texts(episode, "output") == ["3.0"] * 3
