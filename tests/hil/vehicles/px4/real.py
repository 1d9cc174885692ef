"""Flights with the real PX4 SITL that SKYTWIN_PX4 names. Each is for `isolated` to call."""

import os
import subprocess
import time
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

from skytwin import Stop, Velocity
from skytwin_hil.policies.expert import Expert
from skytwin_hil.tasks import generate_task
from skytwin_hil.vehicles.offboard.safety import Cylinder, SafetyMonitor
from skytwin_hil.vehicles.offboard.settings import Safety
from skytwin_hil.vehicles.offboard.supervisor import OffboardSupervisor
from skytwin_hil.vehicles.px4.sitl.instances import claim
from skytwin_hil.vehicles.px4.sitl.launch import command_for
from skytwin_scene.load import open_scene
from tests.hil.vehicles.aircraft import FENCE, Obliging, fly_on, on_earth
from tests.support.scenes.yard import Scripted, route_task, write_yard


def expert_in_town(kind, pacing, folder, autopilot="px4"):
    town = open_scene("demo")
    vehicle = {"kind": autopilot, "pacing": pacing}
    path = folder / f"{kind}-{pacing}.mcap"
    return fly_on(vehicle, town, generate_task(kind, town), path, Expert(), frames="none")[1]


def in_the_yard(task, settings, folder):
    yard, vehicle = on_earth(write_yard(folder / "yard")), {"kind": "px4"} | settings
    episode, result = fly_on(vehicle, yard, task, folder / "flight.mcap", frames="none")
    return replace(episode, frames=()), result


def cut_off_near_the_fence(velocity_m_s, after_s, folder):
    """Fly as a real aircraft would, but in lockstep, and cut the link. Return the true track.

    The fence is 20 m round the start, and 12 m high.
    """

    def guarded(aircraft, scene_from_local, settings, limits, report):
        safety, fence = Safety(), Cylinder((-10, -10), 20, 1, 12)
        monitor = SafetyMonitor(safety, fence, None, 0.4, False, aircraft.failsafes.on_loss)
        return OffboardSupervisor(
            aircraft, scene_from_local, settings, safety.limits, report, monitor
        )

    vehicle = {"kind": "px4", "link": {"cut": {"from_s": after_s}}}
    flight = (
        route_task([(-10, -10, 3)] * 200),
        folder / "flight.mcap",
        Scripted(lambda _: Velocity(velocity_m_s)),
    )
    with patch("skytwin_hil.vehicles.sitl.vehicle.OffboardSupervisor", guarded):
        episode, _ = fly_on(vehicle, write_yard(folder / "yard"), *flight, frames="none")
    return episode.ending, episode.true.positions_m - (-10, -10, 0)


def blocking_policy_on_sih(folder):
    def answer(observation):
        asked.append(observation.step)
        if len(asked) == 11:
            time.sleep(3)
        return Velocity((2, 0, 0)) if observation.step < 20 else Stop()

    asked, task = [], route_task([(0.4 * x - 10, 0, 3) for x in range(21)])
    with ExitStack() as stack:
        url = sih(folder, stack)
        vehicle = {"kind": "mavlink", "connect": url, "placement": "virtual", "fence": FENCE}
        vehicle["simulator"] = True
        flight = task, folder / "flight.mcap", Scripted(answer), Obliging("arm", "land")
        return fly_on(vehicle, write_yard(folder / "yard"), *flight, frames="none")


def sih(folder, stack, pace=1.0, **parameters):
    """Start PX4 with its own simulator, until the stack closes. Return its address."""
    with ExitStack() as trial:
        instance = claim(None, True, trial)
    words = command_for(os.environ["SKYTWIN_PX4"])
    command = [word.format(instance=instance.number, folder=folder) for word in words]
    settings = {"PX4_SYS_AUTOSTART": "10040", "PX4_PARAM_COM_OBL_RC_ACT": "5"}
    settings |= {f"PX4_PARAM_{name}": str(value) for name, value in parameters.items()}
    settings |= {"PX4_SIM_SPEED_FACTOR": str(pace)} if pace != 1 else {}
    console = stack.enter_context((folder / "console.txt").open("w"))
    px4 = subprocess.Popen(command, env=os.environ | settings, stdout=console, stderr=console)
    stack.callback(px4.wait)
    stack.callback(px4.kill)
    return instance.url
