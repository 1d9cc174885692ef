"""`skytwin demo`."""

import logging
import signal
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from skytwin.commands.view import (
    HOST,
    SPLATS,
    HostOption,
    NoBrowserOption,
    PortOption,
    SplatsOption,
)

log = logging.getLogger("skytwin")


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the episodes here, not in the cache.")
    ] = None,
    no_view: Annotated[bool, Option("--no-view", help="Print the scores and stop.")] = False,
    port: PortOption = None,
    host: HostOption = HOST,
    splats: SplatsOption = SPLATS,
    no_browser: NoBrowserOption = False,
) -> None:
    """Fly good and bad episodes in a synthetic town, and open the viewer.

    Example: `skytwin demo --out runs/demo`
    """
    from skytwin.commands.inputs import report_problems
    from skytwin.tables.run import print_run
    from skytwin_hil.demo import demo_folder, fly_demo
    from skytwin_replay.readers.source import Lookup
    from skytwin_replay.rules import Rules
    from skytwin_replay.run import load_run
    from skytwin_replay.scenes import Scenes
    from skytwin_replay.summary import summarise
    from skytwin_scene.opening import open_scene

    log.info("The town is synthetic, and its flights and their faults are scripted.")
    scene = open_scene("demo")
    folder = out or demo_folder(scene)
    _score_meanwhile(fly_demo(scene, folder))
    run = load_run([folder], Scenes(scene), Lookup(), Rules())
    report_problems(run)
    if no_view:
        print_run(run, summarise(run.results))
    log.info("The episodes are in %s", folder)
    if not no_view:
        from skytwin import viewing
        from skytwin_viewer.library import Library
        from skytwin_viewer.options import Options

        branching = viewing.branching(["expert"], folder / "branches")
        viewing.serve(Library([run]), Options(host, port, splats, branching), not no_browser)


def _score_meanwhile(episodes: Iterable[Path]) -> None:
    """A first run spends a third of its time compiling the scorer, so another core does that."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from skytwin.scoring import score

    ignore_ctrl_c = signal.signal, (signal.SIGINT, signal.SIG_IGN)
    pool = ProcessPoolExecutor(1, get_context("spawn"), *ignore_ctrl_c)
    try:
        for path in episodes:
            pool.submit(score, path, scene="demo")
    finally:
        pool.shutdown(cancel_futures=True)
