"""`skytwin compare`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, echo

from skytwin.commands import gating, inputs
from skytwin_scene.errors import SkyTwinError

FORMAT = 1

log = logging.getLogger("skytwin")

_RunsArgument = Annotated[
    list[Path],
    Argument(metavar="RUN RUN...", help="Files or folders of episodes. The first is the baseline."),
]
_NO_PAIRS = (
    "no task in common with {}. Compare runs of the same tasks, and pass --tasks for AerialDojo's."
)


def compare(
    paths: _RunsArgument,
    json: inputs.JsonOption = None,
    junit: gating.JunitOption = None,
    gate: gating.GateOption = None,
    scene: inputs.SceneOption = None,
    scenes: inputs.ScenesOption = None,
    stages: inputs.StagesOption = None,
    tasks: inputs.TasksOption = None,
    rules: inputs.RulesOption = None,
    radius: inputs.RadiusOption = None,
    origin: inputs.OriginOption = None,
    heading: inputs.HeadingOption = None,
    reference: inputs.ReferenceOption = None,
) -> None:
    """Say what each later run fixed and broke, task by task.

    Example: `skytwin compare before after --scenes data_3d --stages stage_annotations`
    """
    from skytwin.tables import print_comparison
    from skytwin_replay import comparison
    from skytwin_replay.summary import summarise
    from skytwin_scene.validation import plain

    if len(paths) < 2:
        raise SkyTwinError("Give two or more runs to compare. For one, use `skytwin score`.")
    chosen = inputs.read_rules(rules, radius)
    gates = gating.Gating.of(gate, junit, chosen, json)
    with gates.reporting_errors():
        groups, logs = [[path] for path in paths], inputs.LogOptions(origin, heading, reference)
        runs = inputs.open_runs(groups, scene, scenes, stages, tasks, chosen, logs=logs)
    names = [run.name for run in runs]
    if len(set(names)) < len(names):
        names = [str(path) for path in paths]
    later = {n: comparison.compare(runs[0].results, runs[n].results) for n in range(1, len(runs))}
    problems = [f"{paths[n]}: {_NO_PAIRS.format(paths[0])}" for n in later if not later[n].pairs]
    if len(problems) == len(later):
        with gates.reporting_errors():
            raise SkyTwinError("\n".join(problems))
    gated = {n: gates.check(names[n], runs[n].results, runs[n].skipped, runs[0]) for n in later}
    if json:
        described = [
            {
                "name": name,
                "path": str(path),
                "summary": plain(summarise(run.results)),
                "skipped": [plain(skipped) for skipped in run.skipped],
            }
            for name, path, run in zip(names, paths, runs, strict=True)
        ]
        compared = [{"before": 0, "after": n} | plain(later[n]) | gated[n].as_json for n in later]
        content = {"format": FORMAT, "rules": plain(chosen), "runs": described}
        inputs.write_json(json, content | {"comparisons": compared}, runs)
    for n, item in later.items():
        print_comparison(names[0], names[n], item)
        echo()
    for name, run in zip(names, runs, strict=True):
        if run.skipped or any(result.notes for result in run.results):
            log.warning("In %s:", name)
            inputs.report_problems(run)
    for problem in problems:
        log.warning("%s", problem)
    incomplete = bool(problems) or any(run.skipped for run in runs)
    raise Exit(gates.conclude(*gated.values()) or int(incomplete))
