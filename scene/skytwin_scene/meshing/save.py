"""Giving a scene a derived mesh. No file that SkyTwin did not make is ever replaced."""

import shutil
import uuid
from pathlib import Path

from skytwin_core.files.access import expanded, written_whole
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.meshing.pipeline import derive_mesh
from skytwin_scene.meshing.tiles import default_cell_m
from skytwin_scene.scene import DEMO, Scene
from skytwin_scene.scene_file import SceneFile, read_scene_file, update_scene_file
from skytwin_scene.splats.formats.ply_write import is_our_copy, write_mesh_ply


def add_derived_mesh(
    scene: Scene, cell_m: float | None = None, out: Path | None = None, force: bool = False
) -> Scene:
    """Make a mesh from a scene's splats, and save it in that scene or as a new one in `out`."""
    if scene.splats_path is None:
        raise SkyTwinError(f"{scene.source}: it has no splats to derive a mesh from.")
    path = _own_file(scene, force) if out is None else _new_file(scene, out, force)
    prefix = "" if path.stem == "scene" else f"{path.stem}-"
    mesh_path = path.with_name(f"{prefix}derived-mesh.ply")
    if mesh_path.is_file() and not is_our_copy(mesh_path):
        raise SkyTwinError(f"{mesh_path}: SkyTwin did not make this file. Move it, or use --out.")
    store = scene.splats
    assert store is not None
    cell_m = default_cell_m(store, scene.scaled) if cell_m is None else cell_m
    write_mesh_ply(mesh_path, derive_mesh(store, cell_m))
    if out is None:
        update_scene_file(path, {"mesh": mesh_path.name, "mesh_derived": True, "mesh_up": "z"})
    else:
        _copy_of(scene, _shared_splats(scene.splats_path, path.parent), mesh_path.name).write(path)
    return read_scene_file(path)


def _own_file(scene: Scene, force: bool) -> Path:
    path = Path(scene.source)
    if scene.source == DEMO or path.suffix.lower() != ".toml":
        raise SkyTwinError(
            f"{scene.source}: it has no scene.toml of yours in which to record a mesh. "
            "Give --out DIR, to write a scene folder that uses these splats."
        )
    if scene.mesh_path and not force:
        raise SkyTwinError(
            f"{path}: it has a mesh already, {scene.mesh_path.name}. "
            "Give --force to use a derived one instead, or --out DIR to write a second scene."
        )
    return path


def _new_file(scene: Scene, out: Path, force: bool) -> Path:
    path = expanded(out) / "scene.toml"
    if expanded(out).is_file():
        raise SkyTwinError(f"{out}: this is a file. --out takes a folder.")
    if path.exists() and Path(scene.source).exists() and path.samefile(scene.source):
        raise SkyTwinError(f"{out}: this is the scene itself. Leave out --out to change it.")
    if path.exists() and not force:
        raise SkyTwinError(f"{out}: it holds a scene already. Give --force, or another folder.")
    return path


def _shared_splats(splats: Path, folder: Path) -> str:
    """Return the splat file that a new scene in `folder` should name.

    A user's own file is named where it is. SkyTwin's copy may be deleted when its scene is
    rescaled, so the new scene gets a link to it or a copy.
    """
    if not is_our_copy(splats):
        return str(splats)
    own = folder / f"splats-{uuid.uuid4().hex[:6]}.ply"
    with written_whole(own) as partial:
        try:
            partial.hardlink_to(splats)
        except OSError:
            shutil.copyfile(splats, partial)
    return own.name


def _copy_of(scene: Scene, splats_name: str, mesh_name: str) -> SceneFile:
    kept = {key: getattr(scene, key) for key in SceneFile.model_fields.keys() & vars(scene).keys()}
    parts = {"splats": splats_name, "mesh": mesh_name, "mesh_derived": True, "mesh_up": "z"}
    return SceneFile.model_validate(kept | parts)
