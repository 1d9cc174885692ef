"""Trials of the rules for real aircraft on ArduCopter's own physics. Each is for `isolated`."""

import os
import signal
import socket
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
from pymavlink import mavutil

from skytwin import SkyTwinError, Velocity
from skytwin_hil.vehicles.ardupilot.sitl.launch import binary_for
from skytwin_replay.episode.mcap.reader import read_recording
from tests.hil.vehicles.aircraft import Obliging, fly_on
from tests.support.isolation import calling
from tests.support.scenes.yard import Scripted, route_task, write_yard

FENCE = {"radius_m": 20, "floor_m": 1, "ceiling_m": 12}

_TASK = route_task([(-10, -10, 3)] * 150)
_CALIBRATED = {
    f"INS_ACC{unit}{kind}_{axis}": value
    for unit in ("", "2")
    for kind, value in (("OFFS", 0.001), ("SCAL", 1.001))
    for axis in "XYZ"
}
_PARAMETERS = _CALIBRATED | {"FRAME_CLASS": 1, "FRAME_TYPE": 1, "BATT_MONITOR": 4, "FLTMODE1": 5}
_SAFE = {"GUID_TIMEOUT": 1}
_HAS_POSITION = 16


def briefing(folder, parameters):
    """What the operator is told, and why it was not armed. Nobody confirms."""
    operator = Obliging()
    with _copter(folder, parameters):
        try:
            _fly(folder, (0, 0, 0), operator)
        except SkyTwinError as error:
            return "\n".join([*operator.told, str(error)])
    return None


def flight(folder, velocity_m_s, mishap=None, axis=0, at_m=0, parameters=()):
    """Fly steadily, and have a mishap once it has come so far east (0) or up (2).

    Return the speed then, the track from there on, its last mode, and the episode's events.
    """
    with _copter(folder, _SAFE | dict(parameters)) as station, ExitStack() as stack:
        words, _ = calling(folder / "call", _fly, (folder, velocity_m_s), {})
        skytwin = subprocess.Popen([sys.executable, *words])
        stack.callback(skytwin.wait)
        stack.callback(skytwin.kill)
        ground_m = _position_m(station)
        while (_position_m(station) - ground_m)[axis] < at_m:
            assert skytwin.poll() is None
        local = station.messages["LOCAL_POSITION_NED"]
        if mishap:
            mishap(skytwin, station)
        track_m, end_s = [], time.monotonic() + 9
        while time.monotonic() < end_s or skytwin.poll() is None:
            track_m.append(_position_m(station) - ground_m)
        speed_m_s = float(np.linalg.norm([local.vx, local.vy, local.vz]))
        events = read_recording(folder / "flight.mcap").events
        return speed_m_s, np.array(track_m), station.flightmode, events


def kill_both(skytwin, station):
    (supervisor,) = Path(f"/proc/{skytwin.pid}/task/{skytwin.pid}/children").read_text().split()
    for pid in (int(supervisor), skytwin.pid):
        os.kill(pid, signal.SIGKILL)


def kill_the_flight(skytwin, station):
    skytwin.kill()


def switch_to_loiter(skytwin, station):
    """As a pilot does on the radio, with every stick centred."""
    with socket.socket(type=socket.SOCK_DGRAM) as radio:
        radio.sendto(struct.pack("<8H", *[1500] * 4, *[1000] * 4), ("127.0.0.1", 5501))


@contextmanager
def _copter(folder, parameters):
    """Start ArduCopter, hurry it through its start-up, and give a ground station's link to it."""
    lines = (f"{name} {value}\n" for name, value in (_PARAMETERS | parameters).items())
    (folder / "test.parm").write_text("".join(lines))
    command = [binary_for(os.environ["SKYTWIN_ARDUPILOT"]), "--model=X", "--defaults=test.parm"]
    command += ["--serial0=udpclient:127.0.0.1:14540", "--serial1=udpclient:127.0.0.1:14550"]
    with ExitStack() as stack:
        station = stack.enter_context(closing(mavutil.mavlink_connection("udpin:127.0.0.1:14550")))
        console = stack.enter_context((folder / "console.txt").open("w"))
        copter = subprocess.Popen(
            [*command, "--speedup=20"], cwd=folder, stdout=console, stderr=console
        )
        stack.callback(copter.wait)
        stack.callback(copter.kill)
        status = None
        while not (status and status.flags & _HAS_POSITION):
            station.recv_match(type="HEARTBEAT", blocking=True, timeout=60)
            station.mav.command_long_send(1, 1, 512, 0, 193, *[0] * 6)
            status = station.messages.get("EKF_STATUS_REPORT")
        station.mav.param_set_send(1, 1, b"SIM_SPEEDUP", 1, 9)
        station.mav.command_long_send(1, 1, 511, 0, 32, 20_000, *[0] * 5)
        yield station


def _fly(folder, velocity_m_s, operator=None):
    vehicle = {"kind": "mavlink", "connect": "udp://127.0.0.1:14540", "placement": "virtual"}
    vehicle |= {"fence": FENCE, "twin_point_m": (-10, -10, 0)}
    vehicle["safety"] = {"stale_s": 2, "lost_s": 10}  # On a busy test machine, it may be late.
    policy = Scripted(lambda observation: Velocity(velocity_m_s))
    flight = _TASK, folder / "flight.mcap", policy, operator or Obliging("arm")
    fly_on(vehicle, write_yard(folder / "yard"), *flight, frames="none")


def _position_m(station):
    local = station.recv_match(type="LOCAL_POSITION_NED", blocking=True, timeout=60)
    return np.array([local.y, local.x, -local.z])
