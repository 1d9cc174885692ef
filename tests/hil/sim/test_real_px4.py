"""`sim` with a real PX4 SITL. These run when SKYTWIN_PX4 names one."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

import skytwin
from tests.hil.sim.programs import (
    EXAMPLES,
    example,
    fly_each_time,
    only_result,
    run_alone,
    write_plan,
)
from tests.support.isolation import own_network

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("SKYTWIN_PX4"), reason="SKYTWIN_PX4 names no PX4"),
]
IN_TOWN = ("sim", "--scene", "demo", "--out", "o", "--gate", "success>=1")
BY_THE_TOWER = (*IN_TOWN, "--start", "-14,40")

GOTO_AND_LEAVE = """
import time
from pymavlink import mavutil
link = mavutil.mavlink_connection("udpin:127.0.0.1:14550")
link.wait_heartbeat()
nan = float("nan")
link.mav.command_long_send(1, 1, 176, 0, 1, 6, 0, 0, 0, 0, 0)  # Offboard, with no setpoint yet.
time.sleep(1)
link.mav.command_long_send(1, 1, 22, 0, 0, 0, 0, nan, nan, nan, nan)
time.sleep(0.5)
link.arducopter_arm(), link.motors_armed_wait()
assert all(link.wait_heartbeat().get_srcSystem() == 1 for _ in range(8))
"""


@pytest.mark.parametrize(("library", "speed"), [("mavsdk", 1), ("pymavlink", 3)])
def test_an_unchanged_program_flies(tmp_path, library, speed):
    run = ("--run", example(library, "0,-8"), "--speed", speed)
    status, said = run_alone(tmp_path, *BY_THE_TOWER, *run)
    assert status == 0, said
    result = only_result(tmp_path / "o")
    assert result.sim.real_time_factor <= 1.01 * speed
    path_m = skytwin.read_episode(result.path).true.positions_m
    asked_m = path_m[0] + [-8, 0, 6]
    assert np.linalg.norm(path_m - asked_m, axis=1).min() < 0.8
    assert result.run_out == "landed"


@pytest.mark.parametrize("library", ["mavsdk", "pymavlink"])
def test_a_program_aimed_at_the_tower_is_diagnosed_and_fails_its_gate(tmp_path, library):
    status, said = run_alone(
        tmp_path, *BY_THE_TOWER, "--run", example(library, "40,0"), "--speed", 3
    )
    diagnosis = only_result(tmp_path / "o").diagnosis
    assert (status, diagnosis.cause, diagnosis.layer) == (1, "collision", "program"), said
    assert "by the clock tower" in diagnosis.summary


def test_qgroundcontrols_sample_plan_is_flown_and_scored_by_leg(data, tmp_path):
    plan = data / "public/mission/qgroundcontrol_sample.plan"
    status, said = run_alone(
        tmp_path, *IN_TOWN, "--mission", plan, "--start", "0,-60", "--speed", 20
    )
    assert status == 0, said
    assert [(stage.name, stage.status) for stage in only_result(tmp_path / "o").stages] == [
        (name, "passed") for name in ("waypoint 2", "waypoint 4", "waypoint 5", "return")
    ]


def test_a_mission_through_the_tower_is_blamed(tmp_path):
    plan = write_plan(tmp_path / "tower.plan", (22, 0, 0, 10), (16, 0, 50, 10))
    status, said = run_alone(tmp_path, *BY_THE_TOWER, "--mission", plan, "--speed", 20)
    diagnosis = only_result(tmp_path / "o").diagnosis
    assert (status, diagnosis.cause, diagnosis.layer) == (1, "collision", "mission"), said


@pytest.mark.parametrize(
    ("last", "run_out"), [((20, 0, 0, 0), "landed"), ((16, -20, 20, 8), "holds")]
)
def test_a_low_mission_passes_whether_it_climbs_to_return_or_ends_in_a_hover(
    yard, tmp_path, last, run_out
):
    plan = write_plan(tmp_path / "low.plan", (22, 0, 0, 8), (16, -40, 0, 8), last)
    status, said = run_alone(
        tmp_path, "sim", "--scene", yard, "--out", "o", "--mission", plan, "--speed", 20
    )
    result = only_result(tmp_path / "o")
    assert (status, result.success, result.run_out) == (0, True, run_out), said


def test_a_program_on_the_ground_stations_port_hears_only_px4_and_may_leave_it_hovering(
    yard, tmp_path
):
    (tmp_path / "leave.py").write_text(GOTO_AND_LEAVE)
    run = ("--run", f"{sys.executable} leave.py", "--speed", 2)
    _, said = run_alone(tmp_path, "sim", "--scene", yard, "--out", "o", *run)
    result = only_result(tmp_path / "o")
    assert (result.success, result.run_out) == (True, "holds"), said


def test_with_no_program_the_aircraft_is_back_at_its_start_after_a_crash(yard, tmp_path):
    arguments = ("sim", "--scene", yard, "--start", "14,0", "--out", "o", "--speed", 3)
    programs = (shlex.split(example("pymavlink", point)) for point in ("0,15", "0,-3"))
    fly_each_time(tmp_path, arguments, *programs)
    crashed, landed = sorted(skytwin.score(tmp_path / "o"), key=lambda each: each.ending)
    assert (crashed.ending, landed.run_out) == ("contact", "landed")
    began_m = skytwin.read_episode(landed.path).true.positions_m[0]
    assert began_m[:2] == pytest.approx([14, 0], abs=0.1)
    assert len(list((tmp_path / "o").glob("*.ulg"))) == 2


def test_margins_finds_the_link_outage_that_a_program_survives(yard, tmp_path):
    (tmp_path / "px4.toml").write_text('kind = "px4"\nlink.cut.from_s = 5')
    flown = ("--scene", yard, "--vehicle", "px4.toml", "--speed", 4, "--workers", 2)
    run = ("--run", example("pymavlink", "0,-8", "--port") + " {port}")
    search = ("--vary", "link.cut.for_s=0.2:4", "--trials", 3, "--json", "margins.json")
    _, said = run_alone(tmp_path, "margins", *flown, *run, *search, "--out", "o")
    (margin,) = json.loads((tmp_path / "margins.json").read_text())["margins"]
    assert 0.7 < margin["holds_at"] < margin["fails_at"] < 1.4, said  # COM_OF_LOSS_T is 1 s.
    assert margin["cause"] == "link_lost"


@pytest.mark.parametrize(("is_open", "address"), [("", "0.0.0.0%lo"), ("1", "0.0.0.0")])
def test_px4s_ports_are_kept_to_this_computer(yard, tmp_path, monkeypatch, is_open, address):
    monkeypatch.setenv("SKYTWIN_OPEN_PORTS", is_open)
    run = ("--run", "ss -Hulnp # {port}", "--speed", 20)
    _, said = run_alone(tmp_path, "sim", "--scene", yard, "--out", "o", *run)
    bound = re.findall(r'(\S+):\d+ +0.0.0.0:\* +users:\(\("px4"', said)
    assert bound == [address] * 4, said


def test_the_example_test_passes(tmp_path):
    with ExitStack() as stack:
        python = [*own_network(stack, tmp_path), sys.executable, "-m", "pytest", "-c", os.devnull]
        plugin = ["-p", "no:cacheprovider", "-p", "no:skytwin", "-p", "skytwin.pytest_plugin"]
        done = subprocess.run([*python, *plugin, EXAMPLES], capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
