"""The CPU renderer against a one-thread scalar one that projects every splat.

The scene is a synthetic sheet of splats. At full size it needs 3 GB of scratch disk.
"""

import argparse
import os
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.scalar_renderer import render_scalar
from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_scene.render.cpu.renderer import CpuRenderer
from skytwin_scene.splats.data import Splats, sh_from_rgb
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_scene.splats.lod.web import overview
from skytwin_scene.splats.store import SplatStore, open_splats

TARGET_SPEEDUP = 30
LEAST_PSNR_DB = 50
LENS = Intrinsics(343, 257, 226.21208, 234.05972, 174.89865, 127.41341)
DOWN = Camera.looking_at(LENS, np.array([0.0, 0.0, 80.0]), np.zeros(3))
FORWARD = Camera.looking_at(LENS, np.array([0.0, 0.0, 30.0]), np.array([100.0, 20.0, 30.0]))


def sheet(count: int, per_m2: float) -> Splats:
    """Rough ground that the splats just cover, in random order, size, turn and colour."""
    rng = np.random.default_rng(0)

    def uniform(low: float, high: float, *shape: int) -> np.ndarray:
        return low + (high - low) * rng.random((count, *shape), np.float32)

    side_m, spacing_m = (count / per_m2) ** 0.5, per_m2**-0.5
    wxyz = rng.standard_normal((count, 4), np.float32)
    return Splats(
        centres_m=uniform(-0.5, 0.5, 3) * np.array([side_m, side_m, 1], np.float32),
        sigmas_m=uniform(0.3 * spacing_m, spacing_m, 3),
        wxyz=wxyz / np.linalg.norm(wxyz, axis=1, keepdims=True),
        opacities=uniform(0.5, 1),
        sh=sh_from_rgb(uniform(0, 1, 3)),
    )


def psnr_db(image: np.ndarray, other: np.ndarray) -> float:
    error = np.mean((image - other.astype(float)) ** 2)
    return 10 * np.log10(255**2 / error) if error else np.inf


def best_s(work: Callable[[], object], repeats: int = 1) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


def compare(label: str, store: SplatStore, camera: Camera, repeats: int) -> float:
    """Print one view's figures, and return its speed-up. The first calls compile."""
    renderer = CpuRenderer(store)
    agreed_db = psnr_db(renderer.render([camera])[0], render_scalar(store.splats, camera))
    if agreed_db < LEAST_PSNR_DB:
        sys.exit(f"{label}: the two renderers disagree ({agreed_db:.0f} dB)")
    # The two take turns and each keeps its best, so other work on the machine favours neither.
    scalar_s = ours_s = np.inf
    for _ in range(5):
        scalar_s = min(scalar_s, best_s(partial(render_scalar, store.splats, camera)))
        ours_s = min(ours_s, best_s(partial(renderer.render, [camera]), repeats))
    print(
        f"{label}: {1e3 * ours_s:.1f} ms against {1e3 * scalar_s:.0f} ms, "
        f"{scalar_s / ours_s:.1f} times faster; the images agree to {agreed_db:.0f} dB"
    )
    return scalar_s / ours_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splats", type=int, default=20_000_000)
    parser.add_argument("--per-m2", type=float, default=12)
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SKYTWIN_CACHE"] = scratch
        path = Path(scratch) / "sheet.ply"
        write_ply(path, sheet(settings.splats, settings.per_m2))
        print(f"{settings.splats:,} splats, {settings.per_m2:g} per m², {os.cpu_count()} cores")
        first_s, later_s = (best_s(partial(open_splats, path)) for _ in range(2))
        print(f"Opening: {first_s:.1f} s at first, then {1e3 * later_s:.0f} ms")
        store = open_splats(path)
        speedup = compare("Down from 80 m", store, DOWN, repeats=20)
        compare("Forward from 30 m", store, FORWARD, repeats=2)
        view = partial(overview, store, DOWN.position_m, focal_px=900, budget=1_000_000)
        first_s, later_s = best_s(view), best_s(view, 3)
        print(f"Overview of {len(view()):,}: {first_s:.1f} s at first, then {later_s:.2f} s")
    if speedup < TARGET_SPEEDUP:
        sys.exit(f"The downward view misses its target of {TARGET_SPEEDUP} times.")


if __name__ == "__main__":
    main()
