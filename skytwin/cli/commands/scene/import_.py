"""`skytwin scene import`."""

import logging
import math
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from skytwin.cli.commands.scene.edit import run_editor
from skytwin.cli.commands.view import NoBrowserOption, PortOption
from skytwin_core.files.bundled import bundled
from skytwin_core.utils.errors import SkyTwinError

if TYPE_CHECKING:
    from skytwin_core.utils.arrays import Vec3
    from skytwin_scene.importers.report import ImportReport

log = logging.getLogger("skytwin")

_FILE, _TERRA = "A splat file", "A DJI Terra export"
_AXES = {"x": "1,0,0", "y": "0,1,0", "z": "0,0,1", "-x": "-1,0,0", "-y": "0,-1,0", "-z": "0,0,-1"}

_Source = Annotated[
    Path, Argument(metavar="SOURCE", help="A splat file, or the folder of a DJI Terra export.")
]
_Out = Annotated[Path, Option(metavar="DIR", help="The scene folder to make.")]
_UP = (
    "The direction that is up in the file: an axis such as `-y`, or X,Y,Z. By default it is found "
    "from the ground."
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
_TRIANGLES = "The share of the mesh's triangles to keep: 0.05 by default, 1 for all."
_FLOATERS = "Keep the stray clumps of splats in mid-air, which are otherwise removed."
_Triangles = Annotated[
    float | None, Option(metavar="SHARE", help=_TRIANGLES, rich_help_panel=_TERRA)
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
    no_mesh: _NoMesh = False,
    port: PortOption = None,
    no_browser: NoBrowserOption = False,
    triangles: _Triangles = None,
    keep_floaters: _KeepFloaters = False,
) -> None:
    """Make a scene from a splat file or a DJI Terra export. The source is only read.

    Example: `skytwin scene import garden.spz --out garden --scale`
    """
    from skytwin_core.utils.progress import printable
    from skytwin_scene.importers.importer import import_capture, import_survey
    from skytwin_scene.importers.terra.export import is_terra_export

    if is_terra_export(source):
        flags = {"up": up, "scale": scale, "between": between, "distance": distance}
        _refuse(flags | {"metres": metres}, "a DJI Terra export, which is upright and in metres")
        report = import_survey(source, out, _share(triangles), keep_floaters)
    else:
        file = _splat_file(source)
        _refuse({"triangles": triangles, "keep-floaters": keep_floaters}, "a splat file")
        if between or metres:
            _refuse({"scale": scale}, "a file whose scale is given")
        report = import_capture(file, out, _up(up), _metres_per_unit(between, distance, metres))
    for line in _report_lines(report, out, scale):
        echo(printable(line))
    if report.ground and report.ground.doubt:
        log.warning("Up is a guess, as %s. If it is wrong, give --up.", report.ground.doubt)
    scaled = report.ground is None or report.scale is not None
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


def _refuse(flags: dict[str, object], what: str) -> None:
    for name, value in flags.items():
        if value is not None and value is not False:
            raise SkyTwinError(f"--{name} does not apply to {what}. Leave it out.")


def _splat_file(source: Path) -> Path:
    from skytwin_scene.mesh.load import MESH_SUFFIXES
    from skytwin_scene.splats.formats.sog_files import META

    if (source / META).is_file():
        return source / META
    if source.is_dir():
        raise SkyTwinError(
            f"{source}: not a DJI Terra export, which holds 3dgs_ply or terra_ply. Give that "
            "folder, or a splat file. SkyTwin does not reconstruct scenes from photographs."
        )
    if source.suffix.lower() in {".toml", *MESH_SUFFIXES} - {".ply"}:
        raise SkyTwinError(f"{source}: not a splat file. It needs no import: give it to --scene.")
    return source


def _share(triangles: float | None) -> float:
    from skytwin_scene.importers.importer import TRIANGLE_SHARE

    if triangles is not None and not 0 < triangles <= 1:
        raise SkyTwinError(f"--triangles {triangles:g}: give a share above 0 and up to 1.")
    return triangles or TRIANGLE_SHARE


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


def _report_lines(report: "ImportReport", out: Path, scale_follows: bool) -> Iterator[str]:
    from skytwin_scene.importers.importer import PREVIEW

    if splats := report.splats:
        floaters = "" if report.ground else f" and {splats.floaters:,} in floaters"
        yield f"Splats   {splats.kept:,}, after dropping {splats.broken:,} broken{floaters}"
    if report.turn_deg is not None:
        yield f"Aligned  turned by {report.turn_deg:.3f}°, from their own north to the grid's"
    if mesh := report.mesh:
        counts = f"{len(mesh.mesh.faces):,} of {mesh.original_count:,} triangles"
        yield f"Mesh     {counts}, within {mesh.error_m:.2f} m of the original"
    if ground := report.ground:
        up = ",".join(f"{round(part, 4) + 0:g}" for part in ground.up)
        yield f"Up       {up} in the file; {ground.share:.0%} of its surface is on the ground"
        scale = f"{report.scale:.6g} m a unit" if report.scale else "none yet, so no scores"
        if not scale_follows:
            yield f"Scale    {scale}"
    if report.splats:
        yield "Sky      none, so black. Add a [sky] to scene.toml: see"
        yield f"         {bundled('docs/reference/importing.md')}"
    yield f"Preview  {out / PREVIEW}"
