"""Saving changes to a scene's landmarks, objects and outlines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.load import open_scene
from skytwin_scene.mesh.gltf.up import gltf_up
from skytwin_scene.mesh.load import read_mesh
from skytwin_scene.procedural.load import demo_scene_file
from skytwin_scene.scene import DEMO, Scene
from skytwin_scene.scene_file import SceneFile, read_scene_file, update_scene_file
from skytwin_scene.splats.formats.sog_files import META


@dataclass(frozen=True)
class Change:
    """One edit to an annotation. An addition has no `before`, and a deletion no `after`."""

    key: str
    """The scene file's list that it is in."""
    before: Landmark | Outline | None
    after: Landmark | Outline | None


def open_for_editing(source: str | Path) -> Scene:
    """Open a scene. A lone splat or mesh file is opened through its scene file, if it has one."""
    if source == DEMO:
        raise SkyTwinError(
            "demo: the built-in scene cannot be changed. Copy its folder, "
            f"{demo_scene_file().parent}, and edit the copy."
        )
    scene = open_scene(source)
    path = scene_file_for(scene)
    if Path(scene.source) == path or not path.exists():
        return scene
    if not _refers_to(path, Path(scene.source)):
        raise SkyTwinError(
            f"{path}: annotations of {source} would be saved here, but it is another file. "
            "Move or rename one of the two."
        )
    return read_scene_file(path)


def scene_file_for(scene: Scene) -> Path:
    """Return where annotations are saved: the scene's own file, or a new one beside its files."""
    source = Path(scene.source)
    if source.is_dir():
        return source / "scene.toml"
    if source.suffix.lower() == ".toml":
        return source
    folder_file = source.with_name("scene.toml")
    if source.name.lower() == META or _refers_to(folder_file, source):
        return folder_file
    return source.with_name(f"{scene.name}.toml")


def save_annotations(scene: Scene, changes: Sequence[Change]) -> Scene:
    """Make the changes in what is on disk now, and return the scene as it then is.

    No other file is touched. An entry that was changed both here and on disk is kept both ways.
    """
    path = scene_file_for(scene)
    now = open_for_editing(scene.source)
    if _frame_of(now) != _frame_of(scene):
        raise SkyTwinError(
            f"{path}: the scene has been rescaled or given other files since it was opened, so "
            "these points may no longer fit. Nothing was saved. Start the editor again."
        )
    keys = "landmarks", "objects", "outlines"
    lists = {key: _changed(getattr(now, key), key, changes) for key in keys}
    if path.exists():
        update_scene_file(path, lists)
    else:
        _new_scene_file(now, path).model_copy(update=lists).write(path)
    return read_scene_file(path)


def _refers_to(scene_file: Path, part: Path) -> bool:
    try:
        scene = read_scene_file(scene_file)
    except SkyTwinError:
        return False
    return any(path and path.resolve() == part for path in (scene.splats_path, scene.mesh_path))


def _frame_of(scene: Scene) -> Path | None:
    """Return the file that defines the scene's frame.

    Rescaling gives a scene new files, and so a new frame. Deriving a mesh does not.
    """
    path = scene.splats_path or scene.mesh_path
    return path and path.resolve()


def _changed(
    on_disk: Sequence[Landmark | Outline], key: str, changes: Sequence[Change]
) -> tuple[Landmark | Outline, ...]:
    entries = list(on_disk)
    for change in (each for each in changes if each.key == key):
        new = [change.after] if change.after else []
        if change.before in entries:
            place = entries.index(change.before)
            entries[place : place + 1] = new
        elif change.after not in on_disk:
            entries += new
    return tuple(entries)


def _new_scene_file(scene: Scene, path: Path) -> SceneFile:
    """Return a scene file that lists all that a HUGE-Bench folder or a lone file holds."""
    splats, mesh = (
        part.relative_to(path.parent).as_posix() if part else None
        for part in (scene.splats_path, scene.mesh_path)
    )
    up = scene.mesh_up
    if up is None and scene.mesh_path:
        up = gltf_up(scene.mesh_path, read_mesh(scene.mesh_path))
    return SceneFile(
        name=scene.name,
        splats=splats,
        mesh=mesh,
        mesh_up=up or "z",
        georeference=scene.georeference,
    )
