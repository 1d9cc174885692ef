"""The gsplat backend against gsplat on the whole scene, looking down on 100 million splats.

It needs a CUDA device with about 20 GB. Both copy their pixels to the host. They take turns, and
each keeps its best time for the same views.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.render import LENS, psnr_db
from benchmarks.survey import half_side_m, survey_file
from benchmarks.survey_frames import race
from skytwin_core.geometry.camera import Camera
from skytwin_scene.render.backend import gsplat_problem
from skytwin_scene.splats.store import SplatStore, open_splats

TARGET_SPEEDUPS = {"one camera": 3.5, "batches": 8}
LEAST_PSNR_DB = 45
BATCH = 32


def whole_scene(store: SplatStore) -> Callable[[Camera], np.ndarray]:
    """The baseline: every splat is on the device, with its base colour worked out beforehand."""
    import gsplat
    import torch

    from skytwin_scene.render.gpu.cache import floats_on
    from skytwin_scene.render.gpu.renderer import DEVICE

    splats = store.splats
    arrays = splats.centres_m, splats.wxyz, splats.sigmas_m, splats.opacities, splats.base_rgb
    tensors = [floats_on(DEVICE, array) for array in arrays]

    @torch.no_grad()
    def draw(camera: Camera) -> np.ndarray:
        lens, view = camera.intrinsics, np.eye(4)
        view[:3, :3] = camera.rotation_scene_camera.T
        view[:3, 3] = -view[:3, :3] @ camera.position_m
        pinhole = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
        matrices = floats_on(DEVICE, view[None]), floats_on(DEVICE, pinhole[None])
        size = lens.width, lens.height
        rgb, _, _ = gsplat.rasterization(*tensors, *matrices, *size, near_plane=camera.near_m)
        return (rgb[0].clamp(0, 1) * 255 + 0.5).to(torch.uint8).cpu().numpy()

    return draw


def flights(steps: int, radius_m: float) -> list[list[Camera]]:
    """For each step, the cameras of flights that head outwards from a ring, a metre at a time."""
    bearings = np.linspace(0, 2 * np.pi, BATCH, endpoint=False)
    outwards = np.column_stack([np.cos(bearings), np.sin(bearings), 0 * bearings])
    up_m = np.array([0, 0, 80])
    return [
        [Camera.looking_at(LENS, at_m + up_m, at_m) for at_m in (radius_m + step) * outwards]
        for step in range(steps)
    ]


def speedups(store: SplatStore, steps: Sequence[Sequence[Camera]]) -> dict[str, float]:
    from skytwin_scene.render.gpu.renderer import GsplatRenderer

    baseline, renderer = whole_scene(store), GsplatRenderer(store)
    cameras = [camera for step in steps for camera in step]
    pairs = zip(renderer.render(steps[0]), map(baseline, steps[0]), strict=True)
    if (worst_db := min(psnr_db(*pair) for pair in pairs)) < LEAST_PSNR_DB:
        sys.exit(f"The two disagree ({worst_db:.0f} dB).")
    contenders = {
        "whole scene": lambda: [baseline(camera) for camera in cameras],
        "one camera": lambda: [renderer.render([camera]) for camera in cameras],
        "batches": lambda: [renderer.render(step) for step in steps],
    }
    frame_ms = {name: ms[0] / len(cameras) for name, ms in race(contenders, rounds=5).items()}
    found = {name: frame_ms["whole scene"] / ms for name, ms in frame_ms.items()}
    for name, ms in frame_ms.items():
        print(f"{name:<12}{ms:6.2f} ms a frame, {found[name]:.1f} times the baseline's speed")
    held_gb = renderer.cache.held_bytes / 1e9
    print(f"It holds {held_gb:.2f} GB, and the images agree to {worst_db:.0f} dB.")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the scene, which is written if missing")
    parser.add_argument("--splats", type=int, default=100_000_000)
    settings = parser.parse_args()
    if problem := gsplat_problem():
        sys.exit(f"Nothing was measured, because {problem}.")
    import gsplat
    import torch

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, gsplat {gsplat.__version__}")
    store = open_splats(survey_file(settings.folder, settings.splats))
    found = speedups(store, flights(steps=8, radius_m=half_side_m(settings.splats) / 2))
    if missed := [name for name, target in TARGET_SPEEDUPS.items() if found[name] < target]:
        sys.exit(f"Missed: {'; '.join(f'{n} at {TARGET_SPEEDUPS[n]} times' for n in missed)}.")


if __name__ == "__main__":
    main()
