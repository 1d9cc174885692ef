"""`skytwin score`."""

from typer import Exit

from skytwin.commands import gating, inputs

FORMAT = 1


def score(
    paths: inputs.PathsArgument,
    json: inputs.JsonOption = None,
    junit: gating.JunitOption = None,
    gate: gating.GateOption = None,
    baseline: gating.BaselineOption = None,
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
    """Score episodes, and say why each failed.

    Example: `skytwin score rollouts --scenes data_3d --stages stage_annotations --json out.json`
    """
    from skytwin.tables import print_run
    from skytwin_replay.summary import summarise
    from skytwin_scene.validation import plain

    chosen = inputs.read_rules(rules, radius)
    gates = gating.Gating.of(gate, junit, chosen, json)
    with gates.reporting_errors():
        groups = [paths, *gates.baseline_paths(baseline)]
        logs = inputs.LogOptions(origin, heading, reference)
        run, *earlier = inputs.open_runs(groups, scene, scenes, stages, tasks, chosen, logs=logs)
    summary = summarise(run.results)
    gated = gates.check(run.name, run.results, run.skipped, *earlier)
    if json:
        content = {
            "format": FORMAT,
            "rules": plain(run.rules),
            "episodes": [plain(result) for result in run.results],
            "summary": plain(summary),
            "skipped": [plain(skipped) for skipped in run.skipped],
        }
        inputs.write_json(json, content | gated.as_json, [run, *earlier])
    print_run(run, summary)
    inputs.report_problems(run)
    raise Exit(gates.conclude(gated) or int(bool(run.skipped)))
