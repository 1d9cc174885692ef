"""`skytwin export`."""

import importlib
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from skytwin.commands import inputs
from skytwin.exports import FORMATS, Choices
from skytwin_scene.errors import SkyTwinError

_TO = "A film (.mp4), a report (.html), a Rerun recording (.rrd), a track (.csv) or an .mcap."


def export(
    paths: inputs.PathsArgument,
    to: Annotated[Path, Option(metavar="FILE", help=_TO)],
    scene: inputs.SceneOption = None,
    scenes: inputs.ScenesOption = None,
    stages: inputs.StagesOption = None,
    tasks: inputs.TasksOption = None,
    rules: inputs.RulesOption = None,
    radius: inputs.RadiusOption = None,
    camera: Annotated[Literal["chase", "orbit"], Option(help="Of a film.")] = "chase",
    draft: Annotated[bool, Option("--draft", help="A small, quick film.")] = False,
) -> None:
    """Make a film, a report, a Rerun recording, a CSV track or an episode file.

    Example: `skytwin export flights/orbit-h-0.mcap --to orbit.mp4`
    """
    from skytwin_scene.files import written_whole

    if to.suffix.lower() not in FORMATS:
        raise SkyTwinError(f"{to}: the name given to --to must end in {', '.join(FORMATS)}.")
    module = importlib.import_module(f"skytwin.exports.{FORMATS[to.suffix.lower()]}")
    groups = [[path] for path in paths]
    runs = inputs.open_runs(groups, scene, scenes, stages, tasks, inputs.read_rules(rules, radius))
    inputs_ = {file for run in runs for source in run.sources for file in source.files}
    if to.exists() and any(file.exists() and to.samefile(file) for file in inputs_):
        raise SkyTwinError(f"{to}: this is one of the inputs. Give --to another file.")
    with written_whole(to) as file:
        module.export(runs, file, Choices(camera, draft))
    for run in runs:
        inputs.report_problems(run)
    print(to)
    raise Exit(1 if any(run.skipped for run in runs) else 0)
