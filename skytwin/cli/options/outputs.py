"""`--json` and `--force`, and the files of a run that no output may replace."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from skytwin_core.utils.errors import SkyTwinError

if TYPE_CHECKING:
    from skytwin_core.files.outputs import Content, Output
    from skytwin_replay.runs.run import Run
    from skytwin_scene.scene import Scene

_FORCE = (
    "Overwrite a file even if it is not an earlier output of the same kind. An input is never "
    "overwritten."
)
_JSON_KEYS = re.compile(
    rb'\n "(episodes|margins|twin|comparisons|splat_count|mesh_without_splats)":'
)
"""A top-level key of each command's JSON. A run's run.json has a `format` too, and none of them."""

ForceOption = Annotated[bool, Option("--force", help=_FORCE)]


def check_json(path: Path | None, force: bool) -> None:
    """Refuse a `--json` file that must be kept. Call it before any work."""
    if path:
        _json_output(path, force).check()


def write_json(path: Path, content: object, force: bool, inputs: Iterable[Path] = ()) -> None:
    import json

    output = _json_output(path, force)
    output.check(inputs)
    with output.written() as partial:
        partial.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def files_of(runs: Iterable["Run"]) -> Iterator[Path]:
    """Yield the files that the runs were read from, with their scenes' and their suites' own."""
    from skytwin_replay.readers.huge_bench.rollouts import VIDEO
    from skytwin_replay.readers.index.file import INDEX, LEDGER, RULES, SETTINGS

    for run in runs:
        yield from run.paths
        yield from (item.path for item in run.skipped)
        for source in run.sources:
            # A rollout's video is not among its files, as no score depends on it.
            yield from (*source.files, source.path / VIDEO)
        for folder in {folder for s in run.sources if s.indexed for folder in s.path.parents}:
            yield from (folder / name for name in (INDEX, LEDGER, RULES, SETTINGS))
        for name in {result.scene for result in run.results}:
            with suppress(SkyTwinError):
                if scene := run.options.scenes.find(name, None):
                    yield from files_of_scene(scene)


def files_of_scene(scene: "Scene") -> Iterator[Path]:
    return filter(None, (Path(scene.source), scene.splats_path, scene.mesh_path))


def _json_output(path: Path, force: bool) -> "Output":
    from skytwin_core.files.outputs import Output, OutputKind

    return Output(path, OutputKind("a --json file", "--json", _is_our_json), force)


def _is_our_json(content: "Content") -> bool:
    return bool(re.match(rb'\{\r?\n "format":', content) and _JSON_KEYS.search(content))
