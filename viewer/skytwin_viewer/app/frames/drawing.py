"""The drawing process: it renders and encodes frames until the viewer closes its connection."""

import base64
import io
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import PIL.Image

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Floats, Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.render.backend import uses_gsplat
from skytwin_scene.render.cpu.renderer import CpuRenderer
from skytwin_scene.render.cull import chunks_in_view
from skytwin_scene.render.depth import DepthImage, DepthRenderer
from skytwin_scene.sky import Sky
from skytwin_scene.splats.store import SplatStore, open_splats
from skytwin_viewer.app.frames.messages import EncodedFrame, FrameRequest

_DEPTH_STEPS, _LEAST_DEPTH_POWER = 128, -10
"""A depth is sent as a count of these steps to each doubling, from 2 to this power, in metres."""

_LOD_PX = 3.0
_MOST_SPLATS_PER_PIXEL = 10
"""Choosing merged splats costs about as much as drawing these."""
_lock = threading.Lock()


def draw_frame(request: FrameRequest, is_cancelled: Callable[[], bool]) -> EncodedFrame | None:
    """Return the frame, or None if it was cancelled."""
    began_s = time.monotonic()
    if (drawn := _render(request, is_cancelled)) is None:
        return None
    quality = {"quality": 93, "subsampling": 0} if request.is_exact else {"quality": 80}
    colour = _data_url(drawn.rgb, "jpeg", **quality)
    depth = _data_url(_packed(drawn.depths_m), "png", compress_level=1)
    return EncodedFrame(colour, depth, time.monotonic() - began_s)


def _render(request: FrameRequest, is_cancelled: Callable[[], bool]) -> DepthImage | None:
    with _lock:
        store = _store(request.splats_path, request.cache_folder)
    lod_px = _LOD_PX if not request.is_exact and _merging_pays(store, request.camera) else None
    inputs = request.camera, lod_px, is_cancelled
    if not request.beside_flight and uses_gsplat():
        with _lock:
            renderer = _gpu_renderer(store, request.sky)
        with suppress(SkyTwinError):  # A view that is too large for the GPU fits the CPU's passes.
            return renderer.render_with_depth(*inputs)
    threads = 1 if request.beside_flight else None
    return _cpu_renderer(store, request.sky, threads).render_with_depth(*inputs)


def _merging_pays(store: SplatStore, camera: Camera) -> bool:
    count, lens = int(store.chunks.sizes(chunks_in_view(store, camera)).sum()), camera.intrinsics
    return count > _MOST_SPLATS_PER_PIXEL * lens.width * lens.height


@lru_cache(maxsize=2)
def _store(path: Path, cache_folder: Path) -> SplatStore:
    return open_splats(path)


@lru_cache(maxsize=4)
def _cpu_renderer(store: SplatStore, sky: Sky, threads: int | None) -> DepthRenderer:
    return CpuRenderer(store, sky, threads)


@lru_cache(maxsize=1)
def _gpu_renderer(store: SplatStore, sky: Sky) -> DepthRenderer:
    from skytwin_scene.render.gpu.renderer import GsplatRenderer

    return GsplatRenderer(store, sky)


def _packed(depths_m: Floats) -> Image:
    """Return depths as 16-bit counts, with the high byte in red and the low byte in green."""
    steps = np.ceil(_DEPTH_STEPS * (np.log2(depths_m) - _LEAST_DEPTH_POWER)).clip(0, 2**13)
    rgb = np.zeros((*depths_m.shape, 3), np.uint8)
    rgb[..., :2] = steps.astype(">u2")[..., None].view(np.uint8)
    return rgb


def _data_url(image: Image, kind: str, **settings: int) -> str:
    file = io.BytesIO()
    PIL.Image.fromarray(image).save(file, kind, **settings)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def serve(connection: Connection) -> None:
    """Draw each request in a thread, so that one browser's slow frame does not hold up another."""
    newest: dict[int, int] = {}
    sending = threading.Lock()

    def answer(browser: int, number: int, request: FrameRequest) -> None:
        reply: EncodedFrame | str | None
        try:
            reply = draw_frame(request, lambda: newest[browser] != number)
        except Exception as error:
            reply = str(error) or repr(error)
        with sending:
            connection.send((browser, number, reply))

    with suppress(EOFError, OSError):
        while True:
            browser, number, request = connection.recv()
            newest[browser] = number
            if request is not None:
                threading.Thread(target=answer, args=[browser, number, request]).start()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    serve(Connection(int(sys.argv[1])))
    os._exit(0)  # Nobody is left to wait for the frames that are under way.
