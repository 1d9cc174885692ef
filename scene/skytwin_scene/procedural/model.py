"""The town under construction. Each shape adds its triangles and its splats, so the two agree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from typing import Literal

import numpy as np

from skytwin_core.utils.arrays import Floats, Vec3, vec3
from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.procedural.discs import Discs, unit
from skytwin_scene.procedural.paints import BARE, Paint, picture
from skytwin_scene.procedural.plan import GroundPlan, Vec2, centred, circle, spaced

CELL_M = 0.3
"""The usual distance between splats on a building."""
FINE_CELL_M = 0.14
"""The distance between splats on small things that a drone comes close to."""
UP = np.array([0.0, 0.0, 1.0])
_BOX_FACES = np.array(
    [(0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7), (4, 5, 6, 7), (3, 2, 1, 0)]
)
_BOX_TRIANGLES = _BOX_FACES[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


@dataclass(eq=False)
class TownModel:
    rng: np.random.Generator
    plan: GroundPlan = field(default_factory=GroundPlan)
    triangles_m: list[Floats] = field(default_factory=list)
    """(n, 3, 3) corners, counter-clockwise from outside."""
    solids: list[Discs] = field(default_factory=list)
    openwork: list[Discs] = field(default_factory=list)
    """Leaves, poles and cables. They lie about their triangles, and light wraps round them."""
    landmarks: list[Landmark] = field(default_factory=list)
    objects: list[Landmark] = field(default_factory=list)
    outlines: list[Outline] = field(default_factory=list)

    def site(
        self, xy_m: Vec2 | Floats, yaw_deg: float = 0, z_m: float = 0, cell_m: float = CELL_M
    ) -> "BuildingSite":
        return BuildingSite(self, np.array([*xy_m, z_m]), _axes(yaw_deg), cell_m)

    def pick(self, colours: Floats) -> Floats:
        return np.asarray(colours[self.rng.integers(len(colours))])

    def outline(
        self, name: str, kind: Literal["building", "road", "region"], xy_m: Floats, z_m: float = 0
    ) -> None:
        self.outlines.append(Outline(name, kind, tuple((x, y, z_m) for x, y in xy_m.tolist())))

    def mesh(self) -> Mesh:
        corners_m = np.concatenate(self.triangles_m).round(4)
        a, b, c = np.moveaxis(corners_m, 1, 0)
        has_area = np.linalg.norm(np.cross(b - a, c - a), axis=1) > 1e-6
        vertices_m, faces = np.unique(
            corners_m[has_area].reshape(-1, 3), axis=0, return_inverse=True
        )
        return Mesh(vertices_m, faces.reshape(-1, 3))


@dataclass(frozen=True, eq=False)
class BuildingSite:
    """A place to build, with its own frame in metres. A building's front faces -y."""

    model: TownModel
    origin_m: Floats
    axes: Floats
    """(3, 3). Its rows are the site's axes in the scene frame."""
    cell_m: float

    def with_cell(self, cell_m: float) -> "BuildingSite":
        return replace(self, cell_m=cell_m)

    def moved(self, xy_m: Vec2, yaw_deg: float = 0) -> "BuildingSite":
        return replace(self, origin_m=self.to_scene((*xy_m, 0)), axes=_axes(yaw_deg) @ self.axes)

    def to_scene(self, points_m: Floats | Vec3 | Sequence[Vec3]) -> Floats:
        return np.asarray(np.asarray(points_m) @ self.axes + self.origin_m)

    def on_plan(self, points_m: Floats) -> Floats:
        return np.asarray(points_m @ self.axes[:2, :2] + self.origin_m[:2])

    def landmark(self, name: str, top_m: Vec3, category: str, description: str) -> None:
        position_m = vec3(self.to_scene(top_m))
        self.model.landmarks.append(Landmark(name, position_m, category, description))

    def box(
        self,
        base_m: Vec3,
        size_m: Vec3,
        walls: Paint,
        top: Paint | None = None,
        *,
        ends: Paint | None = None,
        front: Paint | None = None,
        top_size_m: Vec2 | None = None,
    ) -> None:
        """Add a box standing on `base_m`. A smaller top makes it a roof, a spire or a cabin.

        `ends` face along x. Faces with no paint of their own take the walls'; the base is bare.
        """
        corners_m: Floats = np.zeros((8, 3))
        corners_m[:4, :2] = centred(*size_m[:2])
        corners_m[4:, :2] = centred(*(top_size_m or size_m[:2]))
        corners_m[4:, 2] = size_m[2]
        corners_m = self.to_scene(corners_m + base_m)
        self.model.triangles_m.append(corners_m[_BOX_TRIANGLES])
        for face, paint in zip(_BOX_FACES[:-1], (front, ends, walls, ends, top), strict=True):
            self._cover(corners_m[face], walls if paint is None else paint)
        if base_m[2] == 0:
            self.model.plan.reserve(corners_m[:4, :2])

    def sheet(self, corners_m: Sequence[Vec3], paint: Paint) -> None:
        """Add a thin rectangle or even trapezium, counter-clockwise from its bottom left."""
        corners = self.to_scene(corners_m)
        self.model.triangles_m.append(corners[[(0, 1, 2), (0, 2, 3)],])
        self._cover(corners, paint)

    def lathe(self, profile_m: Sequence[Vec2], paint: Paint, at_m: Vec2 = (0, 0)) -> None:
        """Add a round shape, from (radius, height) pairs listed from the bottom up."""
        widest_m = max(radius_m for radius_m, _ in profile_m)
        sides = 16 if widest_m > 2 else 8
        self.model.triangles_m.append(self.to_scene(turned(profile_m, sides) + np.append(at_m, 0)))
        rings = [ring for pair in pairwise(profile_m) for ring in _rings(*pair, self.cell_m)]
        image = picture(paint, len(rings), math.ceil(2 * math.pi * widest_m / self.cell_m))
        for (radius_m, z_m, outward, upward), row in zip(rings, image, strict=True):
            count = max(3, math.ceil(2 * math.pi * radius_m / self.cell_m))
            around = np.column_stack([circle((0, 0), 1, count), np.zeros(count)])
            centres_m = self.to_scene(radius_m * around + (*at_m, z_m))
            normals = (outward * around + upward * UP) @ self.axes
            colours = row[np.arange(count) * len(row) // count]
            self.model.solids.append(Discs.of(centres_m, normals, colours, self.cell_m))

    def beam(self, start_m: Vec3, end_m: Vec3, width_m: float, colour: Floats) -> None:
        """Add a pole, a rail or a cable, drawn as a string of balls."""
        ends_m = self.to_scene([start_m, end_m])
        along = unit(ends_m[1] - ends_m[0])
        side = unit(np.cross(along, UP if abs(along[2]) < 0.9 else self.axes[0]))
        profile_m = [(width_m / 2, 0), (width_m / 2, math.dist(start_m, end_m))]
        frame = np.array([side, np.cross(along, side), along])
        self.model.triangles_m.append(turned(profile_m, 3) @ frame + ends_m[0])
        balls = Discs.of(spaced(ends_m, width_m / 2), UP, colour, width_m / 2, roundness=1)
        self.model.openwork.append(balls)

    def _cover(self, corners_m: Floats, paint: Paint) -> None:
        """Lay a grid of discs on an even trapezium."""
        a, b, c, d = corners_m
        across_m, up_m = b - a, (c + d - a - b) / 2
        width_m, height_m = math.hypot(*across_m), math.hypot(*up_m)
        if paint is BARE or min(width_m, height_m) < 1e-6:
            return
        columns, rows = (max(1, round(side_m / self.cell_m)) for side_m in (width_m, height_m))
        u, v = _grid(rows, columns)
        inside = abs(u) <= (1 + v * (math.dist(c, d) / width_m - 1)) / 2
        centres_m = (a + b) / 2 + u[inside, None] * across_m + v[inside, None] * up_m
        normal = unit(np.cross(across_m, up_m))
        colours = picture(paint, rows, columns)[inside]
        spacing_m = max(width_m / columns, height_m / rows)
        self.model.solids.append(Discs.of(centres_m, normal, colours, spacing_m))


def turned(profile_m: Sequence[Vec2] | Floats, sides: int) -> Floats:
    """Return (n, 3, 3) triangles swept by turning (radius, height) pairs about z."""
    radii_m, heights_m = np.asarray(profile_m).T
    grid_m = np.empty((len(radii_m), sides + 1, 3))
    grid_m[..., :2] = radii_m[:, None, None] * circle((0, 0), 1, sides)[np.arange(-1, sides)]
    grid_m[..., 2] = heights_m[:, None]
    return triangulated(grid_m)


def triangulated(grid_m: Floats) -> Floats:
    """Return triangles over (rows, columns, 3) points.

    From outside, rows rise and columns run right.
    """
    a, b, c, d = grid_m[:-1, :-1], grid_m[:-1, 1:], grid_m[1:, 1:], grid_m[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3)


def _axes(yaw_deg: float) -> Floats:
    cos, sin = math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg))
    return np.array([(cos, sin, 0), (-sin, cos, 0), (0, 0, 1)])


@cache
def _grid(rows: int, columns: int) -> tuple[Floats, Floats]:
    """Return cell centres: across from -0.5 to 0.5, and up from 0 to 1."""
    row, column = np.indices((rows, columns))
    return (column + 0.5) / columns - 0.5, (row + 0.5) / rows


def _rings(lower_m: Vec2, upper_m: Vec2, cell_m: float) -> list[tuple[float, float, float, float]]:
    """Return each ring's radius, height, and outward and upward normal, on a leg of a profile."""
    (radius_m, z_m), length_m = lower_m, math.dist(lower_m, upper_m)
    wider_m, higher_m = upper_m[0] - radius_m, upper_m[1] - z_m
    count = math.ceil(length_m / cell_m)
    shares = [(ring + 0.5) / count for ring in range(count)]
    normal = higher_m / length_m, -wider_m / length_m
    return [(radius_m + share * wider_m, z_m + share * higher_m, *normal) for share in shares]
