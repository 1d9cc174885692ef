"""`scene.toml`, which names a scene's parts."""

import os
from pathlib import Path

import tomli_w
from pydantic import BaseModel, ConfigDict

from skytwin_core.files.access import expanded, read_toml, written_whole
from skytwin_core.geometry.bounds import require_in_range
from skytwin_core.geometry.georeference import Georeference
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_scene.annotations import Landmark, Outline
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
    georeference: Georeference | None = None
    sky: Sky | None = None
    landmarks: tuple[Landmark, ...] = ()
    objects: tuple[Landmark, ...] = ()
    outlines: tuple[Outline, ...] = ()

    def write(self, path: Path) -> None:
        content = {"format": FORMAT} | self.model_dump(mode="json", exclude_defaults=True)
        with written_whole(path) as partial:
            partial.write_text(tomli_w.dumps(content), encoding="utf-8")


def scene_file_content(path: Path) -> SceneFile:
    """As it is written, for changing it and writing it back."""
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
