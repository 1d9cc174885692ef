"""Triangles and smooth lines, drawn with depth. Casting a ray for each pixel is far slower.

Depth is kept as nearness, 1 / depth, which is linear across the picture and 0 for the sky.
"""

from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Floats, Image, Ints
from skytwin_core.utils.jit import jit
from skytwin_scene.mesh.collision import Mesh

_RIM = 0.3
"""The width of a line's dark rim, as a share of the line's."""
_FEWEST_PIXELS = 200_000
"""For a smaller picture, rays are quick enough, and need no kernel to be compiled."""


@dataclass(frozen=True, eq=False)
class Lines:
    ends_m: Floats
    """(n, 2, 3)"""
    rgb: Floats
    """(n, 3) from 0 to 255, or one colour for all."""
    width_px: float
    opacity: float = 1.0


def projected(points_m: Floats, camera: Camera) -> Floats:
    """(..., 3): the column times the depth, the row times the depth, and the depth."""
    lens = camera.intrinsics
    matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
    to_picture = camera.rotation_scene_camera @ matrix.T
    # Not `@`, whose threads would keep a core spinning.
    return np.asarray(np.einsum("...i,ij->...j", points_m - camera.position_m, to_picture))


def resized(camera: Camera, scale: float) -> Camera:
    lens = camera.intrinsics
    width, height = round(scale * lens.width), round(scale * lens.height)
    return replace(camera, intrinsics=lens.resized(width, height))


def rasterise(mesh: Mesh, camera: Camera) -> tuple[Floats, Ints]:
    """For each pixel: the nearness of the mesh, and the face that is seen, or -1."""
    shape = camera.intrinsics.height, camera.intrinsics.width
    nearness, seen = np.zeros(shape, np.float32), np.full(shape, -1, np.int32)
    _fill(projected(mesh.vertices_m, camera), mesh.faces, np.empty((3, 3)), nearness, seen)
    return nearness, seen


def mesh_depth_m(mesh: Mesh, camera: Camera) -> Floats:
    """Return `mesh.depth_m` as float32. A large picture of a small mesh is rasterised."""
    pixels = camera.intrinsics.width * camera.intrinsics.height
    if pixels < max(_FEWEST_PIXELS, len(mesh.faces)):
        return mesh.depth_m(camera).astype(np.float32)
    nearness = rasterise(mesh, camera)[0]
    with np.errstate(divide="ignore"):
        return np.reciprocal(nearness, out=nearness)


def draw_lines(
    image: Image, lines: Lines, camera: Camera, nearness: Floats, slack_m: float, focus_m: float
) -> None:
    """Over the image, except where a surface is nearer. They are `width_px` wide at `focus_m`."""
    ends = projected(lines.ends_m, camera)
    colours = np.array(np.broadcast_to(lines.rgb, (len(ends), 3)), np.uint8)
    farthest_first = np.argsort(-ends[:, :, 2].sum(axis=1))
    ends, colours = ends[farthest_first], colours[farthest_first]
    cover = np.zeros((*nearness.shape, 2), np.uint8)
    paint = np.empty_like(image)
    _stroke(ends, colours, float(lines.width_px), nearness, slack_m, focus_m, cover, paint)
    _composite(cover, paint, float(lines.opacity), image)


