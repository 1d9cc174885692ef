"""The splat renderer for a CUDA GPU, through gsplat. It draws what the CPU renderer does."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import gsplat
import numpy as np
import torch

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.utils.arrays import Image, Ints
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.render.constants import BLUR_PX2
from skytwin_scene.render.cull import chunks_in_view
from skytwin_scene.render.depth import LEAST_ALPHA, DepthImage
from skytwin_scene.render.gpu.cache import GpuChunkCache, Tensors, floats_on
from skytwin_scene.render.lod import merged_view
from skytwin_scene.sky import Sky
from skytwin_scene.splats.data import SH_C0, Splats, sh_from_rgb
from skytwin_scene.splats.store import SplatStore

DEVICE = "cuda"

_BUDGET_VARIABLE = "SKYTWIN_GPU_GB"
_USUAL_SHARE = 1 / 8
"""The cache's share of the GPU's memory. A batch needs three times more, and a policy its own."""
_MOST_BATCH_SPLATS = 2**26
"""gsplat counts the 48 coefficients of each in 32 bits."""
_MOST_BATCH_PIXELS = 2**24
_FREE_PADDING_SPLATS = 2**20


class _Request(NamedTuple):
    place: int
    """Its index in the caller's list."""
    camera: Camera
    chunks: Ints


