"""The longest gap between setpoints on the wall clock, while the flight's process is in trouble.

The gaps are measured where they arrive, at the tests' stand-in autopilot. The baseline is the
same flight with nothing going wrong. It runs with no right to raise the pilot's priority.
"""

import ctypes
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
from mcap.writer import Writer

from skytwin import Stop, Velocity
from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_scene.load import open_scene
from skytwin_scene.render import renderer_for
from tests.fakes.px4 import Options, flying
from tests.hil.vehicles.aircraft import FENCE, Obliging, fly_on
from tests.support.isolation import isolated
from tests.support.scenes.yard import Scripted, route_task, write_yard

LONGEST_GAP_S = 0.2
TROUBLE_S = 5
STEPS = 25


def render_on_every_core() -> None:
    renderer, lens = renderer_for(open_scene("demo")), Intrinsics(1280, 720, 900, 900, 640, 360)
    camera = Mount("eye", lens, pitch_deg=-20).camera_at(Pose.level([-100, 0, 60], 0))
    renderer.render([camera])
    end_s = time.monotonic() + TROUBLE_S
    while time.monotonic() < end_s:
        renderer.render([camera])


def hold_the_gil() -> None:
    ctypes.PyDLL(None).sleep(TROUBLE_S)


def stalling_disk():
    """Each write takes a second, so the recorder's queue fills and the flight loop blocks."""
    write, began_s = Writer.add_message, time.monotonic()

    def stalled(*given, **named):
        time.sleep(1 if time.monotonic() - began_s < 30 else 0)
        return write(*given, **named)

    return patch.object(Writer, "add_message", stalled)


def longest_gap_s(folder: Path, in_the_policy=lambda: None, around=nullcontext) -> float:
    def answer(observation):
        if len(policy.seen) == 10:
            in_the_policy()
        return Velocity((2, 0, 0)) if observation.step < STEPS else Stop()

    policy, task = Scripted(answer), route_task([(0.4 * x, 0, 3) for x in range(STEPS + 1)])
    with (
        flying("udp", Options(quick=True, parameters={"COM_OBL_RC_ACT": 5})) as autopilot,
        around(),
    ):
        vehicle = {
            "kind": "mavlink",
            "connect": autopilot.url,
            "placement": "virtual",
            "fence": FENCE,
            "simulator": True,
        }
        yard, path = write_yard(folder / "yard"), folder / "flight.mcap"
        episode, _ = fly_on(vehicle, yard, task, path, policy, Obliging("arm"))
    assert episode.ending == "stop", episode.events
    setpoints = autopilot.record.received("SET_POSITION_TARGET_LOCAL_NED")
    return float(np.diff([one.wall_s for one in setpoints]).max())


def measure() -> dict[str, float]:
    troubles = {
        "nothing wrong": {},
        "rendering on every core": {"in_the_policy": render_on_every_core},
        "the policy holds the GIL": {"in_the_policy": hold_the_gil},
        "the disk stalls": {"around": stalling_disk},
    }
    with tempfile.TemporaryDirectory() as folder:
        return {name: longest_gap_s(Path(folder), **how) for name, how in troubles.items()}


def main() -> None:
    from benchmarks.setpoint_gaps import measure

    gaps_s = isolated(measure)
    for name, gap_s in gaps_s.items():
        print(f"{name:<26} {gap_s * 1000:4.0f} ms, {gap_s / gaps_s['nothing wrong']:.2f} times")
    if max(gaps_s.values()) > LONGEST_GAP_S:
        sys.exit(f"The limit is {LONGEST_GAP_S * 1000:.0f} ms.")


if __name__ == "__main__":
    main()
