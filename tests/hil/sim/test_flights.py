"""Programs and missions on the stand-in PX4. test_real_px4.py flies them on a real one."""

import signal
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest

import skytwin
from tests.eval.suites.suites import evaluate
from tests.hil.sim.programs import (
    command_alone,
    example,
    fly_each_time,
    only_result,
    run_alone,
    write_plan,
)
from tests.support.scenes.yard import WALL_X_M

pytestmark = [pytest.mark.usefixtures("stand_in"), pytest.mark.real_time]

ARM_AND_DISARM = """
import sys
from pymavlink import mavutil
link = mavutil.mavlink_connection(f"udpin:127.0.0.1:{sys.argv[1]}")
link.wait_heartbeat()
for _ in range(int(sys.argv[2])):
    link.arducopter_arm(), link.motors_armed_wait()
    link.arducopter_disarm(), link.motors_disarmed_wait()
"""


def texts(episode, kind):
    return [event.text for event in episode.events if event.kind == kind]


def test_a_mavsdk_program_flies_unchanged_on_the_usual_port(yard, tmp_path):
    run = ("--run", example("mavsdk", "0,-3"), "--speed", 4, "--gate", "success>=1")
    status, said = run_alone(
        tmp_path, "sim", "--scene", yard, "--start", "5,-20", "--out", "o", *run
    )
    assert status == 0, said
    assert "times real time (4 was asked for)" in said
    result = only_result(tmp_path / "o")
    assert (result.success, result.sim.exit_status, result.run_out) == (True, 0, "landed")
    assert result.metrics["min_clearance_m"] > 5, "the ground at its take-off does not count"
    episode = skytwin.read_episode(result.path)
    for track in (episode.true, episode.estimated):
        assert track.positions_m[0] == pytest.approx([5, -20, 0.3], abs=0.2)
        assert np.linalg.norm(track.positions_m - [2, -20, 6.3], axis=1).min() < 0.8
    assert episode.commanded.positions_m[-1] == pytest.approx([2, -20, 6.3], abs=0.2)
    assert texts(episode, "mode")[:3] == ["Hold", "Offboard", "Land"]
    assert "Takeoff detected" in texts(episode, "message")
    assert texts(episode, "output")[-1] == "Landed"


def test_a_pymavlink_program_aimed_at_a_wall_is_blamed_and_fails_its_gate(yard, tmp_path):
    run = ("--run", example("pymavlink", "0,15"), "--speed", 4, "--start", "14,0")
    gate = ("--gate", "collision<=0", "--junit", "junit.xml")
    status, said = run_alone(tmp_path, "sim", "--scene", yard, "--out", "o", *run, *gate)
    assert status == 1, said
    assert "policy" not in said
    result = only_result(tmp_path / "o")
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("collision", "program")
    assert (result.success, result.ending, result.sim.exit_status) == (False, "contact", None)
    assert skytwin.read_episode(result.path).flown.positions_m[-1, 0] == pytest.approx(
        WALL_X_M - 0.5, abs=0.05
    )
    assert "Hit a wall" in ElementTree.parse(tmp_path / "junit.xml").find(".//failure").text


def test_a_mission_is_uploaded_flown_and_scored_by_leg(yard, skytwin_sim, tmp_path):
    items = (22, 0, 0, 3), (16, 5, 0, 3), (2000, 0, 0, 0), (21, 5, 5, 0)
    plan = write_plan(tmp_path / "corner.plan", *items)
    result = skytwin_sim(yard, mission=plan, start=(-30, -30), speed=100).result()
    assert result.success, result.diagnosis
    assert [(stage.name, stage.status) for stage in result.stages] == [
        (name, "passed") for name in ("waypoint 2", "waypoint 4", "landing")
    ]
    ended_m = skytwin.read_episode(result.path).true.positions_m[-1]
    assert ended_m == pytest.approx([-25, -25, 0.3], abs=0.7)


def test_a_mission_that_the_autopilot_refuses_is_no_pass(yard, skytwin_sim, tmp_path):
    plan = write_plan(tmp_path / "odd.plan", (22, 0, 0, 3), (31000, 0, 0, 0), (16, 5, 0, 3))
    result = skytwin_sim(yard, mission=plan).result()
    assert (result.success, result.diagnosis.layer) == (False, "mission")
    assert "command 31000: MAV_MISSION_UNSUPPORTED" in result.diagnosis.summary


