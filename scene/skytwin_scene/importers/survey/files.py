"""Finding a survey's files, and the reader for each."""

from collections.abc import Iterator
from pathlib import Path

from skytwin_scene.importers.kinds import LAS_SUFFIXES, SURVEY_KINDS, TIFF_SUFFIXES
from skytwin_scene.importers.survey.geotiff import open_geotiff
from skytwin_scene.importers.survey.gltf import open_gltf_survey
from skytwin_scene.importers.survey.las import open_las
from skytwin_scene.importers.survey.obj import open_obj
from skytwin_scene.importers.survey.parts import Material, MeshBlock, SurveyFile
from skytwin_scene.importers.survey.ply import open_ply_survey
from skytwin_scene.importers.survey.sidecars import reference_beside
from skytwin_scene.mesh.gltf.document import GLTF_SUFFIXES, holds_gltf_splats
from skytwin_scene.mesh.load import MESH_SUFFIXES, read_mesh
from skytwin_scene.splats.formats.ply import holds_mesh, holds_point_cloud

_IN_A_FOLDER = (
    "odm_georeferencing/odm_georeferenced_model.la[sz]",
    "odm_texturing/odm_textured_model_geo.obj",
    "2_densification/point_cloud/[!.]*.la[sz]",
    "terra_obj/Block*/[!.]*.obj",
    "terra_las/[!.]*.la[sz]",
    "Block*/[!.]*.obj",
    "[!.]*.[lL][aA][sSzZ]",
)
"""Where OpenDroneMap, Pix4D and DJI Terra leave their results, and then a folder of tiles."""


def survey_files(source: Path) -> list[Path]:
    """Return the files of the survey that a file or a folder holds. Splats give none."""
    if source.is_dir():
        return next(filter(None, (sorted(source.glob(pattern)) for pattern in _IN_A_FOLDER)), [])
    suffix = source.suffix.lower()
    if suffix == ".ply":
        return [source] if holds_mesh(source) or holds_point_cloud(source) else []
    is_survey = suffix in (*SURVEY_KINDS, *MESH_SUFFIXES) and not holds_gltf_splats(source)
    return [source] if is_survey else []


def open_survey_file(path: Path, orthophoto: Path | None = None) -> SurveyFile:
    suffix = path.suffix.lower()
    if suffix in TIFF_SUFFIXES:
        return open_geotiff(path, orthophoto)
    readers = {".ply": open_ply_survey, ".obj": open_obj}
    readers |= dict.fromkeys(LAS_SUFFIXES, open_las) | dict.fromkeys(
        GLTF_SUFFIXES, open_gltf_survey
    )
    return readers.get(suffix, _open_plain_mesh)(path)


def _open_plain_mesh(path: Path) -> SurveyFile:
    def blocks() -> Iterator[MeshBlock]:
        mesh = read_mesh(path)
        yield MeshBlock(mesh.vertices_m, [Material(mesh.faces)])

    return SurveyFile(path, blocks, reference_beside(path), is_float64=False)
