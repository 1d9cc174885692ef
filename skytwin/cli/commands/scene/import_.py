"""`skytwin scene import`."""

import logging
import math
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from skytwin.cli.commands.scene.edit import run_editor
from skytwin.cli.commands.view import NoBrowserOption, PortOption
from skytwin_core.utils.errors import SkyTwinError

if TYPE_CHECKING:
    from skytwin_core.utils.arrays import Vec3
    from skytwin_scene.importers.options import ImportOptions
    from skytwin_scene.importers.report import ImportReport

log = logging.getLogger("skytwin")

_FILE, _SURVEY, _TERRA = "Up, scale and place", "A survey", "A DJI Terra export"
_AXES = {"x": "1,0,0", "y": "0,1,0", "z": "0,0,1", "-x": "-1,0,0", "-y": "0,-1,0", "-z": "0,0,-1"}

_SOURCE = (
    "A point cloud (LAS, LAZ or PLY), a mesh (OBJ, glTF or PLY), a GeoTIFF surface model, a splat "
    "file, or the folder of a survey."
)
_Source = Annotated[Path, Argument(metavar="SOURCE", help=_SOURCE)]
_Out = Annotated[Path, Option(metavar="DIR", help="The scene folder to make.")]
_UP = (
    "The direction that is up in the file: an axis such as `-y`, or X,Y,Z. By default the "
    "format, the georeference or the ground shows it."
)
_SCALE = "Set the scale in the browser: click two points, and type the distance between them."
_BETWEEN = "Set the scale from two points, in the file's own coordinates. It needs --distance."
_DISTANCE = "The real distance between the points of --between, in metres."
_Up = Annotated[str | None, Option(metavar="AXIS", help=_UP, rich_help_panel=_FILE)]
_Scale = Annotated[bool, Option("--scale", help=_SCALE, rich_help_panel=_FILE)]
_Between = Annotated[
    tuple[str, str] | None, Option(metavar="X,Y,Z X,Y,Z", help=_BETWEEN, rich_help_panel=_FILE)
]
_Distance = Annotated[float | None, Option(metavar="M", help=_DISTANCE, rich_help_panel=_FILE)]
_Metres = Annotated[
    bool, Option("--metres", help="The file is in metres already.", rich_help_panel=_FILE)
]
_NoMesh = Annotated[bool, Option("--no-mesh", help="Do not derive a missing mesh from the splats.")]
_CRS = "The file's coordinate system, such as EPSG:32615, if it does not say or is wrong."
_OFFSET = "What to add to the file's coordinates to get those of its coordinate system."
_ORTHO = "The orthophoto that colours a surface model. By default, the one beside it."
_SPACING = (
    "The distance between the splats, in metres. By default the survey's own, or wider to make "
    "about 3 million."
)
_Crs = Annotated[str | None, Option(metavar="SYSTEM", help=_CRS, rich_help_panel=_FILE)]
_Offset = Annotated[str | None, Option(metavar="X,Y,Z", help=_OFFSET, rich_help_panel=_FILE)]
_Ortho = Annotated[Path | None, Option(metavar="FILE", help=_ORTHO, rich_help_panel=_SURVEY)]
_Spacing = Annotated[float | None, Option(metavar="M", help=_SPACING, rich_help_panel=_SURVEY)]
_TRIANGLES = (
    "The share of the mesh's triangles to keep, or 1 for all. By default about 500,000 triangles, "
    "or 0.05 of a DJI Terra export's."
)
_FLOATERS = "Keep the stray clumps of splats in mid-air, which are otherwise removed."
_Triangles = Annotated[
    float | None, Option(metavar="SHARE", help=_TRIANGLES, rich_help_panel=_SURVEY)
]
_KeepFloaters = Annotated[bool, Option("--keep-floaters", help=_FLOATERS, rich_help_panel=_TERRA)]


def import_scene(
    source: _Source,
    out: _Out,
    up: _Up = None,
    scale: _Scale = False,
    between: _Between = None,
    distance: _Distance = None,
    metres: _Metres = False,
    crs: _Crs = None,
    offset: _Offset = None,
    ortho: _Ortho = None,
    spacing: _Spacing = None,
    no_mesh: _NoMesh = False,
    port: PortOption = None,
    no_browser: NoBrowserOption = False,
    triangles: _Triangles = None,
    keep_floaters: _KeepFloaters = False,
) -> None:
    """Make a scene from a survey or from splats. The source is only read.

    Examples: `skytwin scene import model.laz --out park`,
    `skytwin scene import garden.spz --out garden --scale`
    """
    from skytwin.cli.commands.scene.import_report import report_lines
    from skytwin_core.utils.progress import printable
    from skytwin_scene.importers.options import ImportOptions
    from skytwin_scene.importers.terra.export import is_terra_export
    from skytwin_scene.importers.terra.importer import TRIANGLE_SHARE, import_terra

    if is_terra_export(source):
        flags = {"up": up, "scale": scale, "between": between, "distance": distance}
        _refuse(flags | {"metres": metres}, "a DJI Terra export, which is upright and in metres")
        _refuse({"crs": crs, "offset": offset, "ortho": ortho, "spacing": spacing}, "this export")
        report = import_terra(source, out, _share(triangles) or TRIANGLE_SHARE, keep_floaters)
    else:
        if between or metres:
            _refuse({"scale": scale}, "a file whose scale is given")
        if spacing is not None and not 0 < spacing < math.inf:
            raise SkyTwinError(f"--spacing {spacing:g}: give a distance above 0, in metres.")
        options = ImportOptions(
            up=_up(up),
            scale=_metres_per_unit(between, distance, metres),
            crs=crs,
            offset=None if offset is None else _point("--offset", offset),
            orthophoto=ortho,
            spacing_m=spacing,
            triangle_share=_share(triangles),
        )
        report = _import(source, out, options, keep_floaters)
    for line in report_lines(report, out, scale):
        echo(printable(line))
    scaled = report.framing is None or report.framing.scale is not None
    if scale and not scaled:
        scaled = _ask_for_scale(out, port, not no_browser)
    # After the scale, which decides how fine the mesh must be.
    if report.mesh is None and not no_mesh:
        _derive_mesh(out)
    where = shlex.quote(str(out))
    if not scaled:
        echo(printable(f"Next, measure a distance that you know: skytwin scene edit {where}"))
    else:
        echo(printable(f"Next: skytwin fly --scene {where} --task orbit-h --out runs/orbit"))


