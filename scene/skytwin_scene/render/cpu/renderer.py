"""The splat renderer that needs no GPU: cull chunks, then project, list by tile, sort and blend."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Image, Ints
from skytwin_core.utils.system import usable_cores
from skytwin_scene.render.cpu.blend import Canvas, blend
from skytwin_scene.render.cpu.buffers import Buffers
from skytwin_scene.render.cpu.kernel import KernelCamera
from skytwin_scene.render.cpu.paint import paint_tiles
from skytwin_scene.render.cpu.passes import passes
from skytwin_scene.render.cpu.tiles import count_entries, place_entries, sort_entries
from skytwin_scene.render.cull import VisibleChunks, visible_among, visible_in_store
from skytwin_scene.render.depth import DepthImage
from skytwin_scene.render.lod import chunked, merged_view
from skytwin_scene.render.project import Footprints, Share, project
from skytwin_scene.sky import Sky
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.store import Runs, SplatStore

_T = TypeVar("_T")

_BUFFERS = Buffers()
_MAX_THREADS = 16
"""With more, a frame's jobs would be too short to pay for handing them out."""


class _Frame(NamedTuple):
    splats: Splats
    runs: Runs
    view: KernelCamera
    canvas: Canvas


class CpuRenderer:
    """Renders splats on the CPU. The image does not depend on the number of threads."""

    name = "cpu"

    def __init__(
        self,
        store: SplatStore,
        sky: Sky | None = None,
        threads: int | None = None,
        lod_px: float | None = None,
        on_white: bool = False,
    ) -> None:
        self._store, self._lod_px = store, lod_px
        self._blank_rgb = np.full((1, 3), on_white, np.float32)
        self._sky_rgb = sky.shades() if sky else self._blank_rgb
        threads = threads or min(usable_cores(), _MAX_THREADS)
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="render")
        self._job_count = 2 * threads if threads > 1 else 1

    def render(self, cameras: Sequence[Camera]) -> list[Image]:
        return [self._image(camera) for camera in cameras]

    def render_with_depth(
        self, camera: Camera, lod_px: float | None, is_cancelled: Callable[[], bool]
    ) -> DepthImage | None:
        """Return a picture with its depth, or None if it was cancelled before it was done."""
        size_px = camera.intrinsics.width, camera.intrinsics.height
        canvas = Canvas.blank(*size_px, _BUFFERS, with_depth=True)
        image = self._draw(canvas, camera, lod_px, is_cancelled)
        return None if is_cancelled() else DepthImage(image, canvas.depth_image_m(*size_px))

    def _image(self, camera: Camera) -> Image:
        canvas = Canvas.blank(camera.intrinsics.width, camera.intrinsics.height, _BUFFERS)
        return self._draw(canvas, camera, self._lod_px, lambda: False)

    def _draw(
        self, canvas: Canvas, camera: Camera, lod_px: float | None, is_cancelled: Callable[[], bool]
    ) -> Image:
        view = KernelCamera.of(camera)
        splats, runs, seen = self._in_view(camera, view, lod_px)
        frame = _Frame(splats, runs, view, canvas)
        for whole in passes(view, seen, runs.sizes(seen.chunks), canvas.open_rows):
            if is_cancelled():
                break
            self._blend(canvas, *self._list_by_tile(frame, whole))
        return self._painted(canvas, camera, view)

    def _in_view(
        self, camera: Camera, view: KernelCamera, lod_px: float | None
    ) -> tuple[Splats, Runs, VisibleChunks]:
        seen = visible_in_store(self._store, view)
        merged = merged_view(self._store, camera, seen.chunks, lod_px)
        if merged is None:
            return self._store.splats, self._store.chunks, seen
        runs = chunked(merged)
        return merged, runs, visible_among(runs, np.arange(len(runs.boxes_m)), view)

    def _list_by_tile(self, frame: _Frame, whole: Share) -> tuple[Footprints, Ints, Ints]:
        """Return footprints, their entries in the store's order, and each tile's span of those."""
        splats, runs, view, canvas = frame
        cuts = np.arange(self._job_count + 1) * len(whole.chunks) // self._job_count
        firsts = np.append(0, runs.sizes(whole.chunks).cumsum())[cuts]
        footprints = Footprints.room_for(firsts[-1], _BUFFERS)
        counts = np.zeros((self._job_count, *canvas.tile_grid), np.int64)

        def project_share(job: int) -> slice:
            own = slice(cuts[job], cuts[job + 1])
            share = Share(whole.chunks[own], whole.windows_px[own], whole.depths_m)
            rows = project(splats, runs, share, view, footprints, firsts[job])
            count_entries(footprints.boxes_px[rows], counts[job])
            return rows

        shown = self._run(project_share)
        totals = counts.sum(axis=0)
        stops = totals.cumsum().reshape(totals.shape)
        cursors = stops - totals + counts.cumsum(axis=0) - counts
        entries = _BUFFERS.array("entries", (totals.sum(),), np.int64)

        def place_share(job: int) -> None:
            rows = shown[job]
            depth_bits = footprints.depths_m[rows].view(np.int32)
            place_entries(footprints.boxes_px[rows], depth_bits, rows.start, cursors[job], entries)

        self._run(place_share)
        return footprints, entries, np.stack([stops - totals, stops], -1).reshape(-1, 2)

    def _blend(self, canvas: Canvas, footprints: Footprints, entries: Ints, spans: Ints) -> None:
        sizes = spans[:, 1] - spans[:, 0]
        fullest_first = np.argsort(-sizes)[: np.count_nonzero(sizes)]

        def blend_share(job: int) -> None:
            tiles = fullest_first[job :: self._job_count].copy()
            sort_entries(entries, spans.take(tiles, axis=0))
            blend(footprints, entries, spans, tiles, canvas)

        self._run(blend_share)

    def _painted(self, canvas: Canvas, camera: Camera, view: KernelCamera) -> Image:
        sky_rgb = self._sky_rgb if camera.look == "native" else self._blank_rgb
        image = np.empty((camera.intrinsics.height, camera.intrinsics.width, 3), np.uint8)
        share = -(-len(canvas.tiles) // self._job_count)

        def paint_share(job: int) -> None:
            own = slice(job * share, (job + 1) * share)
            paint_tiles(view, canvas.tiles[own], canvas.corners_px[own], sky_rgb, image)

        self._run(paint_share)
        return image

    def _run(self, job: Callable[[int], _T]) -> list[_T]:
        if self._job_count == 1:
            return [job(0)]
        return list(self._pool.map(job, range(self._job_count)))
