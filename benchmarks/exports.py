"""How the time of an export grows with its episode, in each format.

The rollouts are synthetic: a spiral of many close laps, from which the flight drifts by 12 m. The
baseline is the same export of an episode a tenth as long, so linear growth gives 10, and the square
gives 100. Each is scored afresh. A second flight stays in one place, which is the worst case for
the official nDTW.
"""

import contextlib
import io
import logging
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from skytwin.cli.main import app

STEPS = 5_000, 50_000
TARGET = 20
FORMATS = "csv", "html", "mcap", "rrd", "mp4"


def write_rollout(folder, steps, stalls):
    share, turn_rad = np.linspace(0, 1, steps), np.arange(steps) / 50
    radius_m, bearing_rad = 30 + 40 * share, np.angle(np.exp(-1j * turn_rad))
    x_m, y_m = radius_m * np.cos(turn_rad), radius_m * np.sin(turn_rad)
    route = np.column_stack([x_m, y_m, np.full(steps, 90.0), bearing_rad])
    flown = route[:1] if stalls else route + share[:, None] * [12, 0, 0, 0]
    flown = flown + np.random.default_rng(0).normal(0, 0.05, route.shape)
    episode = folder / "task_hl/test_seen/demo/episode_0"
    episode.mkdir(parents=True)
    np.savez(episode / "traj_gt_pred_xyzk.npz", gt_xyzk=route, pred_xyzk=flown)


def export_s(suffix, steps, stalls):
    with tempfile.TemporaryDirectory() as root, contextlib.redirect_stdout(io.StringIO()):
        write_rollout(Path(root, "run"), steps, stalls)
        options = ["--scene", "demo", "--to", f"{root}/out.{suffix}"]
        start = time.process_time()
        app(
            ["export", f"{root}/run", *options, *["--draft"] * (suffix == "mp4")],
            standalone_mode=False,
        )
        return time.process_time() - start


def main():
    logging.disable(logging.WARNING)
    os.environ["CI"] = "true"  # Rerun then sends no usage statistics.
    export_s("html", 20_000, False)  # Compiling happens once.
    ratios = []
    for number, (suffix, stalls) in enumerate(
        [*((each, False) for each in FORMATS), ("csv", True)]
    ):
        export_s(suffix, 500, stalls)
        # No two lengths are alike, so that no score is remembered.
        short_s, long_s = (export_s(suffix, steps - number, stalls) for steps in STEPS)
        ratios += [] if stalls else [long_s / short_s]
        name = f"{suffix}, stalled" if stalls else suffix
        print(f"{name:13}{short_s:6.1f} s {long_s:6.1f} s {long_s / short_s:6.1f} ×", flush=True)
    print(f"The target is under {TARGET} for the flight that follows its route.")
    raise SystemExit(max(ratios) >= TARGET)


if __name__ == "__main__":
    main()