def _import(
    source: Path, out: Path, options: "ImportOptions", keep_floaters: bool
) -> "ImportReport":
    """Import a survey or a splat file, whichever the source is."""
    from skytwin_scene.importers.capture import import_capture
    from skytwin_scene.importers.kinds import TIFF_SUFFIXES
    from skytwin_scene.importers.survey.files import survey_files
    from skytwin_scene.importers.survey.importer import import_survey

    if source.suffix.lower() not in TIFF_SUFFIXES:
        _refuse({"ortho": options.orthophoto}, "anything but a GeoTIFF surface model")
    if files := survey_files(source):
        _refuse({"keep-floaters": keep_floaters}, "a point cloud, a mesh or a surface model")
        return import_survey(source, files, out, options)
    file = _splat_file(source)
    flags = {"triangles": options.triangle_share, "spacing": options.spacing_m}
    _refuse({**flags, "keep-floaters": keep_floaters}, "a splat file")
    return import_capture(file, out, options)


def _ask_for_scale(out: Path, port: int | None, browser: bool) -> bool:
    """Open the editor for the user to set a scale, and return whether one was set."""
    echo("In the editor, click two points and type their distance. The import then goes on.")
    scene = run_editor(out.absolute(), port, browser, importing=True)
    if scene.scaled and scene.splats is not None:
        low_m, high_m = scene.splats.bounds_m
        echo("Scale    set: the splats span {:.1f} × {:.1f} × {:.1f} m".format(*high_m - low_m))
    return scene.scaled


def _derive_mesh(out: Path) -> None:
    """Derive a mesh. The scene is complete by now, and stays so if this fails."""
    from skytwin_scene.load import open_scene
    from skytwin_scene.meshing import add_derived_mesh

    try:
        mesh = add_derived_mesh(open_scene(out.absolute())).mesh
    except SkyTwinError as error:
        log.warning("The scene has no mesh. %s", error)
        return
    assert mesh is not None
    echo(f"Mesh     {len(mesh.faces):,} triangles, derived from the splats")


def _refuse(flags: Mapping[str, object], what: str) -> None:
    for name, value in flags.items():
        if value is not None and value is not False:
            raise SkyTwinError(f"--{name} does not apply to {what}. Leave it out.")


def _splat_file(source: Path) -> Path:
    from skytwin_scene.importers.kinds import refuse_unread_kind
    from skytwin_scene.splats.source import sog_index

    if index := sog_index(source):
        return index
    if source.is_dir():
        raise SkyTwinError(
            f"{source}: no survey or splats were found in this folder. Give the point cloud, mesh, "
            "surface model or splat file itself. SkyTwin does not reconstruct scenes from "
            "photographs."
        )
    if source.suffix.lower() == ".toml":
        raise SkyTwinError(f"{source}: this is a scene. It needs no import: give it to --scene.")
    refuse_unread_kind(source)
    return source


def _share(triangles: float | None) -> float | None:
    if triangles is not None and not 0 < triangles <= 1:
        raise SkyTwinError(f"--triangles {triangles:g}: give a share above 0 and up to 1.")
    return triangles


def _up(text: str | None) -> "Vec3 | None":
    if text is None:
        return None
    x, y, z = _point("--up", _AXES.get(text.lower().removeprefix("+"), text))
    if not (length := math.hypot(x, y, z)):
        raise SkyTwinError(f"--up {text}: this is no direction. Give an axis such as -y, or X,Y,Z.")
    return x / length, y / length, z / length


def _metres_per_unit(
    between: tuple[str, str] | None, distance_m: float | None, metres: bool
) -> float | None:
    from skytwin_scene.importers.rescale import scale_between

    if between is None and distance_m is None:
        return 1.0 if metres else None
    if between is None or distance_m is None or metres:
        raise SkyTwinError("Give --between and --distance together, or --metres alone.")
    first, second = (_point("--between", text) for text in between)
    return scale_between(first, second, distance_m)


def _point(flag: str, text: str) -> "Vec3":
    try:
        x, y, z = map(float, text.strip("()[] ").split(","))
    except ValueError:
        x = y = z = math.nan
    if not math.isfinite(x + y + z):
        raise SkyTwinError(f"{flag} {text}: expected three numbers, as in 0.5,-2,1.")
    return x, y, z
