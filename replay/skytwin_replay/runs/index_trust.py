"""Decides which of an index's results still hold, and which episodes must be judged afresh."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from skytwin_core.utils.arrays import Bools
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.registry import SCORING_GROUPS, plugin_digests
from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.result_table import ResultTable
from skytwin_replay.episode.scoring_config import rules_for
from skytwin_replay.readers.base import IndexedEpisode, LoadOptions
from skytwin_replay.readers.index.file import EPISODES, FORMAT, IndexHeader
from skytwin_replay.readers.index.scenes import IndexedScene, without_collision_check
from skytwin_replay.runs.cache import CachedResult
from skytwin_replay.runs.index_reader import IndexedRun

OTHER_PLUGINS = (
    "A plugin is new or has changed since this run. This result is from before that, kept because "
    "its scene is gone, or its file is gone or changed."
)
JUDGED_EARLIER = (
    "This is an earlier SkyTwin's verdict, kept because its scene is gone, or its file is gone or "
    "changed. It has no story or task_done, and fails a traversal that took another way."
)


class IndexTrust:
    """An index is believed, unless another scene or other rules were asked for, its mesh has
    changed, an earlier SkyTwin wrote it, or a plugin that scores is new or has changed.
    """

    def __init__(self, options: LoadOptions) -> None:
        self._options, self._plugins = options, plugin_digests(*SCORING_GROUPS)
        self._has_changed = cache(partial(IndexedScene.has_changed, scenes=options.scenes))

    def is_usable(self, header: IndexHeader) -> bool:
        """Return whether an index's results are for the rules and scenes that were asked for."""
        options = self._options
        return (
            options.keeps_scene_and_task and rules_for(options.rules, header.rules) == header.rules
        )

    def settled(self, index: IndexedRun) -> tuple[ResultTable, Bools]:
        """Return the results for which no file need be looked at, and which rows those are."""
        header, results = index.header, index.results
        note, has_files = self._why_outdated(header), index.path.with_name(EPISODES).exists()
        if not self.is_usable(header) or (note and has_files):
            rows = np.zeros(len(results), bool)
        else:
            rows = ~results.scene.where(lambda name: self._is_new_mesh(header.scenes_named(name)))
        return (results.with_note(note) if note else results).only(rows), rows

    def result_of(
        self, path: Path, stored: IndexedEpisode, judge: Callable[[], CachedResult]
    ) -> Result:
        """Return the result of an episode in a usable index.

        If that is outdated, judge the episode afresh. Failing that, keep what still holds of it.
        """
        note, is_new_mesh = self._why_outdated(stored.header), self._is_new_mesh(stored.scenes)
        if not (note or is_new_mesh):
            return stored.read_result()
        with suppress(SkyTwinError, OSError):
            if path.stat().st_size == stored.size_bytes and (fresh := judge()).scene_key:
                return fresh.result
        result = stored.read_result()
        if is_new_mesh and note != JUDGED_EARLIER:
            return without_collision_check(result)
        return replace(result, notes=(*result.notes, note))

    def _why_outdated(self, header: IndexHeader) -> str:
        """Return the note for a result that is kept though it is outdated, or else nothing."""
        if header.format != FORMAT:
            return JUDGED_EARLIER
        return "" if self._plugins.items() <= header.plugins.items() else OTHER_PLUGINS

    def _is_new_mesh(self, scenes: Sequence[IndexedScene]) -> bool:
        return any(map(self._has_changed, scenes))
