"""A camera's level of detail: far splats merged, for any backend to draw."""

from dataclasses import replace

import numpy as np

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_scene.render.cpu.kernel import f32, kernel
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.lod.select import LodViewpoint, select_lod
from skytwin_scene.splats.store import Runs, SplatStore

MIN_SPLATS_PER_BLOB = 16
"""Merging pays only when the view holds this many splats for each square `lod_px` wide."""

_CHUNK_SPLATS = 128


def merged_view(
    store: SplatStore, camera: Camera, in_view: Ints, lod_px: float | None
) -> Splats | None:
    """Return merged splats to draw in place of the chunks in view, or None to draw those."""
    pixel_count = camera.intrinsics.width * camera.intrinsics.height
    if (
        lod_px is None
        or store.chunks.sizes(in_view).sum() * lod_px**2 < MIN_SPLATS_PER_BLOB * pixel_count
    ):
        return None
    selection = select_lod(store, LodViewpoint.through(camera, lod_px))
    blobs = selection.merged_splats()
    if len(selection.splat_rows) == 0:
        return blobs
    own = Splats(
        *(array.take(selection.splat_rows, axis=0) for array in vars(store.splats).values())
    )
    sh = np.pad(blobs.sh, [(0, 0), (0, own.sh.shape[1] - 1), (0, 0)])
    return Splats.concatenate([replace(blobs, sh=sh), own])


def chunked(splats: Splats) -> Runs:
    """Split merged splats into chunks. Neighbours already lie together in them."""
    starts = np.append(np.arange(0, len(splats), _CHUNK_SPLATS), len(splats))
    boxes_m = np.empty((len(starts) - 1, 7), f32)
    _enclose(splats.centres_m, splats.sigmas_m, starts, boxes_m)
    # A store's arrays are read-only, and numba would compile its kernels anew for any that are not.
    for array in (starts, boxes_m, *vars(splats).values()):
        array.flags.writeable = False
    return Runs(starts, boxes_m)


@kernel
def _enclose(centres_m: Floats, sigmas_m: Floats, starts: Ints, boxes_m: Floats) -> None:
    for run in range(len(boxes_m)):
        widest_m = f32(0)
        for axis in range(3):
            low_m, high_m = f32(np.inf), f32(-np.inf)
            for row in range(starts[run], starts[run + 1]):
                low_m, high_m = min(low_m, centres_m[row, axis]), max(high_m, centres_m[row, axis])
                widest_m = max(widest_m, sigmas_m[row, axis])
            boxes_m[run, axis], boxes_m[run, 3 + axis] = low_m, high_m
        boxes_m[run, 6] = widest_m
