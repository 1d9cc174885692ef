"""`skytwin scene edit`."""

import logging
from contextlib import suppress
from pathlib import Path
from time import sleep
from typing import TYPE_CHECKING, Annotated

from typer import Argument, echo

from skytwin.cli.commands.view import HOST, SPLATS, NoBrowserOption, PortOption, SplatsOption

if TYPE_CHECKING:
    from skytwin_scene.scene import Scene
    from skytwin_viewer.editor.server import Editor

log = logging.getLogger("skytwin")

_SCENE = "The scene: a scene folder, a scene.toml, a splat file or a mesh file."
_POLL_S = 0.5


def edit(
    source: Annotated[str, Argument(metavar="S", help=_SCENE)],
    port: PortOption = None,
    splats: SplatsOption = SPLATS,
    no_browser: NoBrowserOption = False,
) -> None:
    """Mark landmarks, outlines and roads in a scene, or set its scale, in the browser.

    Example: `skytwin scene edit garden`
    """
    run_editor(source, port, not no_browser, splats)


def run_editor(
    source: str | Path,
    port: int | None = None,
    browser: bool = True,
    splats: int = SPLATS,
    importing: bool = False,
) -> "Scene":
    """Serve until Ctrl-C, and return the scene as it was last saved.

    When `importing`, it also ends once the scene has a scale, and the unscaled copies are deleted.
    """
    from skytwin.cli.view_server import announce
    from skytwin_core.utils.progress import printable
    from skytwin_scene.annotations_edit import open_for_editing, scene_file_for
    from skytwin_viewer.app.options import Options
    from skytwin_viewer.editor.server import Editor

    scene = open_for_editing(source)
    with Editor(scene, Options(HOST, port, splats), importing) as editor:
        path = scene_file_for(scene)
        new = "" if path.exists() else ", a new file. From then on, give that to --scene"
        echo(printable(f"Saving writes {path}{new}."))
        with suppress(KeyboardInterrupt):
            announce(editor, HOST, browser, "editor")
            _wait(editor, until_scaled=importing)
        with editor.lock:  # A save that has begun is finished.
            return editor.state.scene


def _wait(editor: "Editor", until_scaled: bool) -> None:
    """Wait for Ctrl-C, or for a scale. With unsaved changes, Ctrl-C must be pressed twice."""
    warned_of = None
    while not (until_scaled and editor.state.scene.scaled):
        try:
            sleep(_POLL_S)
        except KeyboardInterrupt:
            changes, unfinished_m = unsaved = editor.state.changes, editor.state.unfinished_m
            if not (changes or unfinished_m) or unsaved == warned_of:
                raise
            warned_of = unsaved
            log.warning(
                "There are unsaved changes%s. Save them, or press Ctrl-C again to drop them.",
                ", including an unfinished outline" if unfinished_m else "",
            )
    sleep(_POLL_S)  # For the page to hear of it.
