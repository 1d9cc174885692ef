"""`skytwin demo`."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
from skytwin_core.utils.system import collection_paused

if TYPE_CHECKING:
    from skytwin.cli.demo_process import DemoProcess
    from skytwin_replay.runs.run import Run
    from skytwin_scene.scene import Scene
    from skytwin_viewer.app.options import Options

log = logging.getLogger("skytwin")

_INTRODUCTION = "The town is synthetic. Twelve flights are scripted, and a small network flies six."
_SCORING = "skytwin_core.geometry", "skytwin_replay", "skytwin_scene.consistency"
"""Their kernels take several times longer to compile than to score one short flight uncompiled."""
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
    from skytwin.cli.demo_process import demo_process

    with demo_process(beside_viewer=not no_view) as process:
        log.info(_INTRODUCTION)
        with collection_paused():
            from skytwin.cli.demo_flights import demo_folder
            from skytwin_scene.load import open_scene

        scene = open_scene("demo")
        folder = out or demo_folder(scene)
        if no_view:
            _fly_and_print(scene, folder, process)
        else:
            from skytwin_viewer.app.options import Options

            options = Options(host, port, splats, render=render)
            _fly_and_view(scene, folder, process, options, not no_browser)
    if missing := _count_missing(folder):
        log.info("The demo lacks %d of its episodes. The same command flies them.", missing)


def _fly_and_print(scene: "Scene", folder: Path, process: "DemoProcess") -> None:
    """Score each episode while the next flies, as a first run spends much of its time compiling."""
    from skytwin.cli.options.inputs import report_problems
    from skytwin.cli.output.run import print_run
    from skytwin_replay.runs.summary import summarise

    missing = _count_missing(folder)
    process.wait_for_renderer()
    for path in _with_progress(process.fly(folder), missing):
        _load(scene, path)
    run = _load(scene, folder)
    report_problems(run)
    print_run(run, summarise(run.results))
    log.info("The episodes are in %s", folder)


def _fly_and_view(
    scene: "Scene", folder: Path, process: "DemoProcess", options: "Options", browser: bool
) -> None:
    """Open the viewer on a draft of the first episode, and fly the episodes behind the page."""
    from skytwin.cli.demo_flights import draft_of_first, episode_paths
    from skytwin.cli.demo_learner import POLICY
    from skytwin.cli.options.inputs import report_problems
    from skytwin_core.utils.jit import interpreted
    from skytwin_replay.runs.discover import files_under

    is_new, missing = not episode_paths(folder)[0].exists(), _count_missing(folder)
    with ExitStack() as draft, ExitStack() as until_compiled:
        if not files_under(folder):
            until_compiled.enter_context(interpreted(*_SCORING))
        if is_new:
            log.info("Flying the first episode…")
            draft.enter_context(draft_of_first(scene, folder))
        run = _load(scene, folder)
        report_problems(run)
        with collection_paused():
            from skytwin.cli import view_server
            from skytwin_viewer.model.catalog import Catalog

        def fly_the_rest() -> None:
            episodes = process.fly(folder, has_draft=is_new)
            until_compiled.close()
            for path in _with_progress(episodes, missing):
                log.debug("Recorded %s", path)
            log.info("The demo's episodes are all in %s", folder)

        branching = view_server.branching(["expert", POLICY], folder / "branches")
        options = replace(options, branching=branching)
        process.wait_for_renderer()
        # Stopping the viewer early is no failure: the next demo flies what is missing.
        with suppress(KeyboardInterrupt):
            view_server.serve(Catalog([run]), options, browser, fly_the_rest)


def _count_missing(folder: Path) -> int:
    from skytwin.cli.demo_flights import episode_paths

    return sum(not path.exists() for path in episode_paths(folder))


def _with_progress(episodes: Iterable[Path], count: int) -> Iterator[Path]:
    from skytwin_core.utils.progress import progress

    with progress("Flying the demo's episodes", count, quiet=not count) as advance:
        for path in episodes:
            advance(1)
            yield path


def _load(scene: "Scene", path: Path) -> "Run":
    from skytwin_replay.episode.scene_resolver import SceneResolver
    from skytwin_replay.episode.scoring_config import ScoringConfig
    from skytwin_replay.readers.base import LoadOptions
    from skytwin_replay.runs.run import load_run

    return load_run([path], LoadOptions(SceneResolver(scene), rules=ScoringConfig()))
