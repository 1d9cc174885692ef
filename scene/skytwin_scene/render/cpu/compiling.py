"""Compiling the renderer ahead of its first frame, which fills numba's cache for every process."""

from pathlib import Path

import numpy as np

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_scene.render.cpu.lanes import LANES
from skytwin_scene.render.cpu.renderer import CpuRenderer
from skytwin_scene.render.lod import chunked
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.lod.select import LodViewpoint, select_lod
from skytwin_scene.splats.morton import Grid
from skytwin_scene.splats.store import Runs, SplatStore

_CAMERA = Camera.looking_at(Intrinsics.from_fov(32, 32, 60), np.array([-9.0, 1, 1]), np.ones(3))


def compile_renderer() -> None:
    """Draw a few made-up splats, so that no scene need be ready yet."""
    shapes = (LANES, 3), (LANES, 3), (LANES, 4), (LANES,), (LANES, 1, 3)
    splats = Splats(*(np.full(shape, 0.5, np.float32) for shape in shapes))
    chunks, keys = chunked(splats), np.zeros(LANES, np.int64)
    groups = Runs(np.arange(2), chunks.boxes_m)
    store = SplatStore(Path(), splats, keys, Grid(np.zeros(3), 1.0), chunks, groups, 0)
    CpuRenderer(store, threads=1).render([_CAMERA])


def compile_merging(store: SplatStore) -> None:
    """Choose merged splats for one view, which also builds the store's levels of detail."""
    select_lod(store, LodViewpoint.through(_CAMERA, finest_px=3.0)).merged_splats()
