"""AerialDojo: the evaluator's summaries and console logs, and the dataset's recordings."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from skytwin_replay.readers.aerialdojo.detect import EPISODE_FILE, kind_of
from skytwin_replay.readers.base import LoadOptions, Reader, Skipped, Source


def find_aerialdojo(files: Sequence[Path], options: LoadOptions) -> Iterator[Source | Skipped]:
    """Yield the episodes in evaluator outputs and in recordings.

    Tasks come from `options.tasks`, or else from the task files among `files`.
    """
    kinds = {p: "recording" if EPISODE_FILE.fullmatch(p.name) else kind_of(p) for p in files}
    if not any(kinds.values()):
        return
    from skytwin_replay.readers.aerialdojo.dataset import TASK_FILE, find_task_files
    from skytwin_replay.readers.aerialdojo.evaluations import evaluation_sources
    from skytwin_replay.readers.aerialdojo.pairing import find_evaluations
    from skytwin_replay.readers.aerialdojo.recordings import recording_sources

    if outputs := [path for path in files if kinds[path] == "output"]:
        among = [path for path in files if path.name == TASK_FILE]
        task_files = find_task_files(options.tasks) if options.tasks else among
        for found in find_evaluations(outputs):
            yield from (
                [found] if isinstance(found, Skipped) else evaluation_sources(found, task_files)
            )
    yield from recording_sources([path for path in files if kinds[path] == "recording"], options)


READER = Reader(
    description="AerialDojo summaries, console logs and recordings", find=find_aerialdojo
)
