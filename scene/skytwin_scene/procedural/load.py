"""The scene called `demo`: the synthetic town, built once and kept in the cache."""

import hashlib
from pathlib import Path

from skytwin_core.files.access import written_whole
from skytwin_core.files.array_cache import lock_of
from skytwin_core.files.file_cache import demo_entry
from skytwin_scene.scene import DEMO
from skytwin_scene.scene_file import SceneFile
from skytwin_scene.splats.formats.ply import write_ply


def demo_scene_file() -> Path:
    """Return the path of the town's scene.toml, building the town first if it is not cached."""
    path = demo_entry(_generator_digest()) / "scene.toml"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with lock_of(path.parent):
            if not path.exists():
                _build(path)
    return path


def _generator_digest() -> str:
    """Return a hash of the generator's source, so that an upgrade never shows a stale town."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _build(path: Path) -> None:
    import trimesh

    from skytwin_scene.procedural.build import build_town

    town = build_town()
    write_ply(path.with_name("splats.ply"), town.splats)
    with written_whole(path.with_name("mesh.ply")) as partial:
        trimesh.Trimesh(town.mesh.vertices_m, town.mesh.faces, process=False).export(partial)
    # The scene file goes last: its presence says that the rest is whole.
    SceneFile(
        name=DEMO,
        synthetic=True,
        splats="splats.ply",
        mesh="mesh.ply",
        georeference=town.georeference,
        sky=town.sky,
        landmarks=town.landmarks,
        objects=town.objects,
        outlines=town.outlines,
    ).write(path)
