"""The picture that HUGE-Bench's render server draws of a state."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.utils.arrays import Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.conventions.huge_bench import INTRINSICS
from skytwin_scene.load import open_scene
from skytwin_scene.render import Renderer, renderer_for
from skytwin_scene.render.backend import announce_renderer
from skytwin_scene.render.cpu.renderer import CpuRenderer

State = tuple[float, float, float, float]
"""A position in the scene frame, and an angle in radians."""

Locate = Callable[[str, str], str | Path]
"""Takes an `env_id` and a `task_id`, and returns the scene's source for `open_scene`."""

USUAL_SCALE = 0.065
_FULL_SIZE_PX = 5280, 3956


@dataclass(frozen=True)
class CameraOptions:
    """The server's camera. Omega, phi and kappa are photogrammetry's angles about x, y and z."""

    scale: float = USUAL_SCALE
    omega_deg: float = -180.0
    phi_deg: float = 0.0
    obstacle_omega_deg: float = -90.0
    obstacle_kappa_deg: float = 0.0
    white_background: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.scale <= 1:
            raise SkyTwinError("--internal_scale must be above 0, and at most 1.")
        if not all(map(math.isfinite, vars(self).values())):
            raise SkyTwinError("The camera's angles must be numbers, in degrees.")

    @property
    def intrinsics(self) -> Intrinsics:
        width, height = (max(round(size * self.scale), 1) for size in _FULL_SIZE_PX)
        usual = INTRINSICS.fx, INTRINSICS.fy, INTRINSICS.cx, INTRINSICS.cy
        return Intrinsics(width, height, *(px * (self.scale / USUAL_SCALE) for px in usual))

    def camera(self, state: State, task_id: str) -> Camera:
        """Return the camera for a state, whose angle is phi in the obstacle task, else kappa."""
        angle_deg = math.degrees(state[3])
        if task_id.strip().lower() in ("obstacle", "task_obstacle"):
            angles_deg = self.obstacle_omega_deg, angle_deg, self.obstacle_kappa_deg
        else:
            angles_deg = self.omega_deg, self.phi_deg, angle_deg
        rotation = Rotation.from_euler("XYZ", angles_deg, degrees=True).as_matrix()
        return Camera(self.intrinsics, rotation, np.array(state[:3]), "huge-bench")


class StateRenderer:
    """Renders states. Like the benchmark's server, it holds one scene at a time."""

    def __init__(self, locate: Locate, options: CameraOptions) -> None:
        self._locate, self._options = locate, options
        self._held: tuple[str | Path, Renderer] | None = None
        self._lock = threading.Lock()

    def picture(self, env_id: str, task_id: str, state: State) -> Image:
        source, camera = self._locate(env_id, task_id), self._options.camera(state, task_id)
        with self._lock:
            if self._held is None or self._held[0] != source:
                self._held = source, self._renderer(source)
            return self._held[1].render([camera])[0]

    def _renderer(self, source: str | Path) -> Renderer:
        scene = open_scene(source)
        if scene.splats is not None:
            if self._options.white_background:
                return CpuRenderer(scene.splats, on_white=True)
            announce_renderer()
        if renderer := renderer_for(scene):
            return renderer
        raise SkyTwinError(f"{source}: it has neither splats nor a mesh to see.")
