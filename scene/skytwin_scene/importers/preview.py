"""A picture that shows at a glance whether an import is upright, and how large it is."""

import math
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.utils.arrays import Floats
from skytwin_scene.annotations import Landmark
from skytwin_scene.importers.sample import solid_points
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.render import Renderer
from skytwin_scene.render.cpu.renderer import CpuRenderer
from skytwin_scene.render.mesh import ClayRenderer
from skytwin_scene.sky import Sky
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_scene.splats.store import open_splats

_WIDTH_PX, _HEIGHT_PX = 640, 440
_MARGIN = 1.2
_INK, _EDGE = "white", "black"
_SKY = Sky((0.35, 0.55, 0.85), (0.80, 0.86, 0.92))
_VIEWS = {
    # The direction of the eye, and its distance in radii. From afar, a bar is true everywhere.
    "The scene": ((0.5, -0.7, 0.5), 4),
    "From above, +y at the top": ((0.0, 0.0, 1.0), 40),
    "From -y, level": ((0.0, -1.0, 0.0), 40),
    "From +x, level": ((1.0, 0.0, 0.0), 40),
}


def preview_splats(path: Path, sample: Splats, landmark: Landmark, scaled: bool) -> None:
    """Write the preview picture of a sample of splats.

    The largest are left out: a few vast ones, of sky or haze, would hide the rest from afar.
    """
    points_m = solid_points(sample)
    widths_m = sample.sigmas_m.max(axis=1)
    widest_m = max(np.ptp(points_m, axis=0).max() / 30, np.quantile(widths_m, 0.9))
    scratch = path.with_suffix(".ply")
    write_ply(scratch, sample[widths_m <= widest_m])
    renderer = CpuRenderer(open_splats(scratch, "a sample for the preview"), _SKY)
    _write_views(path, renderer, points_m, landmark, scaled)
    scratch.unlink()


def preview_mesh(path: Path, mesh: Mesh, landmark: Landmark) -> None:
    _write_views(path, ClayRenderer(mesh, _SKY), mesh.vertices_m, landmark, scaled=True)


def _write_views(
    path: Path, renderer: Renderer, points_m: Floats, landmark: Landmark, scaled: bool
) -> None:
    bounds_m = np.quantile(points_m, [0.002, 0.998], axis=0)
    sheet = PIL.Image.new("RGB", (2 * _WIDTH_PX + 2, 2 * _HEIGHT_PX + 2), _INK)
    for index, (title, (towards, radii)) in enumerate(_VIEWS.items()):
        camera = _framing(points_m, bounds_m, radii * np.array(towards))
        panel = PIL.Image.fromarray(renderer.render([camera])[0])
        pen = PIL.ImageDraw.Draw(panel)
        _write(pen, 12, 10, title)
        _mark(pen, camera, landmark)
        if index > 0:
            far_m = float(np.linalg.norm(camera.position_m - bounds_m.mean(axis=0)))
            _scale_bar(pen, camera.intrinsics.fx / far_m, "m" if scaled else "(unscaled)")
        sheet.paste(panel, (index % 2 * (_WIDTH_PX + 2), index // 2 * (_HEIGHT_PX + 2)))
    sheet.save(path)


def _framing(points_m: Floats, bounds_m: Floats, eye_radii: Floats) -> Camera:
    middle_m = bounds_m.mean(axis=0)
    radius_m = float(np.linalg.norm(bounds_m[0] - middle_m)) or 1.0
    eye_m = middle_m + radius_m * eye_radii
    turn = Camera.looking_at(Intrinsics(1, 1, 1, 1, 0, 0), eye_m, middle_m).rotation_scene_camera
    seen_m = (points_m - eye_m) @ turn
    across, down = np.quantile(np.abs(seen_m[:, :2] / seen_m[:, 2:]), 0.998, axis=0) + 1e-4
    focal_px = min(_WIDTH_PX / across, _HEIGHT_PX / down) / (2 * _MARGIN)
    lens = Intrinsics(_WIDTH_PX, _HEIGHT_PX, focal_px, focal_px, _WIDTH_PX / 2, _HEIGHT_PX / 2)
    return Camera(lens, turn, eye_m, near_m=radius_m / 10)


def _mark(pen: PIL.ImageDraw.ImageDraw, camera: Camera, landmark: Landmark) -> None:
    x, y, z = (landmark.position_m - camera.position_m) @ camera.rotation_scene_camera
    lens = camera.intrinsics
    x_px, y_px = lens.cx + lens.fx * x / z, lens.cy + lens.fy * y / z
    pen.circle((x_px, y_px), 4, _INK, _EDGE)
    _write(pen, x_px + 12, y_px - 24, landmark.name)


def _scale_bar(pen: PIL.ImageDraw.ImageDraw, px_per_m: float, unit: str) -> None:
    longest_m = _WIDTH_PX / 3 / px_per_m
    decade_m = 10 ** math.floor(math.log10(longest_m))
    length_m = max(
        step * decade_m for step in (1, 2, 5) if step == 1 or step * decade_m < longest_m
    )
    pen.rectangle((12, _HEIGHT_PX - 18, 12 + length_m * px_per_m, _HEIGHT_PX - 13), _INK, _EDGE)
    _write(pen, 12, _HEIGHT_PX - 44, f"{length_m:g} {unit}")


def _write(pen: PIL.ImageDraw.ImageDraw, x_px: float, y_px: float, text: str) -> None:
    font = PIL.ImageFont.load_default(16)
    left, top, right, bottom = pen.textbbox((x_px, y_px), text, font)
    pen.rounded_rectangle((left - 4, top - 3, right + 4, bottom + 3), 4, _EDGE)
    pen.text((x_px, y_px), text, _INK, font)
