"""Memory over a long live flight, with two browsers open on the viewer. Linux only.

A simulated quadrotor circles a tiny synthetic yard in step with the clock, and records every track
and a small frame at each step. The flight, the viewer and each Chromium are separate processes. One
browser orbits, and the other chases. `graphics` and `scripts` are parts of the two: their GPU
processes, and the pages' JavaScript heaps.
"""

import argparse
import math
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.plain_browser import opened
from skytwin import Stop, Waypoint
from skytwin_scene.annotations import Landmark
from skytwin_scene.scene_file import scene_file_content
from tests.support.commands import serving
from tests.support.filming import write_splat_yard
from tests.support.samples import wait_for

MOST_GROWTH_MB_H = 100
"""For each of the flight, the viewer and Chromium."""
WARM_UP = 1 / 6
SAMPLES = 60
PATIENCE_S = 7200
PROCESSES = ("flight", "viewer", "Chromium")

_POLICY = """kind = "python"
object = "benchmarks.endurance:Patrol"
arguments = {{ lasts_s = {lasts_s}, speed = {speed}, watched = '{watched}' }}
[interface]
kind = "native"
step_budget = {steps}
cameras = [{{ name = "eye", width = 32, height = 24, pitch_deg = -60 }}]
"""
_FEWER_FRAMES = """
const request = requestAnimationFrame;
const wanted = new Map();
let last = 0;
window.requestAnimationFrame = (draw) => (wanted.set(++last, draw), last);
window.cancelAnimationFrame = (id) => wanted.delete(id);
setInterval(() => request((now) => {
  for (const [id, draw] of [...wanted]) if (wanted.delete(id)) draw(now);
}), %f);
"""


class Patrol:
    """Laps of 20 m radius that slowly rise and sink. They speed up once `watched` exists."""

    def __init__(self, lasts_s, speed, watched):
        self._lasts_s, self._speed, self._watched = lasts_s, speed, Path(watched)

    def reset(self, seen):
        self._due_s, self._t_s, self._first_m = time.monotonic(), 0.0, np.array(seen.position_m)

    def act(self, seen):
        self._due_s += (seen.t_s - self._t_s) / (self._speed if self._watched.exists() else 1)
        self._t_s = seen.t_s
        time.sleep(max(self._due_s - time.monotonic(), 0))
        if seen.t_s >= self._lasts_s:
            return Stop()
        turn_rad = seen.step / 30
        way_m = 20 * math.sin(turn_rad), 20 - 20 * math.cos(turn_rad), 5 * math.sin(turn_rad / 37)
        return Waypoint(self._first_m + way_m, turn_rad)


@contextmanager
def flying(folder, lasts_s, speed):
    """Yield the process and its episode's file, once that has begun."""
    write_splat_yard(folder / "yard")
    path = folder / "yard/scene.toml"
    marks = {"landmarks": (Landmark("wall", (20, 0, 12)),)}
    scene_file_content(path).model_copy(update=marks).write(path)
    steps = round(10 * lasts_s)
    policy = _POLICY.format(lasts_s=lasts_s, speed=speed, steps=steps, watched=folder / "watched")
    (folder / "patrol.toml").write_text(policy)
    flags = {"scene": path, "task": "orbit-h", "vehicle": "quadrotor", "pacing": "stream"}
    flags |= {"policy": folder / "patrol.toml", "out": folder / "run", "timeout": PATIENCE_S}
    command = [sys.executable, "-m", "skytwin", "fly", *(f"--{k}={v}" for k, v in flags.items())]
    with subprocess.Popen(command) as process:
        try:
            file = folder / "run/orbit-h-0.mcap"
            wait_for(lambda: file.exists() and file.stat().st_size > 20_000, PATIENCE_S)
            yield process, file
        finally:
            process.kill()


