"""The splat renderer that needs no GPU: cull chunks, project, list by tile, sort and blend."""

import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from skytwin_scene.arrays import Floats, Image, Ints
from skytwin_scene.camera import Camera
from skytwin_scene.render.blend import TILE_FLOATS, blend_tile, write_tile
from skytwin_scene.render.cull import chunks_in_view
from skytwin_scene.render.project import FOOTPRINT_COLUMNS, View, project
from skytwin_scene.render.tiles import TILE_PX, count_entries, place_entries
from skytwin_scene.sky import Sky
from skytwin_scene.splat_store import SplatStore

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class _Tiled:
    footprints: Floats
    boxes_px: Ints
    entries: Ints
    starts: Ints
    """Where each tile's entries start, row by row, and where the last one's end."""


class CpuRenderer:
    """The image does not depend on the number of threads."""

    name = "cpu"

    def __init__(self, store: SplatStore, sky: Sky | None = None, threads: int | None = None):
        self._store = store
        self._sky = sky
        self._threads = threads or _usable_cores()
        self._pool = ThreadPoolExecutor(self._threads, thread_name_prefix="render")

    def render(self, cameras: Sequence[Camera]) -> list[Image]:
        return [self._blend(camera, self._project(camera)) for camera in cameras]

    def _each(self, work: Callable[[int], _T], jobs: Iterable[int]) -> list[_T]:
        return list(self._pool.map(work, jobs))

    def _project(self, camera: Camera) -> _Tiled:
        store, splats, view = self._store, self._store.splats, View.of(camera)
        batches = np.array_split(chunks_in_view(store, camera), 2 * self._threads)
        firsts = np.cumsum([0, *(store.chunks.sizes(batch).sum() for batch in batches)])
        footprints = np.empty((firsts[-1], FOOTPRINT_COLUMNS), np.float32)
        depths_m = np.empty(firsts[-1], np.float32)
        boxes_px = np.empty((firsts[-1], 4), np.int32)
        counts = np.zeros((len(batches), *_tile_grid(camera)), np.int64)
        arrays = splats.centres_m, splats.sigmas_m, splats.wxyz, splats.opacities, splats.sh

        def project_batch(job: int) -> slice:
            first = firsts[job]
            outputs = footprints[first:], depths_m[first:], boxes_px[first:]
            count = project(view, *arrays, store.chunks.starts, batches[job], *outputs)
            count_entries(boxes_px[first : first + count], counts[job])
            return slice(first, first + count)

        shown = self._each(project_batch, range(len(batches)))
        starts = np.append(0, counts.sum(axis=0).cumsum())
        cursors = starts[:-1].reshape(counts.shape[1:]) + counts.cumsum(axis=0) - counts
        entries = np.empty(starts[-1], np.int64)

        def place_batch(job: int) -> None:
            rows = shown[job]
            depth_bits = depths_m[rows].view(np.int32)
            place_entries(boxes_px[rows], depth_bits, rows.start, cursors[job], entries)

        self._each(place_batch, range(len(batches)))
        return _Tiled(footprints, boxes_px, entries, starts)

    def _blend(self, camera: Camera, tiled: _Tiled) -> Image:
        lens = camera.intrinsics
        image = np.empty((lens.height, lens.width, 3), np.uint8)
        backdrop = np.zeros(image.shape, np.float32)
        if self._sky and camera.look == "native":
            backdrop[:] = self._sky.colours(camera.pixel_rays())
        columns = _tile_grid(camera)[1]
        tickets = itertools.count()

        def blend_tiles(_: int) -> None:
            tile = np.empty(TILE_FLOATS, np.float32)
            while (index := next(tickets)) < len(tiled.starts) - 1:
                entries = tiled.entries[tiled.starts[index] : tiled.starts[index + 1]]
                entries.sort()
                left_px, top_px = index % columns * TILE_PX, index // columns * TILE_PX
                blend_tile(entries, tiled.footprints, tiled.boxes_px, left_px, top_px, tile)
                write_tile(tile, left_px, top_px, backdrop, image)

        self._each(blend_tiles, range(self._threads))
        return image


def _tile_grid(camera: Camera) -> tuple[int, int]:
    return -(-camera.intrinsics.height // TILE_PX), -(-camera.intrinsics.width // TILE_PX)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
