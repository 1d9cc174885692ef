"""`skytwin view`."""

import time
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option
from typing_extensions import Unpack

from skytwin.cli.options import inputs

_PORT = "The port to serve the page on. By default 8080, or the next free one."
_NO_BROWSER = "Print the page's address, and do not open a browser."
_HOST = "The address to listen on. On any but a loopback address, the viewer asks for a token."
_SPLATS = "The most splats to send to the browser. A larger scene is shown in less detail."
_RENDER = (
    "Who draws the splats. With `auto`, the browser does while the camera moves and the server "
    "does at rest, but a browser with no GPU gets only the server's frames."
)
_POLICY = (
    "Offer this policy in the viewer, to fly on from any step of an episode or to probe it. It "
    "takes what `fly --policy` takes. Repeat it for several."
)
_PRESENT = "Play the episodes in a loop, with captions and no controls."
_OUT = "The folder to record the flights of --policy in."
_RERUN = "Open Rerun's viewer in place of SkyTwin's own. It needs the `rerun` extra."

ViewOption = Annotated[bool, Option("--view", help="Follow the flight in the browser.")]
PortOption = Annotated[int | None, Option("--port", metavar="N", min=0, max=65535, help=_PORT)]
NoBrowserOption = Annotated[bool, Option("--no-browser", help=_NO_BROWSER)]
HostOption = Annotated[str, Option("--host", metavar="ADDRESS", help=_HOST)]
SplatsOption = Annotated[
    int, Option("--splats", metavar="N", min=1000, max=10_000_000, help=_SPLATS)
]
RenderOption = Annotated[Literal["auto", "server", "browser"], Option("--render", help=_RENDER)]
PoliciesOption = Annotated[list[str] | None, Option("--policy", metavar="P", help=_POLICY)]
PresentOption = Annotated[bool, Option("--present", help=_PRESENT)]

HOST = "127.0.0.1"
SPLATS = 1_500_000


@inputs.with_load_flags()
def view(
    paths: inputs.PathsArgument,
    *,
    rules: inputs.RulesOption = None,
    radius: inputs.RadiusOption = None,
    policy: PoliciesOption = None,
    out: Annotated[Path, Option(metavar="DIR", help=_OUT)] = Path("branches"),
    port: PortOption = None,
    host: HostOption = HOST,
    splats: SplatsOption = SPLATS,
    render: RenderOption = "auto",
    no_browser: NoBrowserOption = False,
    present: PresentOption = False,
    rerun: Annotated[bool, Option("--rerun", help=_RERUN)] = False,
    **flags: Unpack[inputs.LoadFlags],
) -> None:
    """Replay recorded flights in their 3D scene, in the browser.

    Each folder is a run. Other runs' flights of the same task appear as ghosts.

    Example: `skytwin view rollouts --scenes data_3d --stages stage_annotations`
    """
    from skytwin.cli import view_server
    from skytwin_replay.readers.base import LoadOptions
    from skytwin_replay.runs.run import load_run
    from skytwin_viewer.app.options import Options
    from skytwin_viewer.model.catalog import Catalog

    if rerun:  # Without the extra this fails, which is better known before a large run is read.
        from skytwin.cli import view_rerun

    began_s = time.time()
    groups = [[path] for path in paths if path.is_dir()]
    if loose := [path for path in paths if not path.is_dir()]:
        groups.append(loose)
    chosen = inputs.read_rules(rules, radius)
    runs = inputs.open_runs(groups, chosen, each_needed=False, **flags)
    skipped, branching = False, None
    for run in runs:
        if inputs.is_still_empty(run):
            inputs.log.info(
                "%s is empty. Its episodes will appear as they are written.", run.paths[0]
            )
        else:
            inputs.report_problems(run)
            skipped |= bool(run.skipped)
    if policy and not present:
        given = {name: flags.get(name) for name in ("scene", "scenes", "stages", "tasks")}
        passed_on = [f"--{name}={value}" for name, value in given.items() if value]
        branching = view_server.branching(policy, out, passed_on)
        if not any(out.resolve().is_relative_to(path.resolve()) for path in paths):
            first = runs[0].options
            options_of_flights = LoadOptions(first.scenes, first.stages, first.tasks, chosen)
            runs.append(load_run([out], options_of_flights))
    options = Options(host, port, splats, branching, present, render)
    if rerun:
        view_rerun.serve(runs, options, not no_browser)
    else:
        view_server.serve(Catalog(runs, began_s), options, not no_browser)
    raise Exit(1 if skipped else 0)
