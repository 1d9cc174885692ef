"""`skytwin scene mesh`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from skytwin.cli.options import inputs

_OUT = "Write a new scene folder that uses the same splats, and leave S as it is."
_CELL = "The size of the mesh's finest detail, in metres. By default 0.5, or less in a small scene."
_FORCE = "Use the derived mesh even if the scene has a mesh of its own. That file is kept."


def mesh(
    source: Annotated[str, Argument(metavar="S", help=inputs.SCENE_HELP)],
    out: Annotated[Path | None, Option(metavar="DIR", help=_OUT)] = None,
    cell: Annotated[float | None, Option(metavar="M", help=_CELL)] = None,
    force: Annotated[bool, Option("--force", help=_FORCE)] = False,
) -> None:
    """Derive a collision mesh from a scene's splats.

    Example: `skytwin scene mesh scenes/yard`
    """
    from skytwin_core.utils.progress import printable
    from skytwin_scene.load import open_scene
    from skytwin_scene.meshing import add_derived_mesh

    scene = add_derived_mesh(open_scene(source), cell, out, force)
    assert scene.mesh is not None
    echo(printable(f"Wrote {len(scene.mesh.faces):,} triangles to {scene.mesh_path}"))
    echo(printable(f"{scene.source} records the mesh as derived."))
    echo("It knows only what the splats show: glass, wires and unseen sides may be missing.")
