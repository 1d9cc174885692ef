"""The splat renderer that needs no GPU: cull chunks, project, list by tile, sort and blend."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from skytwin_scene.arrays import Floats, Image, Ints
from skytwin_scene.camera import Camera
from skytwin_scene.render.blend import blend, paint
from skytwin_scene.render.cull import chunks_in_view
from skytwin_scene.render.kernel import View
from skytwin_scene.render.project import FOOTPRINT_COLUMNS, project
from skytwin_scene.render.tiles import TILE_PX, count_entries, place_entries, sort_entries
from skytwin_scene.sky import Sky
from skytwin_scene.splat_store import SplatStore

_T = TypeVar("_T")

_BLACK = np.zeros((1, 3), np.float32)
_MAX_THREADS = 16
"""With more, a frame's jobs would be too short to pay for handing them out."""


class CpuRenderer:
    """The image does not depend on the number of threads."""

    name = "cpu"

    def __init__(
        self, store: SplatStore, sky: Sky | None = None, threads: int | None = None
    ) -> None:
        self._store = store
        self._sky_rgb = sky.shades() if sky else _BLACK
        threads = threads or min(_usable_cores(), _MAX_THREADS)
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="render")
        self._job_count = 2 * threads

    def render(self, cameras: Sequence[Camera]) -> list[Image]:
        return [self._frame(camera) for camera in cameras]

    def _frame(self, camera: Camera) -> Image:
        lens, view = camera.intrinsics, View.of(camera)
        tile_grid = -(-lens.height // TILE_PX), -(-lens.width // TILE_PX)
        chunks = chunks_in_view(self._store, camera)
        footprints, boxes_px, entries, spans = self._list_by_tile(chunks, view, tile_grid)
        corners_px = TILE_PX * np.indices(tile_grid).reshape(2, -1)[::-1].T
        sky_rgb = self._sky_rgb if camera.look == "native" else _BLACK
        image = np.empty((lens.height, lens.width, 3), np.uint8)
        fullest_first = np.argsort(spans[:, 0] - spans[:, 1])

        def draw(job: int) -> None:
            tiles = fullest_first[job :: self._job_count]
            own_spans, own_corners_px = spans.take(tiles, axis=0), corners_px.take(tiles, axis=0)
            sort_entries(entries, own_spans)
            blended = blend(footprints, boxes_px, entries, own_spans, own_corners_px)
            paint(view, blended, own_corners_px, sky_rgb, image)

        self._run(draw)
        return image

    def _list_by_tile(
        self, chunks: Ints, view: View, tile_grid: tuple[int, int]
    ) -> tuple[Floats, Ints, Ints, Ints]:
        """Footprints, their boxes, entries in the store's order, and each tile's span of those."""
        shares = np.array_split(chunks, self._job_count)
        firsts = np.cumsum([0, *(self._store.chunks.sizes(share).sum() for share in shares)])
        footprints = np.empty((firsts[-1], FOOTPRINT_COLUMNS), np.float32)
        boxes_px = np.empty((firsts[-1], 4), np.int32)
        depths_m = np.empty(firsts[-1], np.float32)
        counts = np.zeros((self._job_count, *tile_grid), np.int64)

        def project_share(job: int) -> slice:
            first = firsts[job]
            outputs = footprints[first:], boxes_px[first:], depths_m[first:]
            rows = slice(first, first + project(self._store, shares[job], view, *outputs))
            count_entries(boxes_px[rows], counts[job])
            return rows

        shown = self._run(project_share)
        totals = counts.sum(axis=0)
        stops = totals.cumsum().reshape(tile_grid)
        cursors = stops - totals + counts.cumsum(axis=0) - counts
        entries = np.empty(totals.sum(), np.int64)

        def place_share(job: int) -> None:
            rows = shown[job]
            depth_bits = depths_m[rows].view(np.int32)
            place_entries(boxes_px[rows], depth_bits, rows.start, cursors[job], entries)

        self._run(place_share)
        return footprints, boxes_px, entries, np.stack([stops - totals, stops], -1).reshape(-1, 2)

    def _run(self, job: Callable[[int], _T]) -> list[_T]:
        return list(self._pool.map(job, range(self._job_count)))


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
