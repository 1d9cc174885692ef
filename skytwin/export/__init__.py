"""What `export` can write. A new format is a module with an `Exporter`, and one line here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from skytwin_core.utils.registry import Registry

if TYPE_CHECKING:
    from skytwin_core.files.outputs import Content
    from skytwin_replay.runs.run import Run

Layout = Literal["huge-bench", "aerialdojo"]
"""A folder that a benchmark's own tools read. `skytwin_eval.benchmarks` has a writer for each."""


@dataclass(frozen=True)
class Choices:
    """The options of a film. Other formats ignore them."""

    camera: Literal["chase", "orbit"] = "chase"
    draft: bool = False


@dataclass(frozen=True, kw_only=True)
class Exporter:
    """A format of `skytwin export`. Its name in the registry is the suffix of its files."""

    what: str
    """What it makes, with an article, as in "a film"."""
    write: Callable[[Sequence["Run"], Path, Choices], None]
    """Writes to a temporary file, which takes the output's name once this has returned."""
    is_export: Callable[["Content"], object] = lambda content: False
    """Tells an earlier output from its bytes. Any other file is replaced only with --force."""
    holds_one: bool = False
    """If so, it gets one run of one episode, and the command says how to pick one of several."""


def _check(name: str, exporter: Exporter) -> None:
    if not (name.isalnum() and name == name.lower()):
        raise TypeError("its name must be a suffix in lower case with no dot, such as `kml`")


EXPORTERS = Registry(
    "exporters",
    "exporter",
    Exporter,
    {
        "mp4": "skytwin.export.video:EXPORTER",
        "html": "skytwin.export.report:EXPORTER",
        "rrd": "skytwin.export.rerun:EXPORTER",
        "csv": "skytwin.export.csv:EXPORTER",
        "mcap": "skytwin.export.mcap:EXPORTER",
    },
    _check,
)
