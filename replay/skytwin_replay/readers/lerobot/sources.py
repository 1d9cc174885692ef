"""The episodes of LeRobot datasets. Listing them reads only `meta/`."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.readers.base import LoadOptions, Skipped, Source
from skytwin_replay.readers.huge_bench.stage_annotations import Sidecar
from skytwin_replay.readers.lerobot import INFO, Roots
from skytwin_replay.readers.lerobot.dataset import Dataset, EpisodeEntry, open_dataset
from skytwin_replay.readers.lerobot.episodes import read_episode

log = logging.getLogger("skytwin")


def sources_in(roots: Roots, options: LoadOptions) -> Iterator[Source | Skipped]:
    given = Sidecar(options.stages) if options.stages else None
    for root, chosen in roots.items():
        try:
            dataset = open_dataset(root)
        except SkyTwinError as error:
            yield Skipped(root, str(error))
            continue
        if (newer := _replacement(dataset, roots)) is not None:
            log.info("%s is LeRobot's backup of %s, and is not counted.", root, newer.name)
            continue
        entries = [entry for entry in dataset.entries if chosen is None or entry.data in chosen]
        present = [entry for entry in entries if entry.data.is_file()]
        sidecars = tuple(filter(None, (given, Sidecar.beside(root))))
        yield from (_source(dataset, entry, sidecars) for entry in present)
        if chosen is None and len(present) < dataset.total:
            yield Skipped(
                root,
                f"{root}: {dataset.total - len(present):,} of its {dataset.total:,} episodes are "
                "not here. Finish the download to include them.",
            )


def _replacement(dataset: Dataset, roots: Roots) -> Path | None:
    """Return the dataset that took this one's place, if that is being read too.

    LeRobot's converter and its editing script leave `NAME_old` beside `NAME`. A user's own dataset
    of that name is told by its episodes: a backup has all of the newer one's.
    """
    name = dataset.root.name
    newer = dataset.root.parent / name.removesuffix("_old")
    if not name.endswith("_old") or roots.get(newer, set()) is not None:
        return None
    try:
        theirs = _episodes(open_dataset(newer))
    except SkyTwinError:
        return None
    return newer if theirs and theirs <= _episodes(dataset) else None


def _episodes(dataset: Dataset) -> Counter[tuple[str, int | None]]:
    return Counter((entry.instruction, entry.length) for entry in dataset.entries)


def _source(dataset: Dataset, entry: EpisodeEntry, sidecars: Sequence[Sidecar]) -> Source:
    clips = (clip.path for clip in entry.clips.values())
    files = (entry.data, entry.listed_in, dataset.root / INFO, *clips)
    read = partial(read_episode, dataset, entry, sidecars)
    name = f"episode_{entry.index:06d}"
    return Source(entry.data, name, sum((each.files for each in sidecars), files), read)
