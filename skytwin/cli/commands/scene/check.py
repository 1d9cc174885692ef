"""`skytwin scene check`."""

from typing import Annotated

from typer import Argument, Option, echo

from skytwin.cli.options import inputs, outputs

_TOLERANCE = (
    "How far apart splats and mesh may lie and still agree, in metres. By default 1, or less in a "
    "small scene."
)


def check(
    source: Annotated[str, Argument(metavar="S", help=inputs.SCENE_HELP)],
    json: inputs.JsonOption = None,
    tolerance: Annotated[float | None, Option(metavar="M", help=_TOLERANCE)] = None,
    force: outputs.ForceOption = False,
) -> None:
    """Measure where a scene's splats and mesh disagree.

    Example: `skytwin scene check demo`
    """
    from skytwin_core.utils.progress import printable
    from skytwin_scene.consistency.check import check_scene
    from skytwin_scene.consistency.report import as_json, in_words
    from skytwin_scene.load import open_scene

    outputs.check_json(json, force)
    scene = open_scene(source)
    agreement = check_scene(scene, tolerance)
    echo(printable("\n".join(in_words(agreement, scene))))
    if json:
        content = {"format": 1} | as_json(agreement, scene)
        outputs.write_json(json, content, force, outputs.files_of_scene(scene))
