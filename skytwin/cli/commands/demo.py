"""`skytwin demo`."""

import logging
import signal
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from skytwin.cli.commands.view import (
    HOST,
    SPLATS,
    HostOption,
    NoBrowserOption,
    PortOption,
    RenderOption,
    SplatsOption,
)

log = logging.getLogger("skytwin")

_OUT = "The folder to record the episodes in. By default they go into SkyTwin's cache."
_NO_VIEW = "Print the scores, and do not open the viewer."


def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help=_OUT)] = None,
    no_view: Annotated[bool, Option("--no-view", help=_NO_VIEW)] = False,
    port: PortOption = None,
    host: HostOption = HOST,
    splats: SplatsOption = SPLATS,
    render: RenderOption = "auto",
    no_browser: NoBrowserOption = False,
) -> None:
    """Fly good and bad episodes in a synthetic town, and open the viewer.

    Example: `skytwin demo --out runs/demo`
    """
    from skytwin.cli.demo_flights import demo_folder, fly_demo
    from skytwin.cli.options.inputs import report_problems
    from skytwin.cli.output.run import print_run
    from skytwin_replay.episode.scene_resolver import SceneResolver
    from skytwin_replay.episode.scoring_config import ScoringConfig
    from skytwin_replay.readers.base import LoadOptions
    from skytwin_replay.runs.run import load_run
    from skytwin_replay.runs.summary import summarise
    from skytwin_scene.load import open_scene

    log.info("The town is synthetic. Twelve flights are scripted, and a small network flies six.")
    scene = open_scene("demo")
    folder = out or demo_folder(scene)
    _score_meanwhile(fly_demo(scene, folder))
    run = load_run([folder], LoadOptions(SceneResolver(scene), rules=ScoringConfig()))
    report_problems(run)
    if no_view:
        print_run(run, summarise(run.results))
    log.info("The episodes are in %s", folder)
    if not no_view:
        from skytwin.cli import view_server
        from skytwin.cli.demo_learner import POLICY
        from skytwin_viewer.app.options import Options
        from skytwin_viewer.model.catalog import Catalog

        branching = view_server.branching(["expert", POLICY], folder / "branches")
        options = Options(host, port, splats, branching, render=render)
        view_server.serve(Catalog([run]), options, not no_browser)


def _score_meanwhile(episodes: Iterable[Path]) -> None:
    """Score each episode on another core, as a first run spends a third of its time compiling."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from skytwin.api.scoring import score

    ignore_ctrl_c = signal.signal, (signal.SIGINT, signal.SIG_IGN)
    pool = ProcessPoolExecutor(1, get_context("spawn"), *ignore_ctrl_c)
    try:
        for path in episodes:
            pool.submit(score, path, scene="demo")
    finally:
        pool.shutdown(cancel_futures=True)
