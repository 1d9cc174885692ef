"""Giving a scene a derived mesh. No file that SkyTwin did not make is ever replaced."""

import re
from contextlib import suppress
from pathlib import Path

import tomli
import tomli_w

from skytwin_scene.demo_scene import DEMO
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.files import read_text, written_whole
from skytwin_scene.meshing.deriving import derive_mesh
from skytwin_scene.meshing.tiles import default_cell_m
from skytwin_scene.ply_writing import is_our_copy, write_mesh_ply
from skytwin_scene.scene import Scene
from skytwin_scene.scene_file import SceneFile, read_scene_file, scene_file_content

_MESH_LINES = re.compile(r"^[ \t]*(mesh|mesh_derived)[ \t]*=.*\n?", re.MULTILINE)


def add_derived_mesh(
    scene: Scene, cell_m: float | None = None, out: Path | None = None, force: bool = False
) -> Scene:
    """The scene with a mesh made from its splats: in its own folder, or as a new scene in `out`."""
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
        _name_mesh(path, mesh_path.name)
    else:
        _copy_of(scene, mesh_path.name).write(path)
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
    path = out.expanduser() / "scene.toml"
    if out.expanduser().is_file():
        raise SkyTwinError(f"{out}: this is a file. --out takes a folder.")
    if path.exists() and not force:
        raise SkyTwinError(f"{out}: it holds a scene already. Give --force, or another folder.")
    return path


def _copy_of(scene: Scene, mesh_name: str) -> SceneFile:
    """The splats stay where they are."""
    kept = {key: getattr(scene, key) for key in SceneFile.model_fields.keys() & vars(scene).keys()}
    parts = {"splats": str(scene.splats_path), "mesh": mesh_name, "mesh_derived": True}
    return SceneFile.model_validate(kept | parts)


def _name_mesh(path: Path, mesh_name: str) -> None:
    """Only the mesh's lines change, so that the user's comments stay."""
    lines = {"mesh": mesh_name, "mesh_derived": True}
    before = read_text(path, "scene file")
    after = tomli_w.dumps(lines) + _MESH_LINES.sub("", before)
    with suppress(tomli.TOMLDecodeError):
        if tomli.loads(after) == tomli.loads(before) | lines:
            with written_whole(path) as partial:
                partial.write_text(after, encoding="utf-8")
            return
    scene_file_content(path).model_copy(update=lines).write(path)