@contextmanager
def watching(url, camera, fps):
    with opened(f"{url}?fixedDpr=0.5", "640,540", _FEWER_FRAMES % (1000 / fps)) as page:
        page.wait_for("#live.on")
        page.evaluate(f"document.querySelector('#cameras [value={camera}]').click()")
        yield page


def memory_mb(processes):
    """Resident and anonymous, so that libraries and mapped files are not counted."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            total += memory.rss - memory.shared
    return total / 1e6


def sample(flight, viewer, file, pages):
    chromium = [process for page in pages for process in page.processes()]
    return {
        "shown_s": min(page.evaluate("parseFloat(clock.textContent)") for page in pages),
        "file": file.stat().st_size / 1e6,
        "flight": memory_mb([flight]),
        "viewer": memory_mb([viewer]),
        "Chromium": memory_mb(chromium),
        "graphics": memory_mb(each for each in chromium if "=gpu-process" in str(each.cmdline())),
        "scripts": sum(page.send("Runtime.getHeapUsage")["usedSize"] for page in pages) / 1e6,
        "viewer_cpu_s": sum(viewer.cpu_times()[:2]),
    }


def measure(folder, lasts_s, speed, fps):
    rows = []
    with (
        flying(folder, lasts_s, speed) as (flight, file),
        serving("view", file.parent, "--no-browser", "--splats", 2000) as (url, viewer),
        watching(url, "orbit", fps) as orbiting,
        watching(url, "chase", fps) as chasing,
    ):
        pages = orbiting, chasing
        (folder / "watched").touch()
        processes, began_s = [psutil.Process(each.pid) for each in (flight, viewer)], time.time()
        while flight.poll() is None:
            row = {"clock_s": time.time() - began_s} | sample(*processes, file, pages)
            if not rows:
                print("".join(f"{name:>13}" for name in row), flush=True)
            print("".join(f"{value:13.1f}" for value in row.values()), flush=True)
            rows.append(row)
            with suppress(subprocess.TimeoutExpired):
                flight.wait(lasts_s / speed / SAMPLES)
        if flight.returncode:
            sys.exit("The flight failed.")
        for page in pages:
            page.wait_for("#verdict .mark:not(.open)")
    # At its end, the flight's process reads its episode back to score it.
    return [row for row in rows if WARM_UP * lasts_s <= row["shown_s"] < 0.98 * lasts_s]


def report(rows):
    """Whether memory stayed within the target."""
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    hours = columns["shown_s"] / 3600
    names = ("file", *PROCESSES, "graphics", "scripts")
    growth = {name: np.polyfit(hours, columns[name], 1)[0] for name in names}
    print(f"{'':10}{'Warm, MB':>10}{'Last, MB':>10}{'MB an hour':>12}{'× the file':>12}")
    for name, rate in growth.items():
        first, last = columns[name][[0, -1]]
        print(f"{name:10}{first:10.0f}{last:10.0f}{rate:+12.0f}{rate / growth['file']:12.1f}")
    cpu_s, clock_s = (np.array_split(columns[name], 3) for name in ("viewer_cpu_s", "clock_s"))
    first, _, last = (np.ptp(a) / np.ptp(b) for a, b in zip(cpu_s, clock_s, strict=True))
    print(f"The viewer took {first:.0%} of a core in the first third, and {last:.0%} in the last.")
    print(f"The target is under {MOST_GROWTH_MB_H} MB an hour for each process.")
    return all(growth[name] < MOST_GROWTH_MB_H for name in PROCESSES)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="of flight")
    parser.add_argument("--speed", type=float, default=1, help="times real time")
    parser.add_argument("--fps", type=float, default=2, help="the most that a browser draws")
    settings = parser.parse_args()
    # A shell's background jobs ignore Ctrl-C, and the viewer would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder:
        rows = measure(Path(folder), 60 * settings.minutes, settings.speed, settings.fps)
    raise SystemExit(not report(rows))


if __name__ == "__main__":
    main()
