"""The CPU renderer on survey scenes of 10 and 100 million splats: speed, memory and phases.

The baseline is the one-thread scalar renderer, handed the splats of the same chunks, already
gathered. Contenders take turns, and each keeps its best time.
"""

import argparse
import sys
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.render import DOWN, FORWARD, LEAST_PSNR_DB, LENS, psnr_db
from benchmarks.scalar_renderer import render_scalar
from benchmarks.survey import half_side_m, survey_file
from skytwin_core.geometry.camera import Camera
from skytwin_scene.render.cpu import passes
from skytwin_scene.render.cpu import renderer as cpu
from skytwin_scene.render.cull import chunks_in_view
from skytwin_scene.splats.store import SplatStore, open_splats

MOST_GROWTH = 1.2
TARGET_SPEEDUP = 3
LODS_PX = (1, 2, 4)
PHASES = {
    "cull chunks": [(cpu, "visible_in_store")],
    "plan passes": [(passes, "_keep_unhidden"), (passes, "_best_cut")],
    "project": [(cpu, "project")],
    "list by tile": [(cpu, "count_entries"), (cpu, "place_entries")],
    "sort": [(cpu, "sort_entries")],
    "blend": [(cpu, "blend")],
    "paint": [(cpu, "paint_tiles")],
}


def race(contenders: dict[str, Callable[[], object]], rounds: int) -> dict[str, np.ndarray]:
    """Each one's best wall time and processor time, in milliseconds."""
    best_ms = dict.fromkeys(contenders, np.full(2, np.inf))
    for _ in range(rounds):
        for name, work in contenders.items():
            began_s = np.array([time.perf_counter(), time.process_time()])
            work()
            took_s = [time.perf_counter(), time.process_time()] - began_s
            best_ms[name] = np.minimum(best_ms[name], 1e3 * took_s)
    return best_ms


def ours(store: SplatStore, camera: Camera, **settings: float) -> Callable[[], np.ndarray]:
    renderer = cpu.CpuRenderer(store, **settings)
    return lambda: renderer.render([camera])[0]


def scalar(store: SplatStore, camera: Camera) -> Callable[[], np.ndarray]:
    rows = store.chunks.members(chunks_in_view(store, camera))
    return partial(render_scalar, store.splats[rows], camera)


def compare(
    label: str, contenders: dict[str, Callable[[], np.ndarray]], rounds: int
) -> dict[str, float]:
    """Print each one's figures, with its image against that of `exact`, and return wall times."""
    images, peaks_mb = {}, {}
    for name, work in contenders.items():
        tracemalloc.start()
        images[name], peaks_mb[name] = work(), tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    if "scalar" in images and psnr_db(images["scalar"], images["exact"]) < LEAST_PSNR_DB:
        sys.exit(f"{label}: the two renderers disagree.")
    best_ms = race(contenders, rounds)
    print(f"\n{label:<36}{'wall ms':>9}{'processor ms':>14}{'peak MB':>9}{'PSNR':>6}")
    for name, (wall_ms, processor_ms) in best_ms.items():
        figures = f"{wall_ms:9.1f}{processor_ms:14.1f}{peaks_mb[name]:9.0f}"
        print(f"  {name:<34}{figures}{psnr_db(images[name], images['exact']):6.1f}")
    return {name: wall_ms for name, (wall_ms, _) in best_ms.items()}


def phases_ms(store: SplatStore, camera: Camera) -> Counter[str]:
    """Processor time for a frame on one thread."""
    spent_ms: Counter[str] = Counter()

    def timed(phase: str, function: Callable[..., object], *arguments: object) -> object:
        began_s = time.thread_time()
        result = function(*arguments)
        spent_ms[phase] += 1e3 * (time.thread_time() - began_s)
        return result

    with ExitStack() as stack:
        for phase, places in PHASES.items():
            for module, name in places:
                watched = partial(timed, phase, getattr(module, name))
                stack.enter_context(patch.object(module, name, watched))
        _, whole_ms = race({"": ours(store, camera, threads=1)}, rounds=1)[""]
    spent_ms["the rest"] = whole_ms - spent_ms.total()
    return spent_ms


def explain(store: SplatStore, camera: Camera, rounds: int) -> None:
    spent_ms = min((phases_ms(store, camera) for _ in range(rounds)), key=Counter.total)
    parts = ", ".join(f"{phase} {ms:.1f}" for phase, ms in spent_ms.items())
    count = store.chunks.sizes(chunks_in_view(store, camera)).sum()
    print(f"  {count:,} splats in view; on one thread, {spent_ms.total():.0f} ms: {parts}")


def with_lods(store: SplatStore, camera: Camera) -> dict[str, Callable[[], np.ndarray]]:
    merged = {f"--lod {px}": ours(store, camera, lod_px=px) for px in LODS_PX}
    return {"exact": ours(store, camera)} | merged


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the scenes, which are written if missing")
    parser.add_argument("--splats", type=int, default=100_000_000, help="in the larger scene")
    settings = parser.parse_args()
    counts = settings.splats // 10, settings.splats
    small, large = (open_splats(survey_file(settings.folder, count)) for count in counts)
    for work in (scalar(small, DOWN), ours(large, FORWARD, lod_px=4)):
        work()  # These compile, and build the levels.

    down = with_lods(large, DOWN) | {"exact, smaller scene": ours(small, DOWN)}
    wall_ms = compare("Down from 80 m", down | {"scalar": scalar(large, DOWN)}, rounds=12)
    explain(large, DOWN, rounds=5)
    edge_m = -0.95 * half_side_m(settings.splats)
    forward_views = {
        "Forward from 8 m": ([0, 0, 8], [100, 30, 8]),
        "Across, from a corner at 80 m": ([edge_m, edge_m, 80], [edge_m + 180] * 2 + [0]),
    }
    compare("Forward from 30 m", with_lods(large, FORWARD) | {"scalar": scalar(large, FORWARD)}, 1)
    explain(large, FORWARD, rounds=2)
    for label, (eye_m, target_m) in forward_views.items():
        camera = Camera.looking_at(LENS, np.array(eye_m, float), np.array(target_m, float))
        compare(label, with_lods(large, camera), rounds=2)
        explain(large, camera, rounds=1)

    growth = wall_ms["exact"] / wall_ms["exact, smaller scene"]
    speedup = wall_ms["scalar"] / wall_ms["exact"]
    print(f"\nLooking down, the larger scene costs {growth:.2f} times the smaller.")
    print(f"It is drawn {speedup:.1f} times faster than by the scalar renderer.")
    if growth > MOST_GROWTH or speedup < TARGET_SPEEDUP:
        sys.exit(f"The targets are at most {MOST_GROWTH} and at least {TARGET_SPEEDUP}.")


if __name__ == "__main__":
    main()
