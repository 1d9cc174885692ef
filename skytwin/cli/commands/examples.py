"""`skytwin examples`."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, echo

from skytwin_core.files.bundled import BUNDLED, bundled
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.text import count

log = logging.getLogger("skytwin")

_FOLDER = "The folder to copy into. It is made if it does not exist."
_BUILD_LEFTOVERS = ("__pycache__", ".egg-info")


def examples(
    folder: Annotated[Path, Argument(metavar="[DIR]", help=_FOLDER)] = Path("skytwin-examples"),
) -> None:
    """Copy the sample settings, the example programs and the manual into a folder.

    These are the files under configs/, examples/ and docs/ that the help and the manual name.
    A file that is already there is never replaced.

    Example: `skytwin examples my-project`
    """
    from skytwin_core.files.access import written_whole
    from skytwin_core.utils.progress import printable

    if os.path.lexists(folder) and not folder.is_dir():
        raise SkyTwinError(f"{folder}: this is not a folder. Give a folder to copy into.")
    copied = 0
    for source in _bundled_files():
        target, content = folder / source.relative_to(bundled()), source.read_bytes()
        if not os.path.lexists(target):
            with written_whole(target) as partial:
                partial.write_bytes(content)
            copied += 1
        elif not target.is_file() or target.read_bytes() != content:
            log.warning("Kept your %s, which differs from SkyTwin's.", target)
    echo(printable(f"Copied {count(copied, 'file')} to {folder}"))
    echo("Run the manual's commands from that folder. Start with docs/tutorial.md.")


def hint_for_missing(arguments: list[str]) -> str | None:
    """Return advice to run this command, if an argument names a sample file that is not here."""
    for argument in arguments:
        name = argument.rpartition("=")[2].partition(":")[0]
        is_sample = name.startswith(("configs/", "examples/")) and os.path.lexists(bundled(name))
        if is_sample and not os.path.lexists(name):
            return f"{name} comes with SkyTwin: run `skytwin examples`, and work in that folder."
    return None


def _bundled_files() -> Iterator[Path]:
    for top in map(bundled, BUNDLED):
        for path in sorted(top.rglob("[!.]*")):
            is_docs_script = top.name == "docs" and path.suffix == ".py"
            is_leftover = path.parent.name.endswith(_BUILD_LEFTOVERS)
            if path.is_file() and not is_docs_script and not is_leftover:
                yield path
