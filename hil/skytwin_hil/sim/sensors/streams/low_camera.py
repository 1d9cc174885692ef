"""Rendering for a camera that stands on the ground, or is just above it.

A flat splat that is nearer than three of its sigmas is drawn past the horizon, and veils the
picture. So wherever the mesh is far away, the near splats are left out.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import PIL.Image

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.utils.arrays import Image
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.render import Renderer, renderer_for
from skytwin_scene.scene import Scene

_LOW_M = 1.5
_NEAR_M, _FAR_M = 1.5, 2.5
"""Where the mesh is deeper than `_FAR_M`, splats nearer than `_NEAR_M` are left out."""
_MASK_STEP_PX = 8
_DOWN = np.array([0.0, 0.0, -1.0])


def low_camera_renderer(scene: Scene, lod_px: float | None) -> Renderer | None:
    """Return the scene's renderer, made to see clearly from the ground if there is a mesh."""
    renderer = renderer_for(scene, lod_px)
    if renderer and scene.splats is not None and scene.mesh:
        return _LowCameraRenderer(renderer, scene.mesh)
    return renderer


class _LowCameraRenderer:
    def __init__(self, renderer: Renderer, mesh: Mesh) -> None:
        self._renderer, self._mesh, self.name = renderer, mesh, renderer.name

    def render(self, cameras: Sequence[Camera]) -> list[Image]:
        return [self._picture(camera) for camera in cameras]

    def _picture(self, camera: Camera) -> Image:
        (height_m,), _ = self._mesh.cast(camera.position_m[None], _DOWN)
        if height_m > _LOW_M:
            return self._renderer.render([camera])[0]
        pictures = self._renderer.render([replace(camera, near_m=_NEAR_M), camera])
        far, whole = map(PIL.Image.fromarray, pictures)
        mask = self._far_mask(camera).resize(far.size, PIL.Image.Resampling.BILINEAR)
        return np.array(PIL.Image.composite(far, whole, mask))

    def _far_mask(self, camera: Camera) -> PIL.Image.Image:
        """Return a small picture that is white where the mesh is far, and black where near."""
        lens = camera.intrinsics
        width, height = (max(size // _MASK_STEP_PX, 1) for size in (lens.width, lens.height))
        x, y = width / lens.width, height / lens.height
        coarse = Intrinsics(width, height, lens.fx * x, lens.fy * y, lens.cx * x, lens.cy * y)
        depths_m = self._mesh.depth_m(replace(camera, intrinsics=coarse))
        return PIL.Image.fromarray(
            np.interp(depths_m, (_NEAR_M, _FAR_M), (0, 255)).astype(np.uint8)
        )
