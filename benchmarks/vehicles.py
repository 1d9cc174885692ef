"""The expert on the quadrotor in the demo town: the table of docs/measurements.md.

Run as `python -m benchmarks.vehicles [SEEDS]`. It fails if any flight does.
"""

import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from skytwin_core.geometry.polyline import interpolate
from skytwin_hil.tasks import generate_task
from skytwin_replay.episode.task_kinds import BUILT_IN_TASKS
from skytwin_scene.load import open_scene
from tests.hil.vehicles.sim.expert_flight import GUSTY, SET_UPS, fly_expert

HEADINGS = (
    *("Airframe", "Pacing", "Air", "Success", "Lowest Avg. TCR", "Furthest off route"),
    *("Greatest tilt", "Time a step", "Speed"),
)


def furthest_m(route, track):
    along_m = np.linspace(0, route.length_m, int(route.length_m / 0.05) + 2)
    line_m = interpolate(along_m, route.along_m, route.positions_m)
    return KDTree(line_m).query(track.positions_m)[0].max()


def measure(scene, task, seed, settings):
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        episode, analysis = fly_expert(scene, task, seed, Path(folder, "flight.mcap"), **settings)
        cpu_s = time.process_time() - start
    if not analysis.success:
        print(f"{task.kind}, seed {seed}, {settings}: {analysis.diagnosis}", file=sys.stderr)
    track = episode.true
    return {
        "success": bool(analysis.success),
        "tcr": analysis.metrics.get("avg_tcr", 1.0),
        "off_m": furthest_m(task.route, track),
        "tilt_deg": np.degrees(2 * np.arcsin(np.hypot(*track.wxyz[:, 1:3].T).max())),
        "flown_s": track.t_s[-1],
        "steps": len(episode.step_t_s) - 1,
        "cpu_s": cpu_s,
    }


def cells(flights):
    of = {key: np.array([flight[key] for flight in flights]) for key in flights[0]}
    return (
        f"{of['success'].sum()} of {len(flights)}",
        f"{of['tcr'].min():.3f}",
        f"{of['off_m'].max():.1f} m",
        f"{of['tilt_deg'].max():.0f}°",
        f"{of['flown_s'].sum() / of['steps'].sum():.2f} s",
        f"{of['flown_s'].sum() / of['cpu_s'].sum():.0f}×",
    )


def main():
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 4)
    scene = open_scene("demo")
    tasks = [
        (generate_task(kind, scene, s), s) for kind, s in product(tuple(BUILT_IN_TASKS), seeds)
    ]
    measure(scene, *tasks[0], {})  # Compiles the kernels.
    print("|", " | ".join(HEADINGS), "|\n" + "|---" * len(HEADINGS) + "|")
    passed = True
    for (air, wind), (airframe, pacing) in product({"calm": {}, "gusty": GUSTY}.items(), SET_UPS):
        settings = {"airframe": airframe, "pacing": pacing, "wind": wind}
        flights = [measure(scene, task, seed, settings) for task, seed in tasks]
        print("|", " | ".join((airframe, pacing, air, *cells(flights))), "|", flush=True)
        passed &= all(flight["success"] for flight in flights)
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
