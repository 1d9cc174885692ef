"""Rendering a flight's camera images and depth in the twin."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from skytwin_core.geometry.camera import Mount
from skytwin_core.utils.arrays import Floats, Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.errors import RenderError
from skytwin_hil.vehicles.types import VehicleState
from skytwin_scene.render import Renderer, renderer_for
from skytwin_scene.render.backend import announce_renderer
from skytwin_scene.render.onboard import onboard
from skytwin_scene.render.triangles import mesh_depth_m
from skytwin_scene.scene import Scene


@dataclass(frozen=True, eq=False)
class Capture:
    """One camera's image at one time."""

    t_s: float
    camera: str
    image: Image
    aimed: Mount | None = None
    """The camera, if a gimbal had turned it."""


class CameraSource(Protocol):
    name: str

    def capture(self, mounts: Sequence[Mount], now: VehicleState) -> list[Capture]:
        """Return the newest image of each mount, as a policy receives it."""

    def depths_m(self, mounts: Sequence[Mount], now: VehicleState) -> dict[str, Floats]: ...


class TwinCameras:
    """Cameras that render the twin from the vehicle's true pose."""

    def __init__(
        self, scene: Scene, lod_px: float | None = None, shared: Renderer | None = None
    ) -> None:
        self._scene = scene
        renderer = shared or renderer_for(scene, lod_px)
        self._renderer = renderer and onboard(renderer, scene)
        self.name = self._renderer.name if self._renderer else "none"

    @property
    def has_depth(self) -> bool:
        return self._scene.mesh is not None

    def capture(self, mounts: Sequence[Mount], now: VehicleState) -> list[Capture]:
        if not mounts:
            return []
        if self._renderer is None:
            raise SkyTwinError(f"{self._scene.source}: it has neither splats nor a mesh to see.")
        if self.name == "cpu":
            announce_renderer()
        try:
            images = self._renderer.render([mount.camera_at(now.actual) for mount in mounts])
        except Exception as error:  # A GPU's driver can fail in any way.
            raise RenderError(f"The cameras could not be rendered: {error}") from error
        pairs = zip(mounts, images, strict=True)
        return [Capture(now.t_s, mount.name, mount.deliver(image)) for mount, image in pairs]

    def depths_m(self, mounts: Sequence[Mount], now: VehicleState) -> dict[str, Floats]:
        mesh = self._scene.mesh
        if mesh is None:
            raise SkyTwinError(f"{self._scene.source}: depth needs a mesh, and it has none.")
        return {mount.name: mesh_depth_m(mesh, mount.camera_at(now.actual)) for mount in mounts}
