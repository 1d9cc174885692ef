"""A run: the episodes beneath some paths, each with its result."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

from skytwin_replay.analysis import Analysis, analyse
from skytwin_replay.episode import Episode
from skytwin_replay.log_setup import LogSetup, analyse_log, attached
from skytwin_replay.logged import Logged
from skytwin_replay.places import Places
from skytwin_replay.readers import find_together
from skytwin_replay.readers.source import Indexed, Lookup, Skipped, Source
from skytwin_replay.result import Result
from skytwin_replay.result_cache import Cached, ResultCache
from skytwin_replay.rules import Rules
from skytwin_replay.scenes import Scenes
from skytwin_replay.server_failure import withheld_if_server_failed
from skytwin_replay.unscaled import withheld_if_unscaled
from skytwin_scene.agreement.at_hand import splats_at_hand
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.files import fingerprint
from skytwin_scene.progress import progress
from skytwin_scene.scene import Scene

_AS_THEY_ARE = LogSetup()
JUDGED_EARLIER = (
    "This is an earlier SkyTwin's verdict, kept because the episode's file or its scene is gone or "
    "changed. It has no story or task_done, and fails a traversal that took another way."
)


@dataclass(frozen=True, eq=False)
class Replay:
    """An episode in full, in its scene."""

    episode: Episode
    scene: Scene | None
    analysis: Analysis


@dataclass(frozen=True, eq=False)
class Run:
    """It holds only summaries; `replay` reads an episode when it is wanted."""

    paths: tuple[Path, ...]
    results: tuple[Result, ...]
    sources: tuple[Source, ...]
    skipped: tuple[Skipped, ...]
    scenes: Scenes
    lookup: Lookup
    rules: Rules
    logs: LogSetup = _AS_THEY_ARE

    @property
    def name(self) -> str:
        names = [path.resolve().name for path in self.paths]
        return " + ".join(names if len(set(names)) == len(names) else map(str, self.paths))

    def reloaded(self) -> "Run":
        """With whatever has been written since."""
        return load_run(self.paths, self.scenes, self.lookup, self.rules, True, self.logs)

    def replay(self, index: int) -> Replay:
        return replay_of(self.sources[index].read(), self.scenes, self.rules, self.logs)

    def only(self, rows: Sequence[int], skipped: Iterable[Skipped]) -> "Run":
        """Some of its episodes, with the problems that concern them."""
        results = tuple(self.results[row] for row in rows)
        sources = tuple(self.sources[row] for row in rows)
        return replace(self, results=results, sources=sources, skipped=tuple(skipped))


def load_run(
    paths: Sequence[Path],
    scenes: Scenes,
    lookup: Lookup,
    rules: Rules,
    quiet: bool = False,
    logs: LogSetup = _AS_THEY_ARE,
) -> Run:
    """Score everything beneath the paths. What cannot be read is skipped, with the reason.

    An index is believed, unless another scene or other rules could give other results, or an
    earlier SkyTwin wrote it.
    """
    found = find_together(paths, lookup)
    as_flown = not scenes.were_given and logs.key == _AS_THEY_ARE.key

    def usable(source: Source) -> Indexed | None:
        indexed = source.indexed
        return indexed if as_flown and indexed and indexed.rules == rules else None

    known: dict[Path, tuple[Result, Source]] = {}
    unique: dict[str, Source] = {}
    for source in (item for item in found if isinstance(item, Source)):
        indexed = usable(source)
        if indexed and indexed.is_current:
            known[source.path] = indexed.result, source
        else:
            unique[_identity(source)] = _set_up(source, scenes, logs, rules)
    skipped = [item for item in found if isinstance(item, Skipped)]
    results = [result for result, _ in known.values()]
    sources = [source for _, source in known.values()]
    bar = progress(f"Scoring {len(unique):,} episodes", len(unique), quiet or len(unique) < 100)
    cache = ResultCache(unique, settings=(lookup, rules, scenes.key, logs.key))
    with closing(cache), bar as advance:
        for identity, source in unique.items():
            judge = partial(_judged, identity, source, scenes, rules, logs, cache)
            try:
                earlier = usable(source)
                results.append(_renewed(source.path, earlier, judge) if earlier else judge().result)
                sources.append(source)
            except SkyTwinError as error:
                skipped.append(Skipped(source.path, str(error)))
            except OSError as error:
                skipped.append(Skipped(source.path, f"{source.path}: {error.strerror}."))
            advance(1)
    return Run(
        tuple(paths), tuple(results), tuple(sources), tuple(skipped), scenes, lookup, rules, logs
    )


def _set_up(source: Source, scenes: Scenes, logs: LogSetup, rules: Rules) -> Source:
    """Whoever reads a run's source gets the episode placed, and with its reference."""
    files = source.files + logs.reference_files
    return replace(source, files=files, read=lambda: attached(source.read(), scenes, logs, rules))


