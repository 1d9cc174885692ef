"""The scene behind the flight: its splats, or else the studio."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import PIL.Image

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Image
from skytwin_scene.render import Renderer, renderer_for
from skytwin_scene.render.cpu.renderer import CpuRenderer
from skytwin_scene.render.lod import chunked
from skytwin_scene.render.triangles import resized
from skytwin_scene.scene import Scene
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.lod.select import LodViewpoint, select_lod
from skytwin_scene.splats.store import Runs, SplatStore
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.video.mesh_backdrop import SKY, MeshBackdrop
from skytwin_viewer.video.quality import Quality

Backdrop = Callable[[Camera], Image]

_FINEST_RAD = 1e-4
"""So fine that only the budget limits the detail."""


def backdrop_of(view: EpisodeView, quality: Quality) -> Backdrop:
    scene = view.scene
    if scene is None or scene.splats is None:
        return MeshBackdrop(view)
    if quality.most_splats is None or len(scene.splats) <= quality.most_splats:
        renderer = _exact_renderer(scene)
    else:
        renderer = CpuRenderer(_merged(scene.splats, view, quality.most_splats), scene.sky or SKY)

    def splats(camera: Camera) -> Image:
        [image] = renderer.render([resized(camera, quality.splat_detail)])
        size = camera.intrinsics.width, camera.intrinsics.height
        return np.array(PIL.Image.fromarray(image).resize(size, PIL.Image.Resampling.BICUBIC))

    return splats


@lru_cache(maxsize=2)
def _exact_renderer(scene: Scene) -> Renderer:
    """Flights side by side share it. A scene with no sky gets the studio's, in place of black."""
    renderer = renderer_for(scene if scene.sky else replace(scene, sky=SKY))
    assert renderer is not None
    return renderer


def _merged(store: SplatStore, view: EpisodeView, most: int) -> SplatStore:
    """Finest by the flight. It serves the whole film: choosing anew costs more than drawing."""
    above_m = np.add(view.area.centre_m, (0, 0, view.area.radius_m / 2))
    selection = select_lod(store, LodViewpoint(above_m, _FINEST_RAD, route_m=view.points_m), most)
    own = store.splats[selection.splat_rows]
    splats = Splats.concatenate([selection.merged_splats(), replace(own, sh=own.sh[:, :1])])
    chunks = chunked(splats)
    one_each = Runs(np.arange(len(chunks.starts)), chunks.boxes_m)
    return replace(store, splats=splats, chunks=chunks, groups=one_each)
