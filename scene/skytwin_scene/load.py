"""Opening a scene from any of the files and folders that can hold one."""

from dataclasses import replace
from pathlib import Path

from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.folder import is_huge_bench_scene, read_huge_bench_scene
from skytwin_scene.mesh.load import MESH_SUFFIXES
from skytwin_scene.procedural.load import DEMO, demo_scene_file
from skytwin_scene.scene import Scene
from skytwin_scene.scene_file import read_scene_file
from skytwin_scene.splats.formats.ply import holds_mesh
from skytwin_scene.splats.formats.sog_files import META
from skytwin_scene.splats.source import UNREAD_SUFFIXES, open_source

_SPLAT_SUFFIXES = (".splat", ".spz", ".sog")
SCENE_SUFFIXES = (".toml", *MESH_SUFFIXES, *_SPLAT_SUFFIXES)

_CHOICES = (
    "Give a scene folder, a scene.toml, a splat file (.ply, .splat, .spz or .sog), a mesh file, "
    "or `demo`."
)


def open_scene(source: str | Path) -> Scene:
    """Open a scene folder, a `scene.toml`, a splat file, a mesh file, or `"demo"`."""
    if source == DEMO:
        return replace(read_scene_file(demo_scene_file()), source=DEMO)
    path = expanded(source)
    if not path.exists():
        raise SkyTwinError(f"{path}: no such scene. {_CHOICES}")
    return _open_folder(path) if path.is_dir() else _open_file(path)


def _open_folder(folder: Path) -> Scene:
    if (folder / "scene.toml").is_file():
        return read_scene_file(folder / "scene.toml")
    if is_huge_bench_scene(folder):
        return read_huge_bench_scene(folder)
    if (folder / META).is_file() and any(folder.glob("*.webp")):
        return _open_file(folder / META)
    raise SkyTwinError(
        f"{folder}: it holds no scene.toml, and is not a HUGE-Bench scene folder. {_CHOICES} "
        "For a folder of several scenes, use --scenes."
    )


def _open_file(path: Path) -> Scene:
    suffix, whole = path.suffix.lower(), path.resolve()
    if suffix == ".toml":
        return read_scene_file(path)
    if _holds_splats(path):
        open_source(path)  # It is all that this scene has, so say at once if it cannot be read.
        name = whole.parent.name if path.name.lower() == META else path.stem
        return Scene(name, str(whole), splats_path=whole)
    if suffix in MESH_SUFFIXES:
        return Scene(path.stem, str(whole), mesh_path=whole)
    raise SkyTwinError(f"{path}: not a kind of file that SkyTwin reads as a scene. {_CHOICES}")


def _holds_splats(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".ply":
        return not holds_mesh(path)
    return suffix in _SPLAT_SUFFIXES + UNREAD_SUFFIXES or path.name.lower() == META
