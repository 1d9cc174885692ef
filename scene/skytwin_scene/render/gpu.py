"""The splat renderer for a CUDA GPU, through gsplat. It draws what the CPU renderer does."""

import math
import threading
from collections.abc import Sequence
from dataclasses import fields
from typing import NamedTuple

import gsplat
import numpy as np
import torch

from skytwin_scene.arrays import Floats, Image, Ints
from skytwin_scene.camera import Camera, Intrinsics
from skytwin_scene.cut import splats_seen
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.render.cull import chunks_in_view
from skytwin_scene.render.rules import BLUR_PX2
from skytwin_scene.sky import Sky
from skytwin_scene.splat_store import SplatStore
from skytwin_scene.splats import Splats, sh_from_rgb

DEVICE = "cuda"

_CAMERAS_TOGETHER = 4
"""Their splats are held at once, so that the cameras of one drone do not evict each other's."""


class _Tensors(NamedTuple):
    """`Splats`, on the device."""

    centres_m: torch.Tensor
    sigmas_m: torch.Tensor
    wxyz: torch.Tensor
    opacities: torch.Tensor
    sh: torch.Tensor

    @staticmethod
    def of(splats: Splats) -> "_Tensors":
        return _Tensors(*(_floats(getattr(splats, field.name)) for field in fields(Splats)))


class GsplatRenderer:
    """The device holds only the chunks in view, and each is sent once while it stays there."""

    name = "gsplat"

    def __init__(
        self, store: SplatStore, sky: Sky | None = None, lod_px: float | None = None
    ) -> None:
        self._store, self._lod_px = store, lod_px
        self._sky_rgb = _floats(sky.shades()) if sky else None
        self._lock = threading.Lock()
        self._chunks: Ints = np.zeros(0, np.int64)
        self._held = _Tensors.of(store.splats[:0])

    def render(self, cameras: Sequence[Camera]) -> list[Image]:
        images = []
        try:
            with self._lock, torch.no_grad():
                if self._lod_px is not None:
                    cuts = ((splats_seen(self._store, c, self._lod_px), c) for c in cameras)
                    return [_draw(_Tensors.of(cut), camera, self._sky_rgb) for cut, camera in cuts]
                for first in range(0, len(cameras), _CAMERAS_TOGETHER):
                    group = cameras[first : first + _CAMERAS_TOGETHER]
                    seen = [chunks_in_view(self._store, camera) for camera in group]
                    self._hold(np.unique(np.concatenate(seen)))
                    images += [_draw(self._held, camera, self._sky_rgb) for camera in group]
        except torch.cuda.OutOfMemoryError as error:
            raise SkyTwinError(
                "The splats in view do not fit in the GPU's free memory. "
                "Free some, or set SKYTWIN_RENDERER=cpu."
            ) from error
        return images

    def _hold(self, chunks: Ints) -> None:
        """Hold just these, in the store's order, which decides between splats of equal depth."""
        if np.array_equal(chunks, self._chunks):
            return
        runs = self._store.chunks
        missing = np.setdiff1d(chunks, self._chunks)
        sent = _Tensors.of(self._store.splats[runs.members(missing)])
        pooled = np.concatenate([self._chunks, missing])
        sizes = runs.sizes(pooled)
        order = np.argsort(pooled)
        kept = order[np.isin(pooled[order], chunks)]
        rows = _ranges((np.cumsum(sizes) - sizes)[kept], sizes[kept])
        held = _Tensors(*(torch.cat(pair)[rows] for pair in zip(self._held, sent, strict=True)))
        self._chunks, self._held = chunks, held


def try_out() -> None:
    """Raise unless one splat comes out right. gsplat compiles its kernels on the first call."""
    if DEVICE == "cuda" and not torch.cuda.is_available():
        raise RuntimeError("torch finds no CUDA device")
    rgb, opacity = np.array([[1.0, 0.5, 0.0]]), np.array([0.8])
    splat = Splats(np.array([[0, 0, 5]]), np.ones((1, 3)), np.eye(1, 4), opacity, sh_from_rgb(rgb))
    camera = Camera(Intrinsics(33, 33, 20, 20, 16.5, 16.5), np.eye(3), np.zeros(3))
    image = _draw(_Tensors.of(splat), camera, None)
    if np.abs(image[16, 16] - 255 * opacity * rgb).max() > 2 or image[0, 0].any():
        raise RuntimeError("its test image is wrong")


def _draw(splats: _Tensors, camera: Camera, sky_rgb: torch.Tensor | None) -> Image:
    rgb, alpha = _rasterise(splats, camera)
    if sky_rgb is not None and camera.look == "native":
        rgb = rgb + (1 - alpha) * sky_rgb[_sky_shades(camera, len(sky_rgb))]
    image: Image = (rgb.clamp(0, 1) * 255 + 0.5).to(torch.uint8).cpu().numpy()
    return image


def _rasterise(splats: _Tensors, camera: Camera) -> tuple[torch.Tensor, torch.Tensor]:
    """(height, width, 3) colour over black, and (height, width, 1) alpha."""
    lens, sigmas_m, sh = camera.intrinsics, splats.sigmas_m, splats.sh
    if len(sigmas_m) == 0:
        empty = torch.zeros(lens.height, lens.width, 4, device=DEVICE)
        return empty[..., :3], empty[..., 3:]
    if camera.look == "huge-bench":
        sigmas_m, sh = sigmas_m[:, :1].repeat(1, 3), sh[:, :1].contiguous()
    # Moving the splats to the eye first keeps float32 exact far from the origin, as on the CPU.
    view = np.eye(4)
    view[:3, :3] = camera.rotation_scene_camera.T
    rgb, alpha, _ = gsplat.rasterization(
        means=splats.centres_m - _floats(camera.position_m),
        quats=splats.wxyz,
        scales=sigmas_m,
        opacities=splats.opacities,
        colors=sh,
        viewmats=_floats(view[None]),
        Ks=_floats(np.array([[[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]]])),
        width=lens.width,
        height=lens.height,
        near_plane=camera.near_m,
        eps2d=BLUR_PX2,
        sh_degree=math.isqrt(sh.shape[1]) - 1,
        packed=False,
    )
    return rgb[0], alpha[0]


def _sky_shades(camera: Camera, count: int) -> torch.Tensor:
    """For each pixel, how far up the sky it looks."""
    lens = camera.intrinsics
    x = (torch.arange(lens.width, device=DEVICE)[None, :] + 0.5 - lens.cx) / lens.fx
    y = (torch.arange(lens.height, device=DEVICE)[:, None] + 0.5 - lens.cy) / lens.fy
    right, down, forward = camera.rotation_scene_camera[2].tolist()
    rises: torch.Tensor = (x * right + y * down + forward) / torch.sqrt(x * x + y * y + 1)
    return (rises.clamp(0, 1) * (count - 1) + 0.5).long()


def _ranges(starts: Ints, sizes: Ints) -> torch.Tensor:
    """Many ranges of integers, end to end, made on the device because they are long."""
    shifts = torch.tensor(starts - np.cumsum(sizes) + sizes, dtype=torch.int64, device=DEVICE)
    counts = torch.tensor(sizes, dtype=torch.int64, device=DEVICE)
    return shifts.repeat_interleave(counts) + torch.arange(int(sizes.sum()), device=DEVICE)


def _floats(array: Floats) -> torch.Tensor:
    return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32, device=DEVICE)
