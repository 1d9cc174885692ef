"""The drone: a small shaded model, with orange front rotors as in the viewer."""

from dataclasses import replace
from functools import cache

import numpy as np
import PIL.Image
import PIL.ImageFilter

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.geometry.transforms import Pose, matrix_from_wxyz
from skytwin_core.utils.arrays import Floats
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.render.triangles import projected, rasterise, resized

RADIUS_M = 0.56
_SAMPLES = 2
_TO_SUN = np.array([0.4, -0.3, 0.87])
_WHITE, _DARK, _ORANGE = (250, 251, 255, 255), (38, 44, 56, 255), (255, 122, 26, 255)
_GREY = (104, 114, 134, 255)
_BLUR = (20, 24, 32, 110)


def draw_drone(
    picture: PIL.Image.Image,
    pose: Pose,
    scale: float,
    camera: Camera,
    nearness: Floats,
    slack_m: float,
) -> None:
    """Draw the drone at `scale` times its true size, except where a surface is nearer."""
    lens = camera.intrinsics
    x, y, depth_m = projected(pose.position_m, camera)
    if depth_m < 3 * scale * RADIUS_M:
        return
    reach_px = 1.3 * lens.fx * scale * RADIUS_M / depth_m
    middle_px, size_px = np.array([x, y]) / depth_m, (lens.width, lens.height)
    left, top = np.clip(middle_px - reach_px, 0, size_px).astype(int)
    right, bottom = np.clip(middle_px + reach_px, 0, size_px).astype(int)
    if left == right or top == bottom:
        return
    window = Intrinsics(right - left, bottom - top, lens.fx, lens.fy, lens.cx - left, lens.cy - top)
    close_up = resized(replace(camera, intrinsics=window), _SAMPLES)
    sprite = _outlined(_sprite(pose, scale, close_up), float(reach_px) / 45).reduce(_SAMPLES)
    # It is enlarged, so the parts that reach into a wall must not be cut off by it.
    shows = nearness[top:bottom, left:right] * (depth_m - scale * RADIUS_M - slack_m) < 1
    mask = PIL.Image.fromarray(np.asarray(sprite.getchannel("A")) * shows)
    picture.paste(sprite, (left, top), mask)


def _outlined(sprite: PIL.Image.Image, width_px: float) -> PIL.Image.Image:
    """Return the sprite with a dark edge, which sets it off from a busy scene."""
    solid = sprite.getchannel("A").point(lambda alpha: 255 * (alpha == 255))
    spread = solid.filter(PIL.ImageFilter.BoxBlur(_SAMPLES * width_px))
    edge = PIL.Image.new("RGBA", sprite.size, _BLUR)
    edge.putalpha(spread.point(lambda alpha: min(4 * alpha, 190)))
    return PIL.Image.alpha_composite(edge, sprite)


def _sprite(pose: Pose, scale: float, camera: Camera) -> PIL.Image.Image:
    model, colours = _model()
    turned_m = np.einsum("ij,nj->ni", scale * matrix_from_wxyz(pose.wxyz), model.vertices_m)
    placed = Mesh(pose.position_m + turned_m, model.faces)
    _, seen = rasterise(placed, camera)
    lit = np.vstack([colours, np.zeros(4)])
    lit[:-1, :3] *= 0.82 + 0.18 * (placed.normals(slice(None)) * _TO_SUN).sum(1, keepdims=True)
    return PIL.Image.fromarray(lit.astype(np.uint8).take(seen, axis=0))


@cache
def _model() -> tuple[Mesh, Floats]:
    """Return a quadrotor about a metre across, and the RGBA of each face."""
    from trimesh import creation, util

    body = creation.icosphere(3, 0.1).apply_scale((2.0, 1.15, 0.85))
    gimbal = creation.icosphere(2, 0.045).apply_translation((0.17, 0, -0.055))
    parts = [(body, _WHITE), (gimbal, _DARK)]
    for x, y in (0.27, 0.27), (0.27, -0.27), (-0.27, 0.27), (-0.27, -0.27):
        hub = np.array([x, y, 0.05])
        guard = creation.torus(0.175, 0.022, 32, 8).apply_translation(hub)
        parts += [
            (creation.cylinder(0.024, sections=8, segment=[(0, 0, 0), (x, y, 0.01)]), _GREY),
            (creation.cylinder(0.036, sections=12, segment=[(x, y, -0.04), (x, y, 0.08)]), _GREY),
            (creation.cylinder(0.17, 0.002, sections=32).apply_translation(hub), _BLUR),
            (guard, _ORANGE if x > 0 else _WHITE),
        ]
    whole = util.concatenate([part for part, _ in parts])
    colours = np.concatenate([np.tile(rgba, (len(part.faces), 1)) for part, rgba in parts])
    return Mesh(np.array(whole.vertices), np.array(whole.faces)), colours.astype(float)
