"""`skytwin probe`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from skytwin.cli.options import inputs, outputs

_PATHS = "A run, or episodes: SkyTwin's own, or a benchmark's rollouts. PATH#NAME picks some."
_POLICY = "The policy to ask: anything that `fly` takes. One that an episode names is never loaded."
_INTERFACE = "As for `fly`. By default the one that the policy was written for, or the episode's."
_BUDGET = "The most queries to send to the policy."
_STEP = "Probe only this step of one episode: each input changed, and where the policy looks."
_SEED = "The seed of the policy's random numbers."
_TIMEOUT = "How many seconds the policy may take for each answer, as for `fly`."
_WARM_UP = "How many seconds it may take to reset, and a model for its first answer, as for `fly`."
_OUT = "The folder to keep the result in. By default `probes`, in or beside the first path."


def probe(
    paths: Annotated[list[str], Argument(metavar="PATH...", help=_PATHS)],
    policy: Annotated[str, Option(metavar="P", help=_POLICY)],
    scene: inputs.SceneOption = None,
    budget: Annotated[int, Option(metavar="N", help=_BUDGET, min=1)] = 500,
    step: Annotated[int | None, Option(metavar="N", help=_STEP, min=0)] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help=_OUT)] = None,
    json: inputs.JsonOption = None,
    force: outputs.ForceOption = False,
    interface: Annotated[str | None, Option(metavar="I", help=_INTERFACE)] = None,
    seed: Annotated[int, Option(metavar="N", help=_SEED, min=0)] = 0,
    timeout: Annotated[float | None, Option(metavar="S", help=_TIMEOUT)] = None,
    warm_up: Annotated[float | None, Option(metavar="S", help=_WARM_UP)] = None,
    scenes: inputs.ScenesOption = None,
    stages: inputs.StagesOption = None,
    tasks: inputs.TasksOption = None,
) -> None:
    """Find out why a policy fails, by asking it again with one thing changed.

    Example: `skytwin probe runs/first --policy my_policy.py:Policy`
    """
    from skytwin.api.loading import load_options
    from skytwin.api.probing import open_addresses, probe_and_keep, probe_request
    from skytwin.cli.output.probe import print_probe
    from skytwin_core.utils.validation import plain

    outputs.check_json(json, force)
    request = probe_request(policy, interface, budget, seed, timeout, warm_up)
    run = open_addresses(
        paths, load_options(scene=scene, scenes=scenes, stages=stages, tasks=tasks)
    )
    result, kept = probe_and_keep(request, run, step, out, force)
    if json:
        outputs.write_json(json, plain(result), force, outputs.files_of([run]))
    print_probe(result, kept.path, is_whole=step is None)
    for line in inputs.skipped_lines(run.skipped):
        inputs.log.warning("Skipped: %s", line)
    raise Exit(int(bool(run.skipped) or not result.finished))
