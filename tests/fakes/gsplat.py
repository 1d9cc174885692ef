"""A stand-in for gsplat 1.5.3's `rasterization`, on the CPU. It checks inputs as that does."""

import numpy as np
import torch

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_scene.splats.data import Splats, sh_from_rgb
from tests.support.scenes.splat_samples import covariances_of, plain_blend, plain_render


def rasterization(
    means, quats, scales, opacities, colors, viewmats, Ks, width, height,  # noqa: N803
    near_plane=0.01, eps2d=0.3, sh_degree=None, packed=True, render_mode="RGB",
):  # fmt: skip
    """Leading dimensions are a batch: each entry has splats and cameras of its own."""
    *batch, count, _ = means.shape
    cameras = viewmats.shape[-3]
    colour = (3,) if sh_degree is None else ((sh_degree + 1) ** 2, 3)
    tensors = means, scales, quats, opacities, colors, viewmats, Ks
    shapes = (count, 3), (count, 3), (count, 4), (count,), (count, *colour)
    shapes += (cameras, 4, 4), (cameras, 3, 3)
    assert [tensor.shape for tensor in tensors] == [(*batch, *shape) for shape in shapes]
    assert all(tensor.dtype == torch.float32 for tensor in tensors)
    assert count > 0  # Its kernel's launcher divides by this.
    assert eps2d == 0.3

    drawn = torch.empty(*batch, cameras, height, width, 5)
    for *entry, camera in np.ndindex(*batch, cameras):
        *arrays, views, pinholes = (tensor[tuple(entry)].numpy() for tensor in tensors)
        if sh_degree is None:
            arrays[4] = sh_from_rgb(arrays[4])
        (fx, _, cx), (_, fy, cy), _ = pinholes[camera].tolist()
        pose = np.linalg.inv(views[camera].tolist())
        lens = Intrinsics(width, height, fx, fy, cx, cy)
        seen_by = Camera(lens, pose[:3, :3], pose[:3, 3], near_m=near_plane)
        drawn[(*entry, camera)] = _layers(Splats(*arrays)[arrays[3] >= 1 / 255], seen_by)
    return drawn[..., : {"RGB": 3, "RGB+ED": 4}[render_mode]], drawn[..., 4:], {}


def _layers(splats, camera):
    """Colour, expected depth and alpha."""
    if len(splats) == 0:
        return 0
    depths_m = (splats.centres_m - camera.position_m) @ camera.rotation_scene_camera[:, 2]
    most_m = np.abs(depths_m).max() + 1
    shares = np.column_stack([np.ones(len(splats)), depths_m / most_m, 0 * depths_m])
    sums = plain_blend(splats.centres_m, covariances_of(splats), shares, splats.opacities, camera)
    expected_m = most_m * sums[..., 1] / np.maximum(sums[..., 0], 1e-10)
    return torch.tensor(
        np.dstack([plain_render(splats, camera) / 255, expected_m, sums[..., 0] / 255])
    )
