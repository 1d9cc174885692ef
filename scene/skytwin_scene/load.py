"""Opening a scene from any of the files and folders that can hold one."""

from dataclasses import replace
from pathlib import Path

from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.folder import is_huge_bench_scene, read_huge_bench_scene
from skytwin_scene.importers.kinds import SURVEY_KINDS, refuse_unread_kind
from skytwin_scene.mesh.gltf.document import GLTF_SUFFIXES, holds_gltf_splats
from skytwin_scene.mesh.gltf.up import MeshUp
from skytwin_scene.mesh.load import MESH_SUFFIXES
from skytwin_scene.procedural.load import demo_scene_file
from skytwin_scene.scene import DEMO, Scene
from skytwin_scene.scene_file import read_scene_file
from skytwin_scene.splats.formats.ply import holds_mesh
from skytwin_scene.splats.formats.sog_files import META
from skytwin_scene.splats.formats.streamed_sog import LOD_META
from skytwin_scene.splats.source import UNREAD_SUFFIXES, open_source, sog_index

_SPLAT_SUFFIXES = (".splat", ".spz", ".sog")
_INDEXES = (META, LOD_META)
SCENE_SUFFIXES = (".toml", *MESH_SUFFIXES, *_SPLAT_SUFFIXES)

_CHOICES = (
    "Give a scene folder, a scene.toml, a splat file (.ply, .splat, .spz, .sog or .glb), "
    "a mesh file, or `demo`."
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
    if index := sog_index(folder):
        return _open_file(index)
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
        name = whole.parent.name if path.name.lower() in _INDEXES else path.stem
        return Scene(name, str(whole), splats_path=whole)
    if suffix in MESH_SUFFIXES:
        up: MeshUp | None = None if suffix in GLTF_SUFFIXES else "z"
        return Scene(path.stem, str(whole), mesh_path=whole, mesh_up=up)
    if suffix in SURVEY_KINDS:
        raise SkyTwinError(
            f"{path}: this is {SURVEY_KINDS[suffix]}. Make a scene from it with "
            "`skytwin scene import`."
        )
    refuse_unread_kind(path)
    raise SkyTwinError(f"{path}: not a kind of file that SkyTwin reads as a scene. {_CHOICES}")


def _holds_splats(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".ply":
        return not holds_mesh(path)
    is_named_so = suffix in _SPLAT_SUFFIXES + UNREAD_SUFFIXES or path.name.lower() in _INDEXES
    return is_named_so or holds_gltf_splats(path)
