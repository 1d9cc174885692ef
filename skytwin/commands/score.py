"""`skytwin score`."""

from typer import Exit

from skytwin.commands import inputs

FORMAT = 1


def score(
    paths: inputs.PathsArgument,
    json: inputs.JsonOption = None,
    scene: inputs.SceneOption = None,
    scenes: inputs.ScenesOption = None,
    stages: inputs.StagesOption = None,
    tasks: inputs.TasksOption = None,
    rules: inputs.RulesOption = None,
    radius: inputs.RadiusOption = None,
) -> None:
    """Score episodes, and say why each failed.

    Example: `skytwin score rollouts --scenes data_3d --stages stage_annotations --json out.json`
    """
    from skytwin.tables import print_run
    from skytwin_replay.summary import summarise
    from skytwin_scene.validation import plain

    chosen = inputs.read_rules(rules, radius)
    (run,) = inputs.open_runs([paths], scene, scenes, stages, tasks, chosen)
    summary = summarise(run.results)
    if json:
        content = {
            "format": FORMAT,
            "rules": plain(run.rules),
            "episodes": [plain(result) for result in run.results],
            "summary": plain(summary),
            "skipped": [plain(skipped) for skipped in run.skipped],
        }
        inputs.write_json(json, content, [run])
    print_run(run, summary)
    inputs.report_problems(run)
    raise Exit(1 if run.skipped else 0)
