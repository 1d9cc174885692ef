"""Trials of the rules for real aircraft on PX4's own simulator. Each is for `isolated` to call."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from pymavlink import mavutil

from skytwin import SkyTwinError, Velocity
from tests.hil.vehicles.aircraft import Obliging, fly_on
from tests.hil.vehicles.px4.real import sih
from tests.support.isolation import calling
from tests.support.scenes.yard import Scripted, route_task, write_yard

_FENCE = {"radius_m": 20, "floor_m": 1, "ceiling_m": 12}
_TASK = route_task([(-10, -10, 3)] * 400)


def briefing(folder, has_radio, settings, pace=1.0, parameters=()):
    """What the operator is told, and why it was not armed. Nobody confirms."""
    operator = Obliging()
    with ExitStack() as stack:
        url = sih(folder, stack, pace, **dict(parameters))
        if has_radio:
            _hold_the_sticks(stack)
        try:
            _fly(folder, url, (0, 0, 0), settings, operator)
        except SkyTwinError as error:
            return "\n".join([*operator.told, str(error)])
    return None


def killed(folder, velocity_m_s, axis, at_m):
    """Kill both of SkyTwin's processes once it has come so far east (0) or up (2).

    Return the speed at that moment, the farthest that it then got, and its last mode.
    """
    with ExitStack() as stack:
        arguments = folder, sih(folder, stack), velocity_m_s, {"simulator": True}, None
        station = stack.enter_context(closing(mavutil.mavlink_connection("udpin:127.0.0.1:14550")))
        words, _ = calling(folder / "call", _fly, arguments, {})
        flight = subprocess.Popen([sys.executable, *words])
        stack.callback(flight.wait)
        stack.callback(flight.kill)
        station.wait_heartbeat(timeout=60)
        station.mav.command_long_send(0, 0, 511, 0, 32, 20_000, 0, 0, 0, 0, 0)
        ground_m = _position_m(station)
        while (_position_m(station) - ground_m)[axis] < at_m:
            assert flight.poll() is None
        (supervisor,) = Path(f"/proc/{flight.pid}/task/{flight.pid}/children").read_text().split()
        for pid in (int(supervisor), flight.pid):
            os.kill(pid, signal.SIGKILL)
        local, end_s = station.messages["LOCAL_POSITION_NED"], time.monotonic() + 9
        track_m = []
        while time.monotonic() < end_s:
            track_m.append(_position_m(station) - ground_m)
        speed_m_s = float(np.linalg.norm([local.vx, local.vy, local.vz]))
        return speed_m_s, float(np.max(track_m, axis=0)[axis]), station.flightmode


def _fly(folder, url, velocity_m_s, settings, operator):
    vehicle = {"kind": "mavlink", "connect": url, "placement": "virtual", "fence": _FENCE}
    vehicle |= {"twin_point_m": (-10, -10, 0), "connect_s": 60} | settings
    vehicle["safety"] = {"stale_s": 2, "lost_s": 10}  # On a busy test machine, PX4 may be late.
    policy = Scripted(lambda observation: Velocity(velocity_m_s))
    flight = _TASK, folder / "flight.mcap", policy, operator or Obliging("arm")
    fly_on(vehicle, write_yard(folder / "yard"), *flight, frames="none")


def _position_m(station):
    local = station.recv_match(type="LOCAL_POSITION_NED", blocking=True, timeout=60)
    return np.array([local.y, local.x, -local.z])


def _hold_the_sticks(stack):
    def send():
        station.wait_heartbeat(timeout=60)
        while not done.wait(0.05):
            station.mav.manual_control_send(station.target_system, 0, 0, 0, 0, 0)

    station = stack.enter_context(closing(mavutil.mavlink_connection("udpin:127.0.0.1:14550")))
    done, thread = threading.Event(), threading.Thread(target=send)
    thread.start()
    stack.callback(thread.join)
    stack.callback(done.set)
