"""Pictures of a scene, from its splats or, failing that, its mesh."""

from collections.abc import Sequence
from typing import Protocol

from skytwin_scene.arrays import Image
from skytwin_scene.camera import Camera
from skytwin_scene.render.choice import uses_gsplat
from skytwin_scene.scene import Scene


class Renderer(Protocol):
    name: str

    def render(self, cameras: Sequence[Camera]) -> list[Image]:
        """One image for each camera. Several threads may call this at once."""
        ...


def renderer_for(scene: Scene) -> Renderer | None:
    if scene.splats is not None and uses_gsplat():
        from skytwin_scene.render.gpu import GsplatRenderer

        return GsplatRenderer(scene.splats, scene.sky)
    if scene.splats is not None:
        from skytwin_scene.render.cpu import CpuRenderer

        return CpuRenderer(scene.splats, scene.sky)
    if scene.mesh is not None:
        from skytwin_scene.render.clay import ClayRenderer

        return ClayRenderer(scene.mesh, scene.sky)
    return None
