"""A run: the episodes beneath some paths, each with its result."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

from skytwin_core.files.access import fingerprint
from skytwin_core.utils.arrays import Ints
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import progress
from skytwin_replay.analysis.analyse import Analysis, analyse
from skytwin_replay.analysis.collisions import reasons, scene_fit
from skytwin_replay.analysis.gap.reflight import with_gap_told
from skytwin_replay.analysis.places import Places
from skytwin_replay.analysis.plugins import with_plugins
from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.result_table import ResultTable
from skytwin_replay.analysis.withholding import withheld_if_server_failed, withheld_if_unscaled
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.faults import unmet_notes
from skytwin_replay.episode.scoring_config import ScoringConfig, rules_for
from skytwin_replay.readers.base import LoadOptions, Skipped, Source, SourceTable
from skytwin_replay.runs.cache import CachedResult, ResultCache
from skytwin_replay.runs.discover import find_together
from skytwin_replay.runs.flight_logs import analyse_log, with_scene_and_reference
from skytwin_replay.runs.index_reader import IndexedRun
from skytwin_replay.runs.index_trust import IndexTrust
from skytwin_replay.runs.sim_flights import analyse_sim
from skytwin_scene.consistency.optional_splats import splats_if_indexed
from skytwin_scene.scene import Scene


@dataclass(frozen=True, eq=False)
class AnalysedEpisode:
    """An episode in full, in its scene."""

    episode: Episode
    scene: Scene | None
    analysis: Analysis


@dataclass(frozen=True, eq=False)
class Run:
    """The results of some episodes. An episode itself is read only when `replay` asks for it."""

    paths: tuple[Path, ...]
    results: Sequence[Result]
    """Those of an index are parsed when they are asked for. `table` tells of them without that."""
    sources: Sequence[Source]
    skipped: tuple[Skipped, ...]
    options: LoadOptions
    variant_of: tuple[Path, ...] | None = None
    """The paths of the whole run, if this is one of its variants standing as a run of its own."""

    @property
    def name(self) -> str:
        names = [path.resolve().name for path in self.paths]
        return " + ".join(names if len(set(names)) == len(names) else map(str, self.paths))

    @cached_property
    def table(self) -> ResultTable:
        return ResultTable.of(self.results)

    @cached_property
    def _source_table(self) -> SourceTable:
        return SourceTable.of(self.sources)

    @cached_property
    def rules(self) -> ScoringConfig:
        """The rules that judged its episodes, or most of them if it holds several suites."""
        counts = self._source_table.own_rules.counts()
        return rules_for(self.options.rules, counts.most_common(1)[0][0] if counts else None)

    def rules_of(self, index: int) -> ScoringConfig:
        """Return the rules that judged one episode."""
        return rules_for(self.options.rules, self._source_table.own_rules.at(index))

    def judged_by(self, rules: ScoringConfig) -> "Run":
        """Return the same episodes under these rules, judging them again only if need be."""
        owns = self._source_table.own_rules.counts()
        if all(rules_for(self.options.rules, own) == rules for own in owns):
            return self
        options = replace(self.options, rules=rules)
        return _scored(replace(self, options=options), IndexTrust(options), quiet=False)

    def reloaded(self) -> "Run":
        """Return the run loaded again, with whatever has been written since."""
        return load_run(self.paths, self.options, quiet=True)

    def replay(self, index: int) -> AnalysedEpisode:
        """Read one episode in full, and analyse it."""
        return analyse_episode(self.sources[index].read(), self.options, self.rules_of(index))

    def only(self, rows: Sequence[int] | Ints, skipped: Iterable[Skipped]) -> "Run":
        """Return a run of some of the episodes, with the problems that concern them."""
        results, sources = self.table.only(rows), self._source_table.only(rows)
        return replace(self, results=results, sources=sources, skipped=tuple(skipped))


def load_run(paths: Sequence[Path], options: LoadOptions, quiet: bool = False) -> Run:
    """Score everything beneath the paths. What cannot be read is skipped, with the reason."""
    found, trust = find_together(paths, options), IndexTrust(options)
    indexes = {item.path.resolve(): item for item in found if isinstance(item, IndexedRun)}
    results, sources, unsettled = [], [], list[Source]()
    for index in indexes.values():
        settled, rows = trust.settled(index)
        results.append(settled)
        sources.append(index.sources.only(rows))
        unsettled += index.sources.only(~rows)
    unsettled += (item for item in found if isinstance(item, Source))
    unsettled = [
        item if item.indexed and not options.reference else _with_log_options(item, options)
        for item in unsettled
    ]
    skipped = tuple(item for item in found if isinstance(item, Skipped))
    rest = _scored(Run(tuple(paths), (), unsettled, skipped, options), trust, quiet)
    return replace(
        rest,
        results=ResultTable.joined([*results, rest.table]),
        sources=SourceTable.joined([*sources, SourceTable.of(rest.sources)]),
    )


def _scored(run: Run, trust: IndexTrust, quiet: bool) -> Run:
    """Return a run with a result for each of its sources that can be read."""
    unique = {_identity(source): source for source in run.sources}
    scored: list[tuple[Result, Source]] = []
    skipped = list(run.skipped)
    bar = progress(f"Scoring {len(unique):,} episodes", len(unique), quiet or len(unique) < 100)
    with closing(ResultCache(unique, run.options.cache_key)) as results, bar as advance:
        for identity, source in unique.items():
            judge = partial(_cached_or_scored, identity, source, run, results)
            try:
                if (stored := source.indexed) and trust.is_usable(stored.header):
                    scored.append((trust.result_of(source.path, stored, judge), source))
                else:
                    scored.append(_scored_without_index(source, judge))
            except SkyTwinError as error:
                skipped.append(Skipped(source.path, str(error)))
            except OSError as error:
                skipped.append(Skipped(source.path, f"{source.path}: {error.strerror}."))
            advance(1)
    return replace(
        run,
        results=tuple(result for result, _ in scored),
        sources=tuple(source for _, source in scored),
        skipped=tuple(skipped),
    )


def _with_log_options(source: Source, options: LoadOptions) -> Source:
    """Return a source that reads its episode placed in the scene, and with its reference."""
    files = source.files + options.reference_files
    return replace(
        source, files=files, read=lambda: with_scene_and_reference(source.read(), options)
    )


def _identity(source: Source) -> str:
    return f"{os.path.realpath(source.path)}#{source.name}"


def _scored_without_index(
    source: Source, judge: Callable[[], CachedResult]
) -> tuple[Result, Source]:
    """Judge an episode for which no index can answer, and note the rules of its suite."""
    if source.indexed and not source.path.exists():
        raise SkyTwinError(
            f"{source.path.parent}: an episode's file is gone, and the index has its result only "
            "for the rules and the scene that it was flown with."
        )
    fresh = judge()
    return fresh.result, replace(source, own_rules=fresh.own_rules)


def _cached_or_scored(
    identity: str, source: Source, run: Run, results: ResultCache
) -> CachedResult:
    """Return an episode's result from the cache, or else work it out and keep it there."""
    key = fingerprint(source.files, results.salt)
    if cached := results.get(identity, key):
        scene = run.options.scenes.find(cached.result.scene, cached.scene_source)
        if cached.scene_key == _scene_key(scene):
            return replace(cached, result=replace(cached.result, path=str(source.path)))
    episode = source.read()
    own = episode.metadata.own_rules
    replay = analyse_episode(episode, run.options, rules_for(run.options.rules, own))
    result = Result.of(replay.episode, source.name, replay.analysis)
    fresh = CachedResult(result, replay.episode.scene_source, _scene_key(replay.scene), own)
    results.put(identity, key, fresh)
    return fresh


