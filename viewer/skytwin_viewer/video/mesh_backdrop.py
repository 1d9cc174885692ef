"""In place of splats: the scene's mesh and a grid, as in the viewer."""

import numpy as np

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Floats, Image, Ints, vec3
from skytwin_core.utils.jit import jit
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.render.triangles import rasterise, resized
from skytwin_scene.sky import Sky
from skytwin_viewer.model.episode.view import EpisodeView

_ZENITH = np.array([18.0, 23.0, 33.0])
_HORIZON = np.array([42.0, 51.0, 68.0])
_GROUND = np.array([27.0, 33.0, 44.0])
_WALL = np.array([92.0, 106.0, 133.0])
_LINE = np.array([150.0, 165.0, 192.0])
_TO_SUN = np.array([0.52, -0.25, 0.82])
_MOST_OUTLINED_FACES = 60_000
_NO_MESH = Mesh(np.zeros((3, 3)), np.array([[0, 1, 2]]))

SKY = Sky(vec3(_ZENITH / 255), vec3(_HORIZON / 255))


def floor_z_m(view: EpisodeView) -> float:
    """Return the height of the grid."""
    if view.scene and view.scene.mesh:
        return float(view.scene.mesh.bounds_m[0, 2])
    lowest_m = float(view.points_m[:, 2].min())
    if 0 <= lowest_m < 2 * view.area.radius_m:
        return 0.0
    # A log usually starts or ends on the ground.
    return lowest_m if view.episode.step_t_s is None else view.area.floor_z_m


class MeshBackdrop:
    """Draws grey blocks on a dark floor, with four samples to a pixel.

    It rasterises, since the ray casting of `ClayRenderer` is too slow for a film's frames.
    """

    def __init__(self, view: EpisodeView) -> None:
        scene, area = view.scene, view.area
        self._mesh = (scene and scene.mesh) or _NO_MESH
        self._normals = self._mesh.normals(slice(None))
        self._colours = _face_colours(self._mesh, self._normals)
        self._outlined = len(self._mesh.faces) <= _MOST_OUTLINED_FACES
        self._floor_z_m = floor_z_m(view)
        self._cell_m = 10.0 if area.radius_m > 30 else 1.0
        self._haze_m = 9 * area.radius_m + 20

    def __call__(self, camera: Camera) -> Image:
        nearness, seen = rasterise(self._mesh, resized(camera, 2))
        lens = camera.intrinsics
        right, down, forward = camera.rotation_scene_camera.T
        across, below = right / lens.fx, down / lens.fy
        rays = np.array([forward - lens.cx * across - lens.cy * below, across, below])
        image = np.empty((lens.height, lens.width, 3), np.uint8)
        faces = self._colours, self._normals, self._outlined
        floor = self._floor_z_m, self._cell_m, self._haze_m
        _shade(nearness, seen, faces, camera.position_m, rays, floor, image)
        return image


def _face_colours(mesh: Mesh, normals: Floats) -> Floats:
    """Return each face's RGB, then 1 if it is ground, which is darker and has the grid on it."""
    corners_z_m = mesh.vertices_m[mesh.faces, 2]
    tops_m = corners_z_m.max(axis=1)
    low_m, high_m = np.percentile(tops_m, [2, 98])
    ground = tops_m < low_m + 1.1
    height = np.clip((tops_m - low_m) / (high_m - low_m + 1e-6), 0, 1)
    light = (0.5 + 0.5 * np.abs(normals @ _TO_SUN)) * (0.85 + 0.25 * height)
    return np.column_stack([np.where(ground[:, None], _GROUND, light[:, None] * _WALL), ground])


@jit(fastmath=True)
def _shade(
    nearness: Floats,
    seen: Ints,
    faces: tuple[Floats, Floats, bool],
    eye_m: Floats,
    rays: Floats,
    floor: tuple[float, float, float],
    image: Image,
) -> None:
    """Colour each pixel of `image`.

    `nearness` and `seen` are twice its size. `rays` holds the ray of its corner, and the steps of
    one pixel to the right and down.
    """
    colours, normals, outlined = faces
    floor_z_m, cell_m, haze_m = floor
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            u, v = column + 0.5, row + 0.5
            x = rays[0, 0] + u * rays[1, 0] + v * rays[2, 0]
            y = rays[0, 1] + u * rays[1, 1] + v * rays[2, 1]
            z = rays[0, 2] + u * rays[1, 2] + v * rays[2, 2]
            floor_near = max(z / min(floor_z_m - eye_m[2], -1e-6), 0.0)
            red = green = blue = clear = lines = ground = ground_near = 0.0
            for sample in range(4):
                i, j = 2 * row + sample // 2, 2 * column + sample % 2
                face, near = seen[i, j], max(nearness[i, j], floor_near)
                share = (near * haze_m) ** 2
                share = 0.25 * share / (1 + share)
                clear += share
                if face < 0 or colours[face, 3]:
                    ground, ground_near = ground + share, near
                else:
                    red += share * colours[face, 0]
                    green += share * colours[face, 1]
                    blue += share * colours[face, 2]
                if outlined and _is_crease(nearness, seen, normals, i, j):
                    lines += 0.8 * share
            if ground > 0 and z < 0:
                lines += ground * _grid(eye_m, rays, x, y, z, 1 / ground_near, cell_m)
            rise = min(max(4 * z, 0.0), 1.0)
            for channel, solid in enumerate((red, green, blue)):
                sky = _HORIZON[channel] + rise * (_ZENITH[channel] - _HORIZON[channel])
                value = solid + ground * _GROUND[channel] + (1 - clear) * sky
                image[row, column, channel] = value + min(lines, 1) * (_LINE[channel] - value)


@jit(fastmath=True, forceinline=True, _nrt=False)
def _is_crease(nearness: Floats, seen: Ints, normals: Floats, i: int, j: int) -> bool:
    """Return whether the surface folds or ends, just below or to the right."""
    face = seen[i, j]
    for k, m in ((min(i + 2, seen.shape[0] - 1), j), (i, min(j + 2, seen.shape[1] - 1))):
        other = seen[k, m]
        if other != face and min(face, other) >= 0:
            alike = 0.0
            for axis in range(3):
                alike += normals[face, axis] * normals[other, axis]
            if abs(alike) < 0.77 or abs(nearness[i, j] - nearness[k, m]) > 0.05 * nearness[i, j]:
                return True
    return False


@jit(fastmath=True, forceinline=True, _nrt=False)
def _grid(
    eye_m: Floats, rays: Floats, x: float, y: float, z: float, depth_m: float, cell_m: float
) -> float:
    """Return how much of a pixel the grid's lines cover. They fade before they crowd together."""
    cover = 0.0
    for axis, along in enumerate((x, y)):
        at_m = eye_m[axis] + depth_m * along
        pixel_m = depth_m * (abs(rays[1, axis]) + abs(rays[2, axis] - along / z * rays[2, 2]))
        for spacing_m, strength in ((cell_m, 0.2), (10 * cell_m, 0.36)):
            gap_px = abs(at_m - spacing_m * np.rint(at_m / spacing_m)) / pixel_m
            if gap_px < 1.1:
                apart = min(max(spacing_m / pixel_m / 16 - 0.2, 0.0), 1.0)
                cover = max(cover, strength * apart * (1.1 - gap_px))
    return cover
