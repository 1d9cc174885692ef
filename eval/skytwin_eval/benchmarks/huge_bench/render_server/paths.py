"""The paths that a client's request may name: the scene to read, and the picture to write."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from string import Formatter

from skytwin_core.files.access import expanded
from skytwin_core.files.outputs import Output, OutputKind
from skytwin_core.files.png import is_our_png
from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.benchmarks.huge_bench.render_server.render import Locate
from skytwin_replay.episode.scene_resolver import SceneResolver

log = logging.getLogger("skytwin")

_GUIDES_OUT_DIR = "rollout_outputs"
_RENDER = OutputKind("a picture", "`out_path`", is_our_png)


def by_template(template: str) -> Locate:
    """Return a function that finds a scene by filling in a path's `{env_id}` and `{task_id}`."""
    try:
        fields = {field for _, field, _, _ in Formatter().parse(template) if field is not None}
    except ValueError:
        fields = {""}
    if not fields <= {"env_id", "task_id"}:
        raise SkyTwinError(f"--ply_template {template}: only {{env_id}} and {{task_id}} may vary.")
    if not (fixed := folder_of(template)).is_dir():
        raise SkyTwinError(f"{fixed}: no such folder. Check --ply_template.")

    def locate(env_id: str, task_id: str) -> Path:
        names = {"env_id": env_id, "task_id": task_id}
        for field in fields:
            if not re.fullmatch(r"[^./\\][^/\\]*", names[field]):
                raise SkyTwinError(f"`{field}` must be a plain name, such as a folder's.")
        path = expanded(template.format(**names))
        if not path.exists():
            raise SkyTwinError(f"ply not found: {path}")
        return path

    return locate


def by_name(scenes: SceneResolver) -> Locate:
    """Return a function that finds the scene whose name is the `env_id`."""

    def locate(env_id: str, task_id: str) -> str:
        scene = scenes.find(env_id, None)
        if scene is None:
            raise SkyTwinError(f"{scenes.folder} holds no scene named {env_id}. Check --scenes.")
        return scene.source

    return locate


def folder_of(template: str) -> Path:
    """Return the folder at the start of a template, which is the same for every scene."""
    return expanded(f"{template.partition('{')[0]}_").parent


def usual_folders(scenes: Path | None) -> list[Path]:
    """Return the folders in which the rollout script usually asks for its pictures.

    They go beneath its `--out_dir`. That is `./outputs` by default, and beside the folder of scenes
    in the benchmark's guide.
    """
    beside = [scenes.absolute().parent / _GUIDES_OUT_DIR] if scenes else []
    return [Path(), *beside]


class PictureWriter:
    """Writes PNG files, and only beneath its folders, wherever links and `..` lead."""

    def __init__(self, folders: Sequence[Path], force: bool = False) -> None:
        self._force = force
        self.folders = [Path(os.path.realpath(expanded(folder))) for folder in folders]
        self._hinted = False
        for folder in self.folders:
            if folder.is_file():
                raise SkyTwinError(f"{folder}: this is a file. --allow takes a folder.")

    def checked(self, out_path: str) -> Path:
        """Return the real path of a requested picture, or raise an error if it is not allowed."""
        path = Path(os.path.realpath(out_path))
        if not any(path.parent.is_relative_to(folder) for folder in self.folders):
            raise SkyTwinError(
                f"{out_path} is not beneath {' or '.join(map(str, self.folders))}. Start the "
                "server with --allow and the rollout script's --out_dir."
            )
        if path.suffix.lower() != ".png":
            raise SkyTwinError(f"{out_path}: the server writes only .png files.")
        # The rollout script makes the folder first, so it must have made it somewhere else.
        if not (Path(out_path).is_absolute() or path.parent.exists() or self._hinted):
            self._hinted = True
            log.warning(
                "%s is taken to be in %s. If the client finds no picture, start both in one "
                "folder, or give it an absolute --out_dir.",
                out_path,
                Path.cwd(),
            )
        return path

    def write(self, path: Path, png: bytes) -> None:
        if path.exists() and not path.is_file():  # A pipe would block the server.
            raise SkyTwinError(f"{path}: it exists, and is not a file.")
        with Output(path, _RENDER, self._force).written() as partial:
            partial.write_bytes(png)
