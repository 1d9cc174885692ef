"""The picture that HUGE-Bench's render server draws of a state."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from skytwin_replay.huge_bench import INTRINSICS
from skytwin_scene.arrays import Floats, Image, Ints
from skytwin_scene.camera import Camera, Intrinsics
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.opening import open_scene
from skytwin_scene.render import Renderer, renderer_for
from skytwin_scene.render.cpu import CpuRenderer
from skytwin_scene.render.kernel import View
from skytwin_scene.sky import Sky

State = tuple[float, float, float, float]
"""A position in the scene frame, and an angle in radians."""

Locate = Callable[[str, str], str | Path]
"""From an `env_id` and a `task_id` to what `open_scene` takes."""

USUAL_SCALE = 0.065
_FULL_SIZE_PX = 5280, 3956
_WHITE = Sky((1.0, 1.0, 1.0), (1.0, 1.0, 1.0))


@dataclass(frozen=True)
class Optics:
    """The benchmark's angles are photogrammetry's omega, phi and kappa, about x, y and z."""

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
        """The state's angle is phi in the obstacle task, and kappa in any other."""
        angle_deg = math.degrees(state[3])
        if task_id.strip().lower() in ("obstacle", "task_obstacle"):
            angles_deg = self.obstacle_omega_deg, angle_deg, self.obstacle_kappa_deg
        else:
            angles_deg = self.omega_deg, self.phi_deg, angle_deg
        rotation = Rotation.from_euler("XYZ", angles_deg, degrees=True).as_matrix()
        return Camera(self.intrinsics, rotation, np.array(state[:3]), "huge-bench")


class Studio:
    """Like the benchmark's server, it holds one scene at a time."""

    def __init__(self, locate: Locate, optics: Optics) -> None:
        self._locate, self._optics = locate, optics
        self._held: tuple[str | Path, Renderer] | None = None
        self._lock = threading.Lock()

    def picture(self, env_id: str, task_id: str, state: State) -> Image:
        source, camera = self._locate(env_id, task_id), self._optics.camera(state, task_id)
        if self._optics.white_background:
            camera = replace(camera, look="native")
        with self._lock:
            if self._held is None or self._held[0] != source:
                self._held = source, self._renderer(source)
            return self._held[1].render([camera])[0]

    def _renderer(self, source: str | Path) -> Renderer:
        scene = open_scene(source)
        if self._optics.white_background and scene.splats is not None:
            return _SpheresOnSky(scene.splats, _WHITE)
        renderer = renderer_for(
            replace(scene, sky=_WHITE) if self._optics.white_background else scene
        )
        if renderer is None:
            raise SkyTwinError(f"{source}: it has neither splats nor a mesh to see.")
        return renderer


class _SpheresOnSky(CpuRenderer):
    """Only the `native` look has a sky. This gives that look the benchmark's spheres."""

    def _list_by_tile(
        self, chunks: Ints, view: View, tile_grid: tuple[int, int]
    ) -> tuple[Floats, Ints, Ints, Ints]:
        return super()._list_by_tile(chunks, view._replace(spheres=True), tile_grid)
