"""The scene in one browser, and its camera. The marks are drawn over it, by the page."""

import math
from dataclasses import dataclass, field

import numpy as np
import viser

from skytwin_core.utils.arrays import Floats, vec3
from skytwin_scene.scene import Scene
from skytwin_viewer.app.panels.html import render
from skytwin_viewer.app.scene3d.nodes import Nodes
from skytwin_viewer.app.scene3d.splat_display import SplatDisplay
from skytwin_viewer.app.scene3d.surroundings import (
    BRIGHT,
    draw_mesh_overlay,
    draw_placeholder,
    sky_css,
)
from skytwin_viewer.model.bounds import Area
from skytwin_viewer.model.camera.views import FOV_RAD, CameraView

_SLANT = np.array([0.25, -0.6, 0.76])
_STEEP = np.array([0.0, -0.01, 1.0])
"""Not quite vertical, which would leave it open where north is."""
_ROOM = 1.2
"""Seen at a slant, the nearest corner looks larger than the rest."""
_SAMPLE = 4096


@dataclass(frozen=True, eq=False)
class _Whole:
    """The whole scene as the subject of the splats, since there is no flight to favour."""

    area: Area
    points_m: Floats = field(default_factory=lambda: np.empty((0, 3)))


class Backdrop:
    """Draws the scene that is being edited, and moves the browser's camera."""

    def __init__(self, client: viser.ClientHandle, splats: SplatDisplay, scene: Scene) -> None:
        self._camera = client.camera
        self._nodes, self._splats = Nodes(client.scene), splats
        self.layers = {"splats"}
        self._open(scene)

    def draw(self, scene: Scene) -> dict[str, object]:
        """Draw the scene, and return what the page shows around the 3D view."""
        if _files_of(scene) != _files_of(self._scene):
            self._open(scene)
        scene, area, camera = self._scene, self._whole.area, self._camera
        camera_view = CameraView(camera.position, camera.look_at, camera.fov, camera.up_direction)
        splats_show = scene.splats_path is not None and "splats" in self.layers
        placeholder = not splats_show or self._splats.needs_placeholder
        self._nodes.show("placeholder", draw_placeholder, scene, area, BRIGHT, when=placeholder)
        self._nodes.show("overlay", draw_mesh_overlay, scene, area, when="mesh" in self.layers)
        self._splats.draw(scene if splats_show else None, self._whole, camera_view)
        status = render("status", scene=scene, splats=self._splats, layers=self.layers)
        parts = {"splats": scene.splats_path, "mesh": scene.mesh_path}
        return {
            "sky": sky_css(scene.sky if splats_show else None, camera_view),
            "status": status if scene.splats_path else "",
            "layers": {name: name in self.layers for name, path in parts.items() if path},
        }

    def frame(self, points_m: Floats | None = None, from_above: bool = False) -> None:
        """Point the camera at some points, or else at the whole scene."""
        area = self._whole.area
        centre_m, radius_m = np.array(area.centre_m), area.radius_m
        if points_m is not None and len(points_m):
            low_m, high_m = points_m.min(axis=0), points_m.max(axis=0)
            centre_m = (low_m + high_m) / 2
            radius_m = max(math.dist(low_m, high_m), min(radius_m / 3, 40.0))
        camera = self._camera
        back_m = _ROOM * radius_m / math.tan(FOV_RAD / 2) / min(camera.aspect, 1.0)
        camera.near, camera.far, camera.fov = area.radius_m / 2000, 100 * area.radius_m, FOV_RAD
        camera.position = centre_m + back_m * (_STEEP if from_above else _SLANT)
        camera.look_at = centre_m
        camera.up_direction = np.array([0.0, 0.0, 1.0])

    def _open(self, scene: Scene) -> None:
        self._scene, self._whole = scene, _Whole(_body_of(scene))
        self.frame()


def _body_of(scene: Scene) -> Area:
    """Return where most of a scene is, without the far backdrop that captures have."""
    if scene.splats is not None:
        sample_m = scene.splats.splats.centres_m[:: len(scene.splats) // _SAMPLE + 1]
        low_m, high_m = np.quantile(sample_m, [0.04, 0.96], axis=0).astype(np.float64)
    else:
        assert scene.mesh is not None, "a scene with nothing to click on is not opened"
        low_m, high_m = scene.mesh.bounds_m
    radius_m = 0.55 * math.dist(low_m, high_m) or 1.0
    return Area(vec3((low_m + high_m) / 2), radius_m, float(low_m[2]))


def _files_of(scene: Scene) -> object:
    return scene.splats_path, scene.mesh_path