def _identity(source: Source) -> str:
    return f"{os.path.realpath(source.path)}#{source.name}"


def _renewed(path: Path, earlier: Indexed, judge: Callable[[], Cached]) -> Result:
    """Judge an episode of an old index afresh, or keep its result if it cannot be had as flown."""
    with suppress(SkyTwinError, OSError):
        if path.stat().st_size == earlier.size_bytes and (fresh := judge()).in_own_scene:
            return fresh.result
    return replace(earlier.result, notes=(*earlier.result.notes, JUDGED_EARLIER))


def _judged(
    identity: str, source: Source, scenes: Scenes, rules: Rules, logs: LogSetup, cache: ResultCache
) -> Cached:
    """Return an episode's result from the cache, or else work it out and keep it there."""
    key = fingerprint(source.files, cache.salt)
    if cached := cache.get(identity, key):
        scene = scenes.find(cached.result.scene, cached.scene_source)
        if cached.scene_key == _scene_key(scene):
            return replace(cached, result=replace(cached.result, path=str(source.path)))
    replay = replay_of(source.read(), scenes, rules, logs)
    episode, scene = replay.episode, replay.scene
    result = Result.of(episode, source.name, replay.analysis)
    fresh = Cached(result, episode.scene_source, _scene_key(scene), _is_own(scene, episode))
    cache.put(identity, key, fresh)
    return fresh


def _is_own(scene: Scene | None, episode: Episode) -> bool:
    """Return whether a scene has the mesh that an episode was flown with, or like it has none."""
    if scene is None:
        return False
    return episode.settings.get("mesh_digest") == (scene.mesh.digest if scene.mesh else None)


@lru_cache(maxsize=16)
def _scene_key(scene: Scene | None) -> str:
    """Taken once for each opening of a scene, like its mesh."""
    if scene is None:
        return ""
    files, splats = filter(None, [scene.mesh_path]), splats_at_hand(scene).key
    places = Places.of(scene)
    return fingerprint(files, scene.name, places, scene.georeference, scene.scaled, splats)


def replay_of(
    episode: Episode, scenes: Scenes, rules: Rules, logs: LogSetup = _AS_THEY_ARE
) -> Replay:
    scene = scenes.find(episode.scene, episode.scene_source)
    if Logged.of(episode):
        episode, analysis = analyse_log(episode, scene, logs, rules)
    else:
        mesh = scene.mesh if scene else None
        analysis = analyse(episode, mesh, rules, Places.of(scene), splats_at_hand(scene).store)
    analysis = withheld_if_server_failed(withheld_if_unscaled(analysis, scene), episode)
    notes = analysis.notes
    if analysis.unchecked:
        notes += (f"Collisions were not checked: {_why_unchecked(episode, scene, scenes.folder)}",)
    notes += _scene_notes(episode, scene) + splats_at_hand(scene).notes
    return Replay(episode, scene, replace(analysis, notes=notes))


def _why_unchecked(episode: Episode, scene: Scene | None, folder: Path | None) -> str:
    """Someone who gave a scene needs to hear what was wrong with it."""
    if scene is not None and scene.mesh is not None:
        return "the log has no valid position clear of the ground."
    if scene is not None:
        return f"the scene {scene.name} has no mesh. `skytwin scene info` shows what was found."
    if folder is None:
        return "there is no mesh. Pass --scene or --scenes."
    if episode.scene is None:
        return "the episode does not name its scene, so --scenes cannot find it. Pass --scene."
    return f"{folder} holds no scene named {episode.scene}. Check --scenes."


def _scene_notes(episode: Episode, scene: Scene | None) -> tuple[str, ...]:
    if scene is None or scene.mesh is None:
        return ()
    flown_with = episode.settings.get("mesh_digest")
    if flown_with is not None and flown_with != scene.mesh.digest:
        return (f"The mesh of {scene.name} is not the one that this episode was flown with.",)
    if flown_with is None and episode.scene and episode.scene.casefold() != scene.name.casefold():
        return (f"Flown in {episode.scene}, but checked against the mesh of {scene.name}.",)
    return ()
