"""What an export must leave alone."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from skytwin_replay.readers.rollouts import VIDEO
from skytwin_replay.run import Run
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.files import is_vacant


def require_new(to: Path, inputs: Sequence[Path]) -> None:
    if not is_vacant(to):
        raise SkyTwinError(f"{to}: it exists, and is not replaced. Give --to a new folder.")
    for path in inputs:
        if to.resolve().is_relative_to(path.resolve()):
            raise SkyTwinError(
                f"{to}: inside {path}, each episode would count twice. Give --to a folder outside."
            )


def refuse_to_overwrite(to: Path, runs: Sequence[Run], others: Iterable[Path | None]) -> None:
    """`others` are the files that options name."""
    if not to.is_file():
        return
    inputs = {*filter(None, others), *(file for run in runs for file in _files_of(run))}
    if any(file.exists() and to.samefile(file) for file in inputs):
        raise SkyTwinError(f"{to}: this is one of the inputs. Give --to another file.")
    # Links are followed, and this covers the many files of scenes and datasets.
    target = Path(os.path.realpath(to))
    if target.suffix.lower() != to.suffix.lower():
        raise SkyTwinError(
            f"{to}: this is a link to {target}, a file of another kind. Give --to another file."
        )


def _files_of(run: Run) -> Iterator[Path]:
    yield from run.paths
    yield from (item.path for item in run.skipped)
    for source in run.sources:
        # A rollout's video is not among its files, as no score depends on it.
        yield from (*source.files, source.path / VIDEO)
    for name in {result.scene for result in run.results}:
        if scene := run.scenes.find(name, None):
            yield from filter(None, (scene.splats_path, scene.mesh_path))