class GsplatRenderer:
    """Renders splats on a GPU. Chunks stay there between frames, and cameras are drawn together."""

    name = "gsplat"

    def __init__(
        self, store: SplatStore, sky: Sky | None = None, lod_px: float | None = None
    ) -> None:
        self._store, self._lod_px = store, lod_px
        self._sky_rgb = floats_on(DEVICE, sky.shades()) if sky else None
        self._lock = threading.Lock()
        self.cache = GpuChunkCache(store, DEVICE, _budget_bytes())

    def render(self, cameras: Sequence[Camera]) -> list[Image]:
        requests = [_Request(n, c, chunks_in_view(self._store, c)) for n, c in enumerate(cameras)]
        with self._drawing():
            images = dict(self._drawn(requests))
        return [images[request.place] for request in requests]

    def render_with_depth(
        self, camera: Camera, lod_px: float | None, is_cancelled: Callable[[], bool]
    ) -> DepthImage | None:
        """Return a picture with its depth, or None if it was cancelled before it was begun."""
        chunks = chunks_in_view(self._store, camera)
        merged = merged_view(self._store, camera, chunks, lod_px)
        with self._drawing():
            if is_cancelled():
                return None
            splats = self._gathered([camera], [chunks]) if merged is None else _alone(merged)
            images, blended, alpha = _draw_layers(splats, [camera], self._sky_rgb, "RGB+ED")
            depths_m = torch.where(alpha[0, ..., 0] >= LEAST_ALPHA, blended[0, ..., 3], math.inf)
            return DepthImage(images[0], depths_m.cpu().numpy())

    @contextmanager
    def _drawing(self) -> Iterator[None]:
        try:
            with self._lock, torch.no_grad():
                yield
        except torch.cuda.OutOfMemoryError as error:
            raise SkyTwinError(
                "The splats in view do not fit in the GPU's free memory. Free some, lower "
                f"{_BUDGET_VARIABLE}, pass --lod, or set SKYTWIN_RENDERER=cpu."
            ) from error

    def _gathered(self, cameras: Sequence[Camera], views: Sequence[Ints]) -> Tensors:
        term_count = self._store.splats.sh.shape[1] if cameras[0].look == "native" else 1
        return self.cache.gather(views, term_count)

    def _drawn(self, requests: list[_Request]) -> Iterator[tuple[int, Image]]:
        exact = []
        for request in requests:
            merged = merged_view(self._store, request.camera, request.chunks, self._lod_px)
            if merged is None:
                exact.append(request)
            else:
                yield request.place, _draw(_alone(merged), [request.camera], self._sky_rgb)[0]
        for batch in self._batches(exact):
            places, cameras, views = zip(*batch, strict=True)
            images = _draw(self._gathered(cameras, views), cameras, self._sky_rgb)
            yield from zip(places, images, strict=True)

    def _batches(self, requests: list[_Request]) -> list[list[_Request]]:
        """Group the cameras into batches.

        Each starts with its fullest view, and pads the others.
        """
        batches: list[list[_Request]] = []
        for request in sorted(
            requests, key=lambda request: (_kind(request.camera), -len(request.chunks))
        ):
            if batches and self._can_join(request, batches[-1]):
                batches[-1].append(request)
            else:
                batches.append([request])
        return batches

    def _can_join(self, request: _Request, batch: list[_Request]) -> bool:
        lens, count, pages = request.camera.intrinsics, len(batch) + 1, len(batch[0].chunks)
        page_splats = self.cache.page_splats
        return (
            _kind(request.camera) == _kind(batch[0].camera)
            and count * pages <= min(self.cache.budget_pages, _MOST_BATCH_SPLATS // page_splats)
            and count * lens.width * lens.height <= _MOST_BATCH_PIXELS
            and (pages - 2 * len(request.chunks)) * page_splats <= _FREE_PADDING_SPLATS
        )


def self_test() -> None:
    """Raise unless a batch of two splats comes out right. gsplat compiles on the first call."""
    if DEVICE == "cuda" and not torch.cuda.is_available():
        raise RuntimeError("torch finds no CUDA device")
    rgb = np.array([[1.0, 0.5, 0.0], [0.0, 0.25, 1.0]])
    shapes = np.tile([0, 0, 5], (2, 1)), np.ones((2, 3)), np.tile([1, 0, 0, 0], (2, 1))
    splats = Tensors.of(Splats(*shapes, np.full(2, 0.8), sh_from_rgb(rgb)), DEVICE)
    camera = Camera(Intrinsics(33, 33, 20, 20, 16.5, 16.5), np.eye(3), np.zeros(3))
    images = np.array(_draw(Tensors(*(tensor[:, None] for tensor in splats)), [camera] * 2, None))
    if np.abs(images[:, 16, 16] - 255 * 0.8 * rgb).max() > 2 or images[:, 0, 0].any():
        raise RuntimeError("its test image is wrong")


def _budget_bytes() -> int:
    text = os.environ.get(_BUDGET_VARIABLE, "").strip()
    if not text:
        return int(_USUAL_SHARE * torch.cuda.get_device_properties(DEVICE).total_memory)
    try:
        gigabytes = float(text)
    except ValueError:
        gigabytes = math.nan
    if not 0 < gigabytes < 1e6:
        raise SkyTwinError(f"{_BUDGET_VARIABLE} is `{text}`. Set it to gigabytes, such as 2.5.")
    return int(1e9 * gigabytes)


def _kind(camera: Camera) -> tuple[int, int, float, str]:
    """Return what the cameras of one rasterisation must share."""
    return camera.intrinsics.width, camera.intrinsics.height, camera.near_m, camera.look


def _alone(splats: Splats) -> Tensors:
    """Return splats as a batch for one camera."""
    return Tensors(*(tensor[None] for tensor in Tensors.of(splats, DEVICE)))


def _draw(splats: Tensors, cameras: Sequence[Camera], sky_rgb: torch.Tensor | None) -> list[Image]:
    """Render each camera from a row of splats of its own. It modifies the splats' centres."""
    return _draw_layers(splats, cameras, sky_rgb, "RGB")[0]


def _draw_layers(
    splats: Tensors, cameras: Sequence[Camera], sky_rgb: torch.Tensor | None, mode: str
) -> tuple[list[Image], torch.Tensor, torch.Tensor]:
    """Return the images, the channels that gsplat blends in this mode, and their alpha."""
    floats = partial(floats_on, DEVICE)
    lenses = [camera.intrinsics for camera in cameras]
    pinholes = floats(np.array([[[k.fx, 0, k.cx], [0, k.fy, k.cy], [0, 0, 1]] for k in lenses]))
    turns = np.tile(np.eye(4), (len(cameras), 1, 1))
    turns[:, :3, :3] = [camera.rotation_scene_camera.T for camera in cameras]
    turns_camera_scene = floats(turns)
    # Moving the splats to the eye first keeps float32 exact far from the origin, as on the CPU.
    splats.centres_m.sub_(floats(np.array([[camera.position_m] for camera in cameras])))
    blended, alpha = _rasterise(splats, turns_camera_scene, pinholes, cameras[0], mode)
    rgb = blended[..., :3]
    if sky_rgb is not None and cameras[0].look == "native":
        rises = _rises(turns_camera_scene[:, :3, 2], pinholes, lenses[0])
        rgb = rgb + (1 - alpha) * sky_rgb[(rises.clamp(0, 1) * (len(sky_rgb) - 1) + 0.5).long()]
    return list((rgb.clamp(0, 1) * 255 + 0.5).to(torch.uint8).cpu().numpy()), blended, alpha


def _rasterise(
    splats: Tensors,
    turns_camera_scene: torch.Tensor,
    pinholes: torch.Tensor,
    like: Camera,
    mode: str,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return (cameras, height, width, channels) over black, and the matching alpha."""
    sigmas_m, sh = splats.sigmas_m, splats.sh
    degree = math.isqrt(sh.shape[2]) - 1
    if like.look == "huge-bench":
        sigmas_m, degree = sigmas_m[..., :1].expand_as(sigmas_m), 0
    rgb, alpha, _ = gsplat.rasterization(
        means=splats.centres_m,
        quats=splats.wxyz,
        scales=sigmas_m,
        opacities=splats.opacities,
        # Given harmonics, even of degree 0, gsplat inverts each view and works out every ray.
        colors=sh if degree else (SH_C0 * sh[:, :, 0]).add_(0.5).clamp_(min=0),
        sh_degree=degree or None,
        viewmats=turns_camera_scene[:, None],
        Ks=pinholes[:, None],
        width=like.intrinsics.width,
        height=like.intrinsics.height,
        near_plane=like.near_m,
        eps2d=BLUR_PX2,
        packed=False,
        render_mode=mode,
    )
    return rgb[:, 0], alpha[:, 0]


def _rises(ups_camera: torch.Tensor, pinholes: torch.Tensor, like: Intrinsics) -> torch.Tensor:
    """Return the sine of each pixel's elevation, as (cameras, height, width)."""
    fx, _, cx, _, fy, cy = pinholes.flatten(1).T[:6, :, None, None]
    x = (torch.arange(like.width, device=DEVICE) + 0.5 - cx) / fx
    y = (torch.arange(like.height, device=DEVICE)[:, None] + 0.5 - cy) / fy
    right, down, forward = ups_camera.T[:, :, None, None]
    rises: torch.Tensor = (x * right + y * down + forward) / torch.sqrt(x * x + y * y + 1)
    return rises
