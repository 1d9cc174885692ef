"""A recorded flight on PX4 SITL with no cameras, against a loop that only exchanges its messages.

The bare loop has no physics: it sends the sensors of a vehicle at rest, to a PX4 that is armed
in Offboard so that its controllers run. The two take turns, and each keeps its best speed.
SKYTWIN_PX4 must name a PX4.
"""

import argparse
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from skytwin_hil.flight.flight import Flight
from skytwin_hil.interfaces.native import Waypoint
from skytwin_hil.tasks import generate_task
from skytwin_hil.vehicles.mavlink.client import message_id
from skytwin_hil.vehicles.mavlink.connection import codec
from skytwin_hil.vehicles.px4.autopilot import Px4
from skytwin_hil.vehicles.px4.sitl import aircraft, instances
from skytwin_hil.vehicles.px4.sitl.launch import Px4Process, command_for
from skytwin_hil.vehicles.px4.sitl.simulation import OUR_DEFAULTS
from skytwin_replay.episode.config import ComponentConfig, FlightSpec
from skytwin_scene.load import open_scene
from tests.support.isolation import isolated

TIMED_S, SET_UP_S = 40, 12
AT_REST = np.array([0, 0, -9.81, 0, 0, 0, 0.2174, 0.0129, 0.4304, 956.0])
NOISE = np.array([*[0.05] * 3, *[0.003] * 3, *[0.002] * 3, 0.02])
PLACE = (473977420, 85455940, 488000)


def flight_speed() -> float:
    scene = open_scene("demo")
    task, vehicle = generate_task("orbit-h", scene), ComponentConfig("px4", {"pacing": "stream"})
    spec = FlightSpec(scene.source, "orbit-h", vehicle=vehicle, frames="none")
    with (
        tempfile.TemporaryDirectory() as folder,
        Flight(spec, Path(folder, "flight.mcap"), scene=scene, task=task) as flight,
    ):
        seen = first = flight.reset()
        began_s = time.perf_counter()
        while seen.t_s - first.t_s < TIMED_S:
            row = seen.step + 1
            seen = flight.step(Waypoint(task.route.positions_m[row], task.route.yaw_rad[row]))
        return (seen.t_s - first.t_s) / (time.perf_counter() - began_s)


def bare_speed() -> float:
    with ExitStack() as stack:
        instance = instances.claim(None, True, stack)
        parameters = OUR_DEFAULTS | {"COM_DISARM_PRFLT": -1}
        px4 = Px4Process(command_for(os.environ["SKYTWIN_PX4"]), instance.number, parameters)
        stack.callback(px4.close, None)
        simulator = aircraft.accept(instance, px4, 30)
        return exchange(simulator, instance.offboard, instance.number + 1)


def exchange(simulator, offboard, system_id: int) -> float:
    sensors, client = codec(simulator, (1, 51)), codec(offboard)
    steps = 250 * (SET_UP_S + TIMED_S)
    readings = (AT_REST + NOISE * np.random.default_rng(0).standard_normal((steps, 10))).tolist()
    commands = {
        1000 + 25 * n: (511, message_id(name), 1e6 / Px4.rates_hz[name], 0)
        for n, name in enumerate(Px4.rates_hz)
    }
    commands |= {2250: (176, 1, 6, 0), 2500: (400, 1, 0, 0)}
    answers = []
    for step in range(1, steps):
        if step == 250 * SET_UP_S:
            began_s = time.perf_counter()
        if step % 25 == 0:
            sensors.hil_state_quaternion_send(step * 4000, [1, 0, 0, 0], 0, 0, 0, *PLACE, *[0] * 8)
            sensors.hil_gps_send(0, 3, *PLACE, 30, 40, 0, 0, 0, 0, 0, 14)
        fields = 0x3F if step % 5 else 0x1BFF
        sensors.hil_sensor_send(step * 4000, *readings[step], 0, 488, 20, fields)
        answers = sensors.parse_buffer(simulator.read_within(0.25 if answers else 0.004))
        if step in commands:
            number, *values = commands[step]
            client.command_long_send(system_id, 1, number, 0, *values, 0, 0, 0, 0)
        if step % 25 in (0, 12):
            while data := offboard.read():
                client.parse_buffer(data)
                offboard.keep_peer()
            client.set_position_target_local_ned_send(0, system_id, 1, 1, 2552, 0, 0, 1, *[0] * 8)
        if step % 50 == 0:
            client.command_long_send(system_id, 1, 512, 0, *[0] * 7)
            client.ping_send(0, step, 0, 0)
    assert answers[-1].mode & 128, "PX4 is not armed, so its controllers were idle."
    return TIMED_S / (time.perf_counter() - began_s)


def measure(rounds: int) -> tuple[float, float]:
    speeds = [(flight_speed(), bare_speed()) for _ in range(rounds)]
    return max(ours for ours, _ in speeds), max(bare for _, bare in speeds)


def main() -> None:
    from benchmarks.lockstep import measure

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    ours, bare = isolated(measure, parser.parse_args().rounds)
    print(
        f"Times real time: a flight {ours:.1f}, the bare loop {bare:.1f}. Ratio {ours / bare:.2f}"
    )


if __name__ == "__main__":
    main()
