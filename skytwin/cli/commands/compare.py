"""`skytwin compare`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option
from typing_extensions import Unpack

from skytwin.cli.options import gates as gating
from skytwin.cli.options import inputs, outputs
from skytwin_core.utils.errors import SkyTwinError

if TYPE_CHECKING:
    from skytwin_replay.runs.run import Run

FORMAT = 1

log = logging.getLogger("skytwin")

_RUNS = "Two or more runs, each a file or a folder. The first is the baseline."
_GAPS = "Measure the distance between the two flights of this many tasks. Each reads two episodes."

_RunsArgument = Annotated[
    list[Path],
    Argument(metavar="RUN RUN...", help=_RUNS),
]


@inputs.with_load_flags("camera_pitch")
def compare(
    paths: _RunsArgument,
    json: inputs.JsonOption = None,
    junit: gating.JunitOption = None,
    force: outputs.ForceOption = False,
    gate: gating.GateOption = None,
    pool: gating.PoolOption = False,
    gaps: Annotated[int, Option(metavar="N", help=_GAPS, min=0)] = 50,
    *,
    rules: inputs.RulesOption = None,
    radius: inputs.RadiusOption = None,
    **flags: Unpack[inputs.LoadFlags],
) -> None:
    """Compare runs: say what each later run fixed and broke, task by task.

    Example: `skytwin compare before after --scenes data_3d --stages stage_annotations`
    """
    from skytwin.cli.output.comparison import print_matches, print_pooled
    from skytwin_replay.runs.comparison.run_pairs import matches_of, names_of, pooled_in

    if len(paths) < 2:
        raise SkyTwinError("Give two or more runs to compare. For one, use `skytwin score`.")
    chosen = inputs.read_rules(rules, radius)
    gates = gating.Gating.of(gate, junit, chosen, json, force)
    with gates.reporting_errors():
        groups = [[path] for path in paths]
        runs = inputs.open_runs(groups, chosen, **flags)
        names, matches = names_of(runs), [match.with_gaps(gaps) for match in matches_of(runs, pool)]
        problems = [match.problem for match in matches if match.problem]
        gates.check_names([match.after.run for match in matches])
        if not any(match.comparison.pairs for match in matches):
            raise SkyTwinError("\n".join(dict.fromkeys(problems)))
    gated = [
        gates.check(m.after.name, m.after.run.results, m.after.run.skipped, m.before.run)
        for m in matches
    ]
    if json:
        compared = [m.as_json() | gates.as_json(g) for m, g in zip(matches, gated, strict=True)]
        content = _described(runs, names) | {"comparisons": compared}
        outputs.write_json(json, content, force, outputs.files_of(runs))
    print_matches(matches)
    if pool:
        print_pooled(pooled_in(runs))
    for name, run in zip(names, runs, strict=True):
        if run.skipped or any(result.notes for result in run.results):
            log.warning("In %s:", name)
            inputs.report_problems(run)
    for problem in problems:
        log.warning("%s", problem)
    incomplete = bool(problems) or any(run.skipped for run in runs)
    raise Exit(gates.conclude(*gated) or int(incomplete))


def _described(runs: list["Run"], names: list[str]) -> dict[str, Any]:
    from skytwin.cli.commands.score import summaries_of
    from skytwin_core.utils.validation import plain
    from skytwin_replay.runs.summary import summarise

    described = [
        {
            "name": name,
            "path": str(run.paths[0]),
            "rules": plain(run.rules),
            **summaries_of(run, summarise(run.results)),
            "skipped": [plain(skipped) for skipped in run.skipped],
        }
        for name, run in zip(names, runs, strict=True)
    ]
    return {"format": FORMAT, "rules": plain(runs[0].rules), "runs": described}
