"""`scene.toml`, which names a scene's parts."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ConfigDict, PositiveFloat

from skytwin_core.files.access import expanded, read_text, read_toml, written_whole
from skytwin_core.geometry.bounds import require_in_range
from skytwin_core.geometry.georeference import Georeference
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.mesh.gltf.up import MeshUp
from skytwin_scene.scene import Scene
from skytwin_scene.sky import Sky

FORMAT = 1


class SceneFile(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: int = 1
    name: str | None = None
    synthetic: bool = False
    scaled: bool = True
    splats: str | None = None
    mesh: str | None = None
    mesh_derived: bool = False
    mesh_up: MeshUp = "z"
    mesh_rounding_m: PositiveFloat | None = None
    holes_unknown: bool = False
    splats_untrained: bool = False
    georeference: Georeference | None = None
    sky: Sky | None = None
    landmarks: tuple[Landmark, ...] = ()
    objects: tuple[Landmark, ...] = ()
    outlines: tuple[Outline, ...] = ()

    def write(self, path: Path) -> None:
        """Write a new file, replacing any that is there."""
        with written_whole(path) as partial:
            partial.write_text(_edited(f"format = {FORMAT}", SceneFile(), self), encoding="utf-8")


def update_scene_file(path: Path, changes: Mapping[str, object]) -> None:
    """Give keys of an existing file new values. The other lines and the comments are kept."""
    before = scene_file_content(path)
    text = _edited(read_text(path, "scene file"), before, before.model_copy(update=changes))
    with written_whole(path) as partial:
        partial.write_text(text, encoding="utf-8")
        shutil.copymode(path, partial)


def _edited(text: str, before: SceneFile, after: SceneFile) -> str:
    from skytwin_scene.scene_file_edit import edited_text  # Reading does not need tomlkit.

    old, new = (each.model_dump(mode="json", exclude_defaults=True) for each in (before, after))
    return edited_text(text, old, new)


def scene_file_content(path: Path) -> SceneFile:
    """Return what a scene file says, without opening the files that it names."""
    content = read_toml(path, "scene file")
    version = content.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise SkyTwinError(f"{path}: format {version} is newer than this SkyTwin. Upgrade SkyTwin.")
    return validated(SceneFile, content, path)


def read_scene_file(path: Path) -> Scene:
    file = scene_file_content(path)
    if file.georeference:
        file.georeference.check(path)
    require_in_range(path, [place.position_m for place in file.landmarks + file.objects])
    require_in_range(path, [point_m for outline in file.outlines for point_m in outline.points_m])
    return Scene(
        name=file.name or path.resolve().parent.name,
        source=str(path.resolve()),
        splats_path=_part(path, "splats", file.splats),
        mesh_path=_part(path, "mesh", file.mesh),
        georeference=file.georeference,
        sky=file.sky,
        landmarks=file.landmarks,
        objects=file.objects,
        outlines=file.outlines,
        synthetic=file.synthetic,
        scaled=file.scaled,
        mesh_derived=file.mesh_derived,
        mesh_up=file.mesh_up,
        mesh_rounding_m=file.mesh_rounding_m,
        holes_unknown=file.holes_unknown,
        splats_untrained=file.splats_untrained,
    )


def _part(scene_file: Path, key: str, name: str | None) -> Path | None:
    if name is None:
        return None
    path = scene_file.resolve().parent / expanded(name.replace("\\", "/"))
    # Unlike Path.is_file, this does not raise for a name that is too long.
    if not os.path.isfile(path):  # noqa: PTH113
        raise SkyTwinError(
            f"{scene_file}: `{key}` names {path}, which is not there. "
            "Correct the path, or remove the line to do without it."
        )
    return path