@jit(_nrt=False)
def _fill(vertices: Floats, faces: Ints, edges: Floats, nearness: Floats, seen: Ints) -> None:
    """Edges are worked out before dividing by depth, so nothing needs clipping at the camera."""
    height, width = nearness.shape
    for face in range(len(faces)):
        corners = vertices[faces[face, 0]], vertices[faces[face, 1]], vertices[faces[face, 2]]
        if _is_outside(corners, 0, width) or _is_outside(corners, 1, height):
            continue
        top, bottom, ahead = np.inf, -np.inf, 0
        for k in range(3):
            p, q = corners[(k + 1) % 3], corners[(k + 2) % 3]
            edges[k, 0] = p[1] * q[2] - p[2] * q[1]
            edges[k, 1] = p[2] * q[0] - p[0] * q[2]
            edges[k, 2] = p[0] * q[1] - p[1] * q[0]
            ahead += p[2] > 0
            top, bottom = min(top, p[1] / p[2]), max(bottom, p[1] / p[2])
        p = corners[0]
        volume = p[0] * edges[0, 0] + p[1] * edges[0, 1] + p[2] * edges[0, 2]
        if ahead == 0 or not abs(volume) > 0:
            continue
        if ahead < 3:
            top, bottom = 0.0, height
        for k in range(9):
            # Only the sign, so that two faces round their shared edge alike and leave no gap.
            edges[k // 3, k % 3] *= np.sign(volume)
        for row in range(int(min(max(top, 0), height)), int(max(min(bottom + 1, height), 0))):
            _fill_row(edges, abs(volume), row + 0.5, face, nearness[row], seen[row])


@jit(inline="always")
def _is_outside(corners: tuple[Floats, Floats, Floats], axis: int, size_px: int) -> bool:
    """Return whether a face lies wholly beyond one of two opposite sides of the view."""
    a, b, c = corners
    beyond = min(a[axis] - size_px * a[2], b[axis] - size_px * b[2], c[axis] - size_px * c[2])
    return bool(beyond > 0 or max(a[axis], b[axis], c[axis]) < 0)


@jit(inline="always")
def _fill_row(
    edges: Floats, volume: float, y: float, face: int, nearness: Floats, seen: Ints
) -> None:
    width = len(nearness)
    left, right, slope, start = 0.0, float(width), 0.0, 0.0
    for k in range(3):
        a, c = edges[k, 0], edges[k, 1] * y + edges[k, 2]
        slope, start = slope + a, start + c
        if a > 0:
            left = max(left, -c / a)
        elif a < 0:
            right = min(right, -c / a)
        elif c < 0:
            return
    if left < right:
        first, stop = int(np.ceil(left - 0.5)), min(int(right + 0.5), width)
        at_first = np.float32((start + slope * (first + 0.5)) / volume)
        step = np.float32(slope / volume)
        # Counted from zero and with no branch, the loop is vectorised.
        nearness, seen = nearness[first:stop], seen[first:stop]
        for k in range(len(nearness)):
            near, old, old_face = at_first + step * np.float32(np.int32(k)), nearness[k], seen[k]
            nearness[k] = near if near > old else old
            seen[k] = np.int32(face) if near > old else old_face


@jit()
def _stroke(
    ends: Floats,
    colours: Image,
    width_px: float,
    nearness: Floats,
    slack_m: float,
    focus_m: float,
    cover: Image,
    paint: Image,
) -> None:
    """Each pixel keeps the most that any line, and any rim, covers it, so joints leave no beads."""
    height, width = nearness.shape
    for line in range(len(ends)):
        z0, z1 = ends[line, 0, 2], ends[line, 1, 2]
        # A line that passes close by the lens would sweep across the picture, so it fades out.
        fade = 255 * min(min(z0, z1) / (0.2 * focus_m) - 1, 1.0)
        if not fade > 0:
            continue
        x0, y0 = ends[line, 0, 0] / z0, ends[line, 0, 1] / z0
        dx, dy = ends[line, 1, 0] / z1 - x0, ends[line, 1, 1] / z1 - y0
        radius = width_px / 2 * min(max(np.sqrt(2 * focus_m / (z0 + z1)), 0.6), 1.4)
        rim = radius * (1 + 2 * _RIM)
        left, right = _span(x0, dx, rim + 1, width)
        top, bottom = _span(y0, dy, rim + 1, height)
        for row in range(top, bottom):
            for column in range(left, right):
                x, y = column + 0.5 - x0, row + 0.5 - y0
                along = min(max((x * dx + y * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
                gap = np.sqrt((x - along * dx) ** 2 + (y - along * dy) ** 2)
                depth_m = 1 / ((1 - along) / z0 + along / z1)
                if gap > rim + 0.5 or nearness[row, column] * (depth_m - slack_m) > 1:
                    continue
                core = int(fade * min(max(radius + 0.5 - gap, 0.0), 1.0))
                if core >= cover[row, column, 0]:
                    cover[row, column, 0] = core
                    for channel in range(3):
                        paint[row, column, channel] = colours[line, channel]
                shade = int(fade * min(rim + 0.5 - gap, 1.0))
                cover[row, column, 1] = max(cover[row, column, 1], shade)


@jit(inline="always")
def _span(start: float, change: float, margin: float, size: int) -> tuple[int, int]:
    low, high = min(start, start + change) - margin, max(start, start + change) + margin + 1
    return int(min(max(low, 0), size)), int(min(max(high, 0), size))


@jit()
def _composite(cover: Image, paint: Image, opacity: float, image: Image) -> None:
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            if cover[row, column, 1]:
                core = opacity * cover[row, column, 0] / 255
                kept = (1 - 0.45 * opacity * cover[row, column, 1] / 255) * (1 - core)
                for channel in range(3):
                    value = kept * image[row, column, channel] + core * paint[row, column, channel]
                    image[row, column, channel] = value + 0.5
