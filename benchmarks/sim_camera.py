"""`sim` on a real PX4 in the demo town, with a 640 × 480 camera at 15 frames a second.

A program climbs and crosses the town, with video on. The budget is the two cores' own time: the
processor time of SkyTwin, the camera and PX4 together, for each simulated second. On a quiet
machine the pace and the dropped frames show the same. SKYTWIN_PX4 must name a PX4.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

import skytwin
from tests.hil.sim.sensors.pilot import Pilot
from tests.support.isolation import isolated

CORES = 2
MOST_CORES_USED = 1.6
START_M = (-14, 40)
UP_M, SPEED_M_S = 40, 4


def processor_s() -> dict[str, float]:
    """Return the time used so far by this process, by the camera's, and by the rest, PX4."""
    used_s = {"SkyTwin": time.process_time(), "camera": 0.0, "PX4": 0.0}
    for child in psutil.Process().children(recursive=True):
        name = "camera" if "streams" in str(child.cmdline()) else "PX4"
        used_s[name] += sum(child.cpu_times()[:2])
    return used_s


def measure(duration_s: float) -> bool:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    vehicle = {"kind": "px4", "sensors": {"cameras": [{"pitch_deg": -20}]}}
    with (
        tempfile.TemporaryDirectory() as out,
        skytwin.sim("demo", out=Path(out), vehicle=vehicle, start=START_M) as sim,
    ):
        before_s, pilot = processor_s(), Pilot(sim.port)
        began_s = pilot.now_s
        pilot.take_off(UP_M)
        level_s = pilot.now_s
        pilot.wait(duration_s, lambda: pilot.go(SPEED_M_S * (level_s - pilot.now_s), 0, UP_M))
        after_s, flown_s = processor_s(), pilot.now_s - began_s
        outcome = sim.result().sim
    cores = {name: (after_s[name] - before_s[name]) / flown_s for name in after_s}
    frames = outcome.frames["front"]
    cores["camera"] *= frames.due / (frames.due - frames.dropped)
    print(", ".join(f"{name} {share:.2f}" for name, share in cores.items()), end=": ")
    print(f"{sum(cores.values()):.2f} cores for every frame, of {MOST_CORES_USED} allowed.")
    print(f"{outcome.real_time_factor:.2f} times real time. {frames.text('The camera')}")
    return sum(cores.values()) <= MOST_CORES_USED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="of level flight")
    from benchmarks.sim_camera import measure  # By a name that another process can import.

    sys.exit(not isolated(measure, parser.parse_args().seconds))


if __name__ == "__main__":
    main()
