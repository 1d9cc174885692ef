"""Digests of content. Unlike a file's date, they are the same in a copy and on another machine."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path

import skytwin_core
import skytwin_eval
import skytwin_hil
import skytwin_replay
import skytwin_scene
from skytwin_core.files.access import cache_dir, fingerprint, written_whole
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import progress
from skytwin_replay.runs.discover import files_under
from skytwin_scene.scene import Scene
from skytwin_scene.splats.source import source_files

_BLOCK_BYTES = 2**20
_REMEMBERED_FROM_BYTES = 2**24
_SLOW_FROM_BYTES = 2**30


def digest_of(value: object) -> str:
    """Return a digest of JSON-like data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def files_digest(paths: Iterable[Path]) -> str:
    """Return one digest of the files, and of everything that the folders hold."""
    files = (file for path in paths for file in files_under(path))
    return digest_of([file_digest(file) for file in files if "__pycache__" not in file.parts])


def file_digest(path: Path) -> str:
    if not path.is_file():
        return "absent"
    return _digest_at(path, fingerprint([path], path.stat().st_ctime_ns))


def scene_digest(scene: Scene) -> str:
    """Return a digest of a scene's files and settings, whatever their paths."""
    files = source_files(scene.splats_path) if scene.splats_path else []
    files += filter(None, [scene.mesh_path])
    where = ("source", "splats_path", "mesh_path")
    rest = {key: value for key, value in asdict(scene).items() if key not in where}
    # Stored runs have digests from before these settings, so they count only where they are set.
    for key in rest.keys() & {"mesh_up", "mesh_rounding_m", "holes_unknown", "splats_untrained"}:
        if rest[key] == getattr(Scene, key):
            del rest[key]
    return digest_of([files_digest(files), rest])


@cache
def code_digest() -> str:
    """Return SkyTwin's version with a digest of its code, which catches edits and new commits."""
    packages = (skytwin_eval, skytwin_hil, skytwin_replay, skytwin_scene, skytwin_core)
    folders = (Path(package.__path__[0]) for package in packages)
    files = (file for folder in folders for file in files_under(folder))
    code = files_digest(file for file in files if file.suffix in (".py", ".toml"))
    return f"{version('skytwin')}+{code}"


@lru_cache(maxsize=4096)
def _digest_at(path: Path, state: str) -> str:
    """Return a file's digest. That of a large file is cached until its `state` changes."""
    if path.stat().st_size < _REMEMBERED_FROM_BYTES:
        return _read(path)
    kept = cache_dir() / "digests" / state
    with suppress(OSError):
        return kept.read_text()
    digest = _read(path)
    with suppress(SkyTwinError), written_whole(kept) as partial:
        partial.write_text(digest)
    return digest


def _read(path: Path) -> str:
    digest, size_bytes = hashlib.sha256(), path.stat().st_size
    bar = progress(f"Noting what {path.name} holds", size_bytes, size_bytes < _SLOW_FROM_BYTES)
    with path.open("rb") as file, bar as advance:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
            advance(len(block))
    return digest.hexdigest()[:16]
