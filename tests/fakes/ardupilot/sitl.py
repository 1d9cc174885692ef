"""The stand-in as a program that flies a simulator's Iris through the JSON interface."""

import argparse
import json
import math
import shlex
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from tests.fakes.ardupilot.copter import Copter
from tests.fakes.px4 import geometry as geo
from tests.fakes.px4.control import motor_commands

_ROOT = Path(__file__).parents[3]
_EARTH_RADIUS_M = 6_378_100.0


def write_build(folder, dies_at_s=math.inf):
    """Write a checkout whose `arducopter` starts the stand-in. It notes its arguments there."""
    binary = Path(folder, "build/sitl/bin/arducopter")
    binary.parent.mkdir(parents=True)
    python = sys.executable, "-c", "from tests.fakes.ardupilot.sitl import main; main()"
    command = shlex.join(["env", f"PYTHONPATH={_ROOT}", *python, f"--dies-at={dies_at_s}"])
    noted = shlex.quote(str(Path(folder, "arguments")))
    binary.write_text(f'#!/bin/sh\n# Not ArduPilot.\necho $$ "$@" >{noted}\nexec {command} "$@"\n')
    binary.chmod(0o755)
    return Path(folder)


def main():
    parser = argparse.ArgumentParser()
    for name in ("dies-at", "home", "defaults", "sim-port-out", "serial0"):
        parser.add_argument(f"--{name}")
    given = parser.parse_known_args()[0]
    lines = map(str.split, Path(given.defaults).read_text().splitlines())
    body = SimpleNamespace(position_m=geo.ZERO, velocity_m_s=geo.ZERO, yaw_rad=0.0)
    home = tuple(map(float, given.home.split(",")))[:3]
    copter = Copter(body, home, ready_s=6.0)
    copter.parameters |= {name: float(text) for name, text in lines if name in copter.parameters}
    physics, link = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
    physics.connect(("127.0.0.1", int(given.sim_port_out)))
    link.connect(("127.0.0.1", int(given.serial0.rpartition(":")[2])))
    link.setblocking(False)
    frame, pulses_us = 0, [1000] * 4
    while copter.now_s < float(given.dies_at):
        packet = struct.pack("<HHI16H", 18458, 1200, frame, *pulses_us, *[0] * 12)
        for _ in range(1 if frame % 500 else 3):  # As after a wait, it repeats itself.
            physics.send(packet)
        now_s, frame = _take_state(physics.recv(4096), copter), frame + 1
        if frame % 4 == 1:
            pulses_us = _exchange(copter, link, now_s)
    sys.exit("ERROR: Floating point exception - aborting")


def _take_state(answer, copter):
    assert answer[:1] == answer[-1:] == b"\n"
    assert b": " not in answer
    state, body, parameters = json.loads(answer), copter.body, copter.parameters
    assert state["no_time_sync"] == 1
    north_deg, east_deg = parameters["SIM_GPS_GLITCH_X"], parameters["SIM_GPS_GLITCH_Y"]
    east_deg *= math.cos(math.radians(copter.origin[0]))
    glitch_m = geo.scaled((north_deg, east_deg, 0), math.radians(_EARTH_RADIUS_M))
    body.position_m, body.velocity_m_s = geo.plus(state["position"], glitch_m), state["velocity"]
    body.wxyz, body.rates_rad_s = state["quaternion"], state["imu"]["gyro"]
    body.yaw_rad = geo.angles(body.wxyz)[2]
    return state["timestamp"]


def _exchange(copter, link, now_s):
    """Run the autopilot once, and return its motors' pulses."""
    with suppress(OSError):
        while True:
            copter.receive(link.recv(4096))
    demand = copter.step(now_s)
    while copter.outbox:
        link.send(copter.outbox.pop(0))
    if copter.armed and not Path("logs").exists():
        Path("logs").mkdir()
        Path("logs/00000001.BIN").write_bytes(b"\xa3\x95 a stand-in's log")
    if demand is None:
        return [1100 if copter.armed else 1000] * 4
    drives = (
        (math.sqrt(0.35**2 + 2.6 * t) - 0.35) / 1.3 for t in motor_commands(copter.body, demand)
    )
    return [round(1150 + 800 * drive) for drive in drives]
