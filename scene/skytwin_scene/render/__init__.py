"""Pictures of a scene, from its splats or, failing that, its mesh."""

from collections.abc import Callable, Sequence
from typing import Protocol

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.render.backend import uses_gsplat
from skytwin_scene.scene import Scene
from skytwin_scene.splats.lod.select import levels_of

LEAST_LOD_PX, MOST_LOD_PX = 0.5, 16
"""The range of `lod_px`.

Any finer would be slower than an exact frame, and need far more memory.
"""


class Renderer(Protocol):
    name: str

    def render(self, cameras: Sequence[Camera]) -> list[Image]:
        """Return one image for each camera. Several threads may call this at once."""
        ...


Renderers = Callable[[Scene, float | None], Renderer | None]
"""A function that returns a scene's renderer at a level of detail, as `renderer_for` does."""


def renderer_for(scene: Scene, lod_px: float | None = None) -> Renderer | None:
    """Return the scene's renderer, or None if it has nothing to draw.

    It is exact, unless `lod_px` lets it merge splats into blobs that look up to that wide.
    """
    if lod_px is not None and not LEAST_LOD_PX <= lod_px <= MOST_LOD_PX:
        raise SkyTwinError(
            f"The level of detail is {lod_px:g} pixels. Give {LEAST_LOD_PX} to {MOST_LOD_PX}, "
            "or leave it out to draw every splat."
        )
    if scene.splats is not None and lod_px is not None:
        levels_of(scene.splats)  # Building them may take minutes, which no frame should wait for.
    if scene.splats is not None and uses_gsplat():
        from skytwin_scene.render.gpu.renderer import GsplatRenderer

        return GsplatRenderer(scene.splats, scene.sky, lod_px=lod_px)
    if scene.splats is not None:
        from skytwin_scene.render.cpu.renderer import CpuRenderer

        return CpuRenderer(scene.splats, scene.sky, lod_px=lod_px)
    if scene.mesh is not None:
        from skytwin_scene.render.mesh import ClayRenderer

        return ClayRenderer(scene.mesh, scene.sky)
    return None
