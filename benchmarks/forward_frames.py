"""Exact forward frames, in the demo town and over 100 million splats, against commit cd7472a.

    python -m benchmarks.forward_frames CHECKOUT FOLDER

The two renderers take turns on the same cache, and each keeps its best time for each view.
"""

import argparse
import os
import pickle
import subprocess
import sys
import time
from dataclasses import astuple
from pathlib import Path

import numpy as np

from benchmarks.render import FORWARD, LEAST_PSNR_DB, psnr_db
from benchmarks.survey import survey_file
from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_scene.load import open_scene
from skytwin_scene.render.cpu.renderer import CpuRenderer
from skytwin_scene.splats.store import open_splats

TARGET_SPEEDUP = 2
TOWN_VIEWS = [
    Camera.looking_at(
        Intrinsics.from_fov(640, 480, 90), np.array(eye_m), np.array([0, 0, eye_m[2]])
    )
    for eye_m in [(-60.0, -40, 30), (90.0, -20, 15), (30.0, 120, 50), (-20.0, 25, 40)]
]


def environment_of(checkout):
    """The variables with which Python imports another checkout's packages."""
    folders = [checkout, *(each.parent for each in checkout.glob("*/skytwin_*"))]
    return {"PYTHONPATH": os.pathsep.join(str(folder.resolve()) for folder in folders)}


def cache_files(store):
    arrays = vars(store.splats) | {
        f"{kind}_{name}": array
        for kind, runs in (("chunk", store.chunks), ("group", store.groups))
        for name, array in vars(runs).items()
    }
    return tuple(
        (str(store.folder / name), each.dtype.str, each.shape) for name, each in arrays.items()
    )


def compare(label, released, store, sky, cameras, threads, rounds):
    """Print the mean of the views' best times, and return the speed-up in processor time."""
    renderer, scene = CpuRenderer(store, sky, threads), (cache_files(store), astuple(sky), threads)
    best_ms, least_db = np.full((len(cameras), 2, 2), np.inf), np.inf
    for view, camera in list(enumerate(cameras)) * rounds:
        pose = camera.rotation_scene_camera, camera.position_m
        pickle.dump((scene, astuple(camera.intrinsics), *pose), released.stdin)
        released.stdin.flush()
        expected, theirs_s = pickle.load(released.stdout)
        began_s = np.array([time.perf_counter(), time.process_time()])
        [image] = renderer.render([camera])
        ours_s = [time.perf_counter(), time.process_time()] - began_s
        best_ms[view] = np.minimum(best_ms[view], 1e3 * np.array([theirs_s, ours_s]))
        least_db = min(least_db, psnr_db(image, expected))
    print(f"{label}: the images agree to {least_db:.0f} dB")
    theirs_ms, ours_ms = best_ms.mean(axis=0)
    for clock, old_ms, new_ms in zip(("wall", "processor"), theirs_ms, ours_ms, strict=True):
        print(
            f"  {clock}: {new_ms:.1f} ms against {old_ms:.1f} ms, a ratio of {old_ms / new_ms:.2f}"
        )
    if least_db < LEAST_PSNR_DB:
        sys.exit("The two renderers disagree.")
    return theirs_ms[1] / ours_ms[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of commit cd7472a")
    parser.add_argument("folder", type=Path, help="for the survey, which is written if missing")
    parser.add_argument("--splats", type=int, default=100_000_000)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=6)
    settings = parser.parse_args()
    town = open_scene("demo")
    survey = open_splats(survey_file(settings.folder, settings.splats))
    cases = {
        "The demo town, 640×480": (town.splats, town.sky, TOWN_VIEWS),
        f"Forward from 30 m over {len(survey):,} splats": (survey, town.sky, [FORWARD]),
    }
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("released_frames.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | environment_of(settings.checkout),
    ) as released:
        effort = settings.threads, settings.rounds
        speedups = [compare(label, released, *case, *effort) for label, case in cases.items()]
    if min(speedups) < TARGET_SPEEDUP:
        sys.exit(f"The target is {TARGET_SPEEDUP} times as fast.")


if __name__ == "__main__":
    main()