def test_a_failed_program_is_no_pass_and_leaves_no_process(yard, skytwin_sim, tmp_path):
    pids = tmp_path / "pids"
    children = f"sleep 60 & echo $! > {pids}; setsid sleep 60 & echo $! >> {pids}"
    run = f"{children}; echo at {{address}}; printf 'no route' >&2; exit 3"
    with skytwin_sim(yard, run=run) as sim:
        result = sim.result()
    assert (result.success, result.sim.exit_status) == (False, 3)
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("program_error", "program")
    assert result.diagnosis.summary.endswith("It last said: no route.")
    assert texts(skytwin.read_episode(result.path), "output") == [f"at {sim.address}", "no route"]
    living = {
        each.pid for each in psutil.process_iter(["status"]) if each.info["status"] != "zombie"
    }
    assert not living & set(map(int, pids.read_text().split()))


def test_simulations_run_side_by_side_and_a_test_that_raises_fails_its_episode(yard, tmp_path):
    def raise_beside(first):
        with skytwin.sim(yard, out=tmp_path / "raised", any_port=True) as second:
            assert first.port != second.port
            raise KeyError("altitude")

    with skytwin.sim(yard, out=tmp_path / "idle", any_port=True) as first, pytest.raises(KeyError):
        raise_beside(first)
    assert (first.result().success, first.result().diagnosis.cause) == (False, "never_armed")
    assert "KeyError: 'altitude'" in only_result(tmp_path / "raised").diagnosis.summary


def test_time_keeps_to_the_speed_and_a_program_that_hangs_is_stopped(yard, skytwin_sim):
    result = skytwin_sim(yard, run="sleep 60 # {port}", speed=0.5, timeout_s=0.5).result()
    assert (result.success, result.diagnosis.cause) == (False, "timed_out")
    assert result.sim.real_time_factor <= 0.505


def test_with_no_program_each_arming_is_an_episode(yard, tmp_path):
    arguments = ("sim", "--scene", yard, "--out", "o", "--speed", 4)
    with command_alone(tmp_path, *arguments) as (process, within):
        lines = (line for line in process.stdout if "ready at udpin://127.0.0.1:14540" in line)
        next(lines)
        arming = [*within, sys.executable, "-c", ARM_AND_DISARM, "14540", "2"]
        subprocess.run(arming, check=True, timeout=60)
        next(lines), next(lines)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    results = skytwin.score(tmp_path / "o")
    assert [result.diagnosis.cause for result in results] == ["never_moved"] * 2
    assert len(list((tmp_path / "o").glob("*.ulg"))) == 2


@pytest.mark.slow
def test_with_no_program_each_arming_meets_the_faults(yard, tmp_path):
    (tmp_path / "heavy.toml").write_text('kind = "px4"\npayload.mass_kg = 0.1')
    arguments = ("sim", "--scene", yard, "--vehicle", "heavy.toml", "--out", "o", "--speed", 4)
    fly_each_time(tmp_path, arguments, *[[sys.executable, "-c", ARM_AND_DISARM, "14540", "1"]] * 2)
    episodes = [skytwin.read_episode(result.path) for result in skytwin.score(tmp_path / "o")]
    assert [len(texts(episode, "fault_injected")) for episode in episodes] == [1, 1]


@pytest.mark.slow
def test_link_faults_lie_between_the_program_and_px4(yard, tmp_path):
    (tmp_path / "cut.toml").write_text('kind = "px4"\nlink.cut = { from_s = 1, for_s = 1.5 }')
    run = ("--run", example("pymavlink", "0,0"), "--speed", 4)
    _, said = run_alone(
        tmp_path, "sim", "--scene", yard, "--vehicle", "cut.toml", "--out", "o", *run
    )
    result = only_result(tmp_path / "o")
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("link_lost", "link"), said
    estimated = skytwin.read_episode(result.path).estimated
    assert np.diff(estimated.t_s).max() < 0.3, "SkyTwin's own link has no faults"


@pytest.mark.slow
def test_a_suite_runs_its_program_in_its_own_folder_on_each_workers_port(yard, tmp_path):
    (tmp_path / "arm.py").write_text(ARM_AND_DISARM)
    run = f"{sys.executable} arm.py {{port}} 1"
    suite = tmp_path / "suite.toml"
    suite.write_text(f'scene = "{yard}"\nrun = "{run}"\nlabel = "v1"\nspeed = 4\nframes = "none"')
    status, said = evaluate(suite, tmp_path / "o", "--workers", 1, "--gate", "success>=1")
    assert status == 1, said
    result = only_result(tmp_path / "o")
    assert (result.sim.exit_status, result.diagnosis.cause) == (0, "never_moved")
    (tmp_path / "arm.py").write_text("")
    with pytest.raises(skytwin.SkyTwinError, match=r"arm\.py"):
        evaluate(suite, tmp_path / "o", "--workers", 1)
