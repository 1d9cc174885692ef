"""A stand-in for gsplat 1.5.3's `rasterization`, on the CPU. It checks inputs as that does."""

import numpy as np
import torch

from skytwin_scene.camera import Camera, Intrinsics
from skytwin_scene.splats import Splats
from tests.splat_samples import covariances_of, plain_blend, plain_render


def rasterization(
    means, quats, scales, opacities, colors, viewmats, Ks, width, height,  # noqa: N803
    near_plane=0.01, eps2d=0.3, sh_degree=None, packed=True,
):  # fmt: skip
    count = len(means)
    tensors = means, scales, quats, opacities, colors, viewmats, Ks
    shapes = (count, 3), (count, 3), (count, 4), (count,), (count, (sh_degree + 1) ** 2, 3)
    assert [tensor.shape for tensor in tensors] == [*shapes, (1, 4, 4), (1, 3, 3)]
    assert all(tensor.dtype == torch.float32 and tensor.is_contiguous() for tensor in tensors)
    assert count > 0
    assert eps2d == 0.3

    splats = Splats(*(tensor.numpy() for tensor in tensors[:5]))
    (fx, _, cx), (_, fy, cy), _ = Ks[0].tolist()
    pose = np.linalg.inv(viewmats[0].tolist())
    lens = Intrinsics(width, height, fx, fy, cx, cy)
    camera = Camera(lens, pose[:3, :3], pose[:3, 3], near_m=near_plane)
    white = np.ones((count, 3))
    alpha = plain_blend(splats.centres_m, covariances_of(splats), white, splats.opacities, camera)
    rgb = plain_render(splats, camera)
    return *(torch.tensor(a[None] / 255, dtype=torch.float32) for a in (rgb, alpha[..., :1])), {}
