"""The scene behind the flight: its splats, or else its mesh and a grid."""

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
from skytwin_scene.splats.store import Runs, SplatStore
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.preview import merged_splats
from skytwin_viewer.video.mesh_backdrop import SKY, MeshBackdrop
from skytwin_viewer.video.quality import Quality

Backdrop = Callable[[Camera], Image]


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
    """Return the renderer that flights side by side share. A scene with no sky gets a dark one."""
    renderer = renderer_for(scene if scene.sky else replace(scene, sky=SKY))
    assert renderer is not None
    return renderer


def _merged(store: SplatStore, view: EpisodeView, most: int) -> SplatStore:
    """Return merged splats that serve the whole film: choosing anew costs more than drawing."""
    splats = merged_splats(store, view.area, most, view.points_m)
    chunks = chunked(splats)
    one_each = Runs(np.arange(len(chunks.starts)), chunks.boxes_m)
    return replace(store, splats=splats, chunks=chunks, groups=one_each)
