"""`skytwin export`."""

import importlib
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from skytwin.commands import inputs
from skytwin.exports import FORMATS, Choices, Format
from skytwin_scene.errors import SkyTwinError

_PATHS = "Episodes, or folders that hold them. `PATH#NAME` picks from several."
_TO = "A film (.mp4), a report (.html), a Rerun recording (.rrd), a track (.csv) or an .mcap."
_CAMERA = "A film's camera; `chase` by default."


def export(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help=_PATHS)],
    to: Annotated[Path, Option(metavar="FILE", help=_TO)],
    scene: inputs.SceneOption = None,
    scenes: inputs.ScenesOption = None,
    stages: inputs.StagesOption = None,
    tasks: inputs.TasksOption = None,
    rules: inputs.RulesOption = None,
    radius: inputs.RadiusOption = None,
    origin: inputs.OriginOption = None,
    heading: inputs.HeadingOption = None,
    reference: inputs.ReferenceOption = None,
    camera_pitch: inputs.CameraPitchOption = None,
    camera: Annotated[Literal["chase", "orbit"] | None, Option(help=_CAMERA)] = None,
    draft: Annotated[bool, Option("--draft", help="A small, quick film.")] = False,
) -> None:
    """Make a film, a report, a Rerun recording, a CSV track or an episode file.

    Example: `skytwin export flights/orbit-h-0.mcap --to orbit.mp4`
    """
    from skytwin.exports import picking
    from skytwin_scene.files import written_whole

    kind = _format_of(to, film_flags={"--camera": camera, "--draft": draft})
    module = importlib.import_module(f"skytwin.exports.{kind.module}")
    picks = picking.grouped(paths, apart=kind.module == "film")
    groups = [picking.paths_of(group) for group in picks]
    chosen = inputs.read_rules(rules, radius)
    logs = inputs.LogOptions(origin, heading, reference, camera_pitch)
    runs = inputs.open_runs(groups, scene, scenes, stages, tasks, chosen, logs=logs)
    picking.refuse_to_overwrite(to, runs, [rules])
    runs = [picking.narrowed(run, group) for run, group in zip(runs, picks, strict=True)]
    if kind.holds_one:
        picking.require_one(runs, kind.what)
    with written_whole(to) as file:
        module.export(runs, file, Choices(camera or "chase", draft))
    for run in runs:
        inputs.report_problems(run)
    print(to)
    raise Exit(1 if any(run.skipped for run in runs) else 0)


def _format_of(to: Path, film_flags: dict[str, object]) -> Format:
    kind = FORMATS.get(to.suffix.lower())
    if kind is None:
        raise SkyTwinError(f"{to}: the name given to --to must end in {', '.join(FORMATS)}.")
    for flag, given in film_flags.items():
        if given and kind.module != "film":
            raise SkyTwinError(f"{flag} is for a film (.mp4), and {to} is {kind.what}. Remove it.")
    return kind
