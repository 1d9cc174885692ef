"""Rendering for an aircraft's camera, which may be just above the ground or beside a wall.

Our renderers and gsplat project a splat as if all of it were at its centre's depth. One that
reaches back to the camera is thus drawn past the horizon, and veils the picture. So wherever the
mesh is far away, such splats are left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import PIL.Image

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Bools, Floats, Image
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.render import Renderer
from skytwin_scene.render.constants import REACH_SIGMAS
from skytwin_scene.scene import Scene
from skytwin_scene.splats.store import SplatStore

_FARTHEST_M = 1.5
"""No splat further away than this is left out."""
_BLEND = 5 / 3
"""The mesh counts as far at this many times the depth up to which splats are left out."""
_MASK_STEP_PX = 8


def onboard(renderer: Renderer, scene: Scene) -> Renderer:
    """Return a scene's renderer, made to see clearly near surfaces if the scene has a mesh."""
    is_possible = scene.splats_path and scene.mesh_path
    return _OnboardRenderer(renderer.name, renderer, scene) if is_possible else renderer


def clear_near_m(store: SplatStore, camera: Camera) -> float:
    """Return the near plane that leaves out the splats which would veil a camera.

    It is the camera's own if there are none, and in a benchmark's look, which must stay exact.
    """
    eye_m = camera.position_m

    def is_near(boxes_m: Floats) -> Bools:
        gaps_m = np.maximum(boxes_m[:, :3] - eye_m, eye_m - boxes_m[:, 3:6]).max(axis=1)
        return np.asarray(gaps_m < np.minimum(REACH_SIGMAS * boxes_m[:, 6], _FARTHEST_M))

    if camera.look != "native" or not len(chunks := store.chunks_where(is_near)):
        return camera.near_m
    rows = store.chunks.members(chunks)
    rays_m = store.splats.centres_m[rows] - eye_m
    reaches_m = np.minimum(REACH_SIGMAS * store.splats.sigmas_m[rows].max(axis=1), _FARTHEST_M)
    reaching = np.linalg.norm(rays_m, axis=1) < reaches_m
    return float(reaches_m[reaching].max(initial=camera.near_m))


@dataclass
class _OnboardRenderer:
    name: str
    renderer: Renderer
    scene: Scene

    def render(self, cameras: Sequence[Camera]) -> list[Image]:
        images = self.renderer.render(cameras)
        return list(map(self._unveiled, images, cameras))

    def _unveiled(self, image: Image, camera: Camera) -> Image:
        store = self.scene.splats
        assert store is not None
        beyond = replace(camera, near_m=clear_near_m(store, camera))
        if beyond.near_m == camera.near_m or (mesh := self.scene.mesh) is None:
            return image
        if not (mask := _far_mask(mesh, beyond)).getbbox():
            return image
        far, whole = map(PIL.Image.fromarray, (self.renderer.render([beyond])[0], image))
        mask = mask.resize(far.size, PIL.Image.Resampling.BILINEAR)
        return np.array(PIL.Image.composite(far, whole, mask))


def _far_mask(mesh: Mesh, camera: Camera) -> PIL.Image.Image:
    """Return a small picture that is white where the mesh is well beyond the near plane."""
    lens = camera.intrinsics
    width, height = (max(size // _MASK_STEP_PX, 1) for size in (lens.width, lens.height))
    depths_m = mesh.depth_m(replace(camera, intrinsics=lens.resized(width, height)))
    shades = np.interp(depths_m, (camera.near_m, _BLEND * camera.near_m), (0, 255))
    return PIL.Image.fromarray(shades.astype(np.uint8))
