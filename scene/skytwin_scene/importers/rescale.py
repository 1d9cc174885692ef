"""Putting a scene folder into metres."""

import math
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from skytwin_core.utils.arrays import Vec3, vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import progress
from skytwin_scene.annotations import Landmark
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.scene import Scene
from skytwin_scene.scene_file import (
    SceneFile,
    read_scene_file,
    scene_file_content,
    update_scene_file,
)
from skytwin_scene.splats.formats.ply_write import require_room, write_mesh_ply, write_splat_blocks
from skytwin_scene.splats.similarity import Similarity
from skytwin_scene.splats.source import open_source

_SCALES = (1e-6, 1e6)


def scale_between(first: Vec3, second: Vec3, distance_m: float) -> float:
    """Return metres for each unit, given two points and how far apart they really are."""
    apart = math.dist(first, second)
    if not 0 < distance_m < math.inf:
        raise SkyTwinError(f"A distance of {distance_m:g} m gives no scale. Give one above zero.")
    if not _SCALES[0] * apart <= distance_m <= _SCALES[1] * apart:
        raise SkyTwinError(
            f"The two points are {apart:g} units apart, which cannot be {distance_m:g} m. "
            "Choose two points that are far apart."
        )
    return distance_m / apart


def rescale_scene(scene: Path, first: Vec3, second: Vec3, distance_m: float) -> float:
    """Scale a scene about its origin, so that two of its points are `distance_m` apart.

    The splats and the mesh get new files, and the scene file changes last and at once. The old
    files stay: nothing in one shows whether it is somebody's only copy. It returns the factor.
    """
    path = (scene / "scene.toml" if scene.is_dir() else scene).resolve()
    content, before = scene_file_content(path), read_scene_file(path)
    if content.georeference:
        raise SkyTwinError(
            f"{path}: its georeference already puts it in metres. "
            "To scale it all the same, remove `[georeference]` first."
        )
    scale = scale_between(first, second, distance_m)
    mark = uuid.uuid4().hex[:6]
    new = {part: path.with_name(f"{part}-{mark}.ply") for part in ("splats", "mesh")}
    try:
        _write_scaled(before, scale, new["splats"], new["mesh"])
        names = {part: file.name for part, file in new.items() if file.exists()}
        content = scene_file_content(path)  # That may have taken minutes.
        changes = names | _scaled_annotations(content, scale) | {"scaled": True, "mesh_up": "z"}
        update_scene_file(path, changes)
    except BaseException:
        for file in new.values():
            file.unlink(missing_ok=True)
        raise
    return scale


def _write_scaled(scene: Scene, scale: float, splats_path: Path, mesh_path: Path) -> None:
    if scene.mesh is not None:
        write_mesh_ply(mesh_path, Mesh(scale * scene.mesh.vertices_m, scene.mesh.faces))
    if scene.splats_path is not None:
        source, move = open_source(scene.splats_path), Similarity(scale=scale)
        require_room(splats_path, source.listed_count, source.sh_count)
        with progress("Scaling the splats", source.listed_count) as advance:
            write_splat_blocks(
                splats_path, map(move.splats, source.blocks()), source.sh_count, advance
            )


def _scaled_annotations(content: SceneFile, scale: float) -> dict[str, Any]:
    def point_m(point: Vec3) -> Vec3:
        return vec3(np.round(scale * np.array(point), 6))

    def places(old: tuple[Landmark, ...]) -> tuple[Landmark, ...]:
        return tuple(replace(each, position_m=point_m(each.position_m)) for each in old)

    return {
        "landmarks": places(content.landmarks),
        "objects": places(content.objects),
        "outlines": tuple(
            replace(each, points_m=tuple(map(point_m, each.points_m))) for each in content.outlines
        ),
    }
