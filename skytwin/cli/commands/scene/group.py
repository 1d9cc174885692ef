"""`skytwin scene`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer, echo

from skytwin.cli.commands.scene import check, edit, import_
from skytwin.cli.commands.scene import mesh as scene_mesh
from skytwin.cli.commands.usage import PlainHelpCommand, PlainHelpGroup
from skytwin.cli.options import inputs, outputs
from skytwin_core.utils.errors import SkyTwinError

if TYPE_CHECKING:
    from skytwin_scene.scene import Scene

app = Typer(
    cls=PlainHelpGroup,
    help="Import, inspect, edit or render a scene: the 3D twin of a place.",
    no_args_is_help=True,
)
app.command("import", cls=PlainHelpCommand)(import_.import_scene)
app.command(cls=PlainHelpCommand)(scene_mesh.mesh)
app.command(cls=PlainHelpCommand)(check.check)
app.command(cls=PlainHelpCommand)(edit.edit)
log = logging.getLogger("skytwin")

_MOST_NAMES = 10
_SceneArgument = Annotated[str, Argument(metavar="S", help=inputs.SCENE_HELP)]
_LOD = (
    "Render faster by merging distant splats into blobs up to this many pixels wide. By default "
    "none are merged."
)
_VIEWS = "A JSON list of the cameras to draw from, such as configs/views.json."
_PICTURES = "The folder to write a PNG file in, for each camera."
LodOption = Annotated[float | None, Option(metavar="PX", help=_LOD)]


@app.command(cls=PlainHelpCommand)
def info(
    source: _SceneArgument, json: inputs.JsonOption = None, force: outputs.ForceOption = False
) -> None:
    """List what a scene holds: its splats, its mesh and its named places.

    Example: `skytwin scene info demo`
    """
    from skytwin_core.utils.progress import printable
    from skytwin_scene.load import open_scene

    outputs.check_json(json, force)
    scene = open_scene(source)
    facts = _facts(scene)
    if json:
        outputs.write_json(json, {"format": 1} | facts, force, outputs.files_of_scene(scene))
    for key, value in facts.items():
        echo(printable(f"{key:<18}{_shown(value)}"))
    if not scene.scaled:
        log.warning("Its lengths are not metres, so it gives no scores. `scene edit` sets a scale.")


@app.command(cls=PlainHelpCommand)
def render(
    source: _SceneArgument,
    views: Annotated[Path, Option(metavar="FILE", help=_VIEWS)],
    out: Annotated[Path, Option(metavar="DIR", help=_PICTURES)],
    lod: LodOption = None,
    force: outputs.ForceOption = False,
) -> None:
    """Draw a scene from given cameras.

    Example, in a folder that `skytwin examples` made:
    `skytwin scene render demo --views configs/views.json --out pictures`
    """
    from skytwin_core.files.outputs import Output, OutputKind
    from skytwin_core.files.png import is_our_png, png_bytes
    from skytwin_core.utils.progress import printable, progress
    from skytwin_core.utils.text import count
    from skytwin_scene.load import open_scene
    from skytwin_scene.render import renderer_for
    from skytwin_scene.render.backend import announce_renderer
    from skytwin_scene.views_file import read_views

    cameras = read_views(views)
    kind = OutputKind("a picture", "--out", is_our_png)
    pictures = {name: Output(out / f"{name}.png", kind, force) for name in cameras}
    for picture in pictures.values():
        picture.check([views])
    scene = open_scene(source)
    renderer = renderer_for(scene, lod)
    if renderer is None:
        raise SkyTwinError(f"{source}: it has neither splats nor a mesh, so nothing can be drawn.")
    if scene.splats is None:
        log.warning("%s has no splats, so its mesh is drawn.", scene.name)
    else:
        announce_renderer()
    with progress("Rendering", len(cameras)) as advance:
        for name, camera in cameras.items():
            with pictures[name].written() as partial:
                partial.write_bytes(png_bytes(renderer.render([camera])[0]))
            advance(1)
    echo(printable(f"Wrote {count(len(cameras), 'picture')} to {out}"))


def _facts(scene: "Scene") -> dict[str, Any]:
    splats, mesh, georeference = scene.splats, scene.mesh, scene.georeference
    return {
        "name": scene.name,
        "synthetic": scene.synthetic,
        "scaled": scene.scaled,
        "splat_count": 0 if splats is None else len(splats),
        "splats_untrained": scene.splats_untrained,
        "dropped_splats": 0 if splats is None else splats.dropped_count,
        "sh_degree": None if splats is None else splats.sh_degree,
        "splat_bounds_m": None if splats is None else splats.bounds_m.tolist(),
        "triangle_count": len(mesh.faces) if mesh else 0,
        "mesh_derived": scene.mesh_derived,
        "holes_unknown": scene.holes_unknown,
        "mesh_bounds_m": mesh.bounds_m.tolist() if mesh else None,
        "crs": georeference.crs if georeference else None,
        "origin_m": list(georeference.origin_m) if georeference else None,
        "landmarks": [landmark.name for landmark in scene.landmarks],
        "objects": [item.name for item in scene.objects],
        "outlines": [outline.name for outline in scene.outlines],
    }


def _shown(value: Any) -> str:
    if isinstance(value, list) and len(value) > _MOST_NAMES:
        return f"{_shown(value[:_MOST_NAMES])} and {len(value) - _MOST_NAMES:,} more"
    if isinstance(value, list) and value:
        between = " to " if isinstance(value[0], list) else ", "
        return between.join(_shown(item) for item in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"
    return str(value or "none")