@lru_cache(maxsize=16)
def _scene_key(scene: Scene | None) -> str:
    """Return a key for all that scores depend on in a scene. It is computed once, like the mesh."""
    if scene is None:
        return ""
    files, splats = filter(None, [scene.mesh_path]), splats_if_indexed(scene).key
    places = Places.of(scene)
    mesh = scene.mesh_derived, scene.mesh_up, scene.mesh_rounding_m, scene.holes_unknown
    return fingerprint(files, scene.name, places, scene.georeference, scene.scaled, mesh, splats)


def analyse_episode(
    episode: Episode, options: LoadOptions, rules: ScoringConfig
) -> AnalysedEpisode:
    """Find an episode's scene, and score and diagnose the episode in it."""
    scene = options.scenes.find(episode.scene, episode.scene_source)
    scene = scene and scene.as_flown(episode.metadata.mesh_digest)
    mesh, why_no_sweep = scene.mesh if scene else None, None
    if episode.metadata.refly and episode.scene is None:
        # It lies in its log's own frame, which says nothing of any scene.
        scene, mesh, why_no_sweep = None, None, reasons.IN_EMPTY_AIR
    elif scene is None or mesh is None:
        why_no_sweep = scene_fit.why_no_mesh(episode, scene, options.scenes.folder)
    elif scene_fit.is_away_from_places(scene):
        why_no_sweep = reasons.AWAY_FROM_PLACES
    if scene is not None and scene_fit.was_rescaled(episode, scene):
        # Its places have moved too.
        analysis = analyse(episode, None, rules, why_no_sweep=reasons.RESCALED)
    elif episode.metadata.sim:
        episode, analysis = analyse_sim(episode, scene, options, rules, why_no_sweep)
    elif episode.metadata.log:
        episode, analysis = analyse_log(episode, scene, options, rules, why_no_sweep)
    else:
        splats = splats_if_indexed(scene).store
        # A log's setpoints may be distant waypoints, which no vehicle should keep close to.
        judged = replace(episode, commanded=None) if episode.metadata.refly else episode
        analysis = analyse(judged, mesh, rules, Places.of(scene), splats, why_no_sweep)
    if episode.metadata.refly and analysis.diagnosis:
        analysis = replace(analysis, diagnosis=with_gap_told(analysis.diagnosis, episode))
    analysis = withheld_if_unscaled(with_plugins(analysis, episode), episode, scene)
    analysis = withheld_if_server_failed(analysis, episode)
    notes = analysis.notes + unmet_notes(episode)
    if (why := analysis.why_unchecked) and why not in reasons.TOLD_BY_THE_VERDICT:
        notes += (reasons.as_note(why),)
    notes += scene_fit.scene_notes(episode, scene) + splats_if_indexed(scene).notes
    return AnalysedEpisode(episode, scene, replace(analysis, notes=notes))
