"""A suite's tasks, generated or a benchmark's own, as small records that any worker can follow."""

import glob
import logging
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path

from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.suites.holdout import Holdout, check_targets, hold_out
from skytwin_eval.suites.resume.digests import files_digest
from skytwin_eval.suites.suite_file import HeldOut, SuiteFile, TaskEntry, path_in_suite
from skytwin_eval.suites.variants import errors_under
from skytwin_hil.tasks import generate_task, target_names
from skytwin_hil.tasks.sampling import plain_name
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.task_kinds import TASKS
from skytwin_replay.readers.base import LoadOptions, Source
from skytwin_replay.runs.addresses import sources_at, split_address
from skytwin_scene.load import open_scene
from skytwin_scene.scene import DEMO, Scene

log = logging.getLogger("skytwin")


@dataclass(frozen=True, slots=True)
class SuiteTask:
    """A task, flown once for each seed. A generated task is drawn anew from each."""

    entry: int
    """The index of its entry among the suite file's `tasks`."""
    scene: str
    kind_or_address: str
    """A kind to generate, or the `PATH#NAME` of an episode whose task is flown again.

    It is empty for programs and missions that are given no task.
    """
    name: str
    seeds: range
    target: str | None = None
    length: str | None = None
    stages: Path | None = None
    digest: str = ""
    """The digest of the files that it is read from."""
    split: str | None = None

    def name_for(self, seed: int) -> str:
        """Return the task's name, with the seed where that is needed to tell episodes apart."""
        needs_seed = self.kind_or_address in TASKS or len(self.seeds) > 1
        return f"{self.name}-{seed}" if needs_seed else self.name


def tasks_of(file: SuiteFile, path: Path) -> tuple[SuiteTask, ...]:
    """Return a suite's tasks, grouped by scene so that a worker opens each scene once."""

    @cache
    def scenes_for(scene: str | None) -> SceneResolver:
        if scene is not None:
            return SceneResolver(scene if scene == DEMO else path_in_suite(path, scene))
        return SceneResolver(
            folder=None if file.scenes is None else path_in_suite(path, file.scenes)
        )

    if file.scene is not None and file.scenes is not None:
        raise SkyTwinError(f"{path}: give `scene` or `scenes`, not both.")
    with errors_under(path, "scene" if file.scenes is None else "scenes"):
        scenes_for(file.scene)
    if not file.tasks:
        if (scene := scenes_for(file.scene).find(None, None)) is None:
            raise SkyTwinError(f'{path}: say where to fly, as in scene = "demo".')
        seeds = range(file.first_seed, file.first_seed + file.seeds)
        return (SuiteTask(0, scene.source, "", "flight", seeds),)
    tasks: list[SuiteTask] = []
    for number, entry in enumerate(file.tasks):
        seeds = range(file.first_seed, file.first_seed + (entry.seeds or file.seeds))
        with errors_under(path, f"tasks.{number}"):
            _check_keys(entry)
            scenes = scenes_for(entry.scene or file.scene)
            if entry.kind:
                tasks += _generated(number, entry, scenes, seeds, file.unseen)
            else:
                tasks += islice(_recorded(number, entry, scenes, seeds, path), entry.limit)
    if file.unseen:
        with errors_under(path, "unseen"):
            _check_flown(file.unseen, tasks)
    order = {scene: n for n, scene in enumerate(dict.fromkeys(each.scene for each in tasks))}
    return tuple(sorted(tasks, key=lambda task: order[task.scene]))


def _check_keys(entry: TaskEntry) -> None:
    if bool(entry.kind) == bool(entry.path):
        raise SkyTwinError(
            "Give either `path`, for a benchmark's own tasks, or `kind`, from: "
            f"{', '.join(TASKS.names())}."
        )
    for kind in entry.kind:
        TASKS[kind]  # An unknown kind, or a broken plugin, raises an error.
    mine, others = ("kind", ("stages", "limit")) if entry.kind else ("path", ("target", "length"))
    if stray := next((key for key in others if getattr(entry, key) is not None), None):
        raise SkyTwinError(f"`{stray}` does not go with `{mine}`. Leave it out.")


def _generated(
    number: int, entry: TaskEntry, scenes: SceneResolver, seeds: range, unseen: HeldOut | None
) -> list[SuiteTask]:
    if (scene := scenes.find(None, None)) is None:
        raise SkyTwinError('Say where to fly it, as in scene = "demo".')
    tasks = [
        SuiteTask(number, scene.source, kind, kind, seeds, entry.target, entry.length)
        for kind in entry.kind
    ]
    if unseen is None:
        return tasks
    holdout = hold_out(scene, unseen.seed, unseen.targets)
    return [each for task in tasks for each in _by_split(task, scene, holdout)]


def _by_split(task: SuiteTask, scene: Scene, holdout: Holdout) -> Iterator[SuiteTask]:
    """Yield a task's seeds once on the targets that training saw, and once on the others."""
    kind = task.kind_or_address
    if task.target is not None:
        yield replace(task, split="unseen" if plain_name(task.target) in holdout.barred else "seen")
        return
    if not (names := target_names(kind, scene)):
        yield task
        return
    names.sort(key=lambda name: zlib.crc32(f"{kind} {name}".encode(errors="replace")))
    splits = {
        "seen": [name for name in names if plain_name(name) not in holdout.barred],
        "unseen": [name for name in names if plain_name(name) in holdout.unseen],
    }
    for split, candidates in splits.items():
        usable = (name for name in candidates if _has_route(kind, scene, name))
        if not (targets := list(islice(usable, len(task.seeds)))):
            log.warning("In %s, `%s` has no %s target that a route fits.", scene.name, kind, split)
        for turn, target in enumerate(targets):
            seeds = task.seeds[turn :: len(targets)]
            yield replace(task, name=f"{kind}-{split}", seeds=seeds, target=target, split=split)


def _has_route(kind: str, scene: Scene, target: str) -> bool:
    try:
        generate_task(kind, scene, target=target)
    except SkyTwinError:
        return False
    return True


def _check_flown(unseen: HeldOut, tasks: list[SuiteTask]) -> None:
    """Refuse a name that no scene has, and a suite in which nothing that is held out flies."""
    scenes = [open_scene(source) for source in dict.fromkeys(task.scene for task in tasks)]
    check_targets(unseen.targets, scenes)
    if all(task.split != "unseen" for task in tasks):
        raise SkyTwinError("No generated task of the suite can be about a target that is held out.")


def _recorded(
    number: int, entry: TaskEntry, scenes: SceneResolver, seeds: range, path: Path
) -> Iterator[SuiteTask]:
    """Yield the task of each episode that an entry's `path` matches."""
    stages = None if entry.stages is None else path_in_suite(path, entry.stages)
    if stages and not stages.exists():
        raise SkyTwinError(f"`stages` names {stages}, which does not exist.")
    taken = set()  # Patterns may overlap, and a task that flew twice would count twice.
    for match in (match for pattern in entry.path for match in _matches(pattern, path)):
        sources, skipped = sources_at(match, LoadOptions(stages=stages))
        if skipped:  # A benchmark with a part missing would give a score that is not its score.
            raise SkyTwinError(skipped[0].reason)
        digest = cache(files_digest)
        for address, source in sources.items():
            if address in taken:
                continue
            taken.add(address)
            scene, name = _scene_and_name(source, scenes)
            yield SuiteTask(
                number, scene, address, name, seeds, None, None, stages, digest(source.files)
            )


def _matches(pattern: str, path: Path) -> list[str]:
    """Return the paths that a pattern matches.

    Wildcards count only in the pattern itself, and only if no file has that very name.
    """
    whole = str(path_in_suite(path, pattern))
    if split_address(whole)[0].exists():
        return [whole]
    found = glob.glob(str(expanded(pattern)), root_dir=path_in_suite(path, ""), recursive=True)  # noqa: PTH207
    if not found:
        raise SkyTwinError(f"Nothing is at {whole}. A `path` starts at the suite's own folder.")
    return [str(path_in_suite(path, name)) for name in sorted(found)]


def _scene_and_name(source: Source, scenes: SceneResolver) -> tuple[str, str]:
    wanted, recorded_source = source.scene, None
    if wanted is None:
        episode = source.read()
        wanted, recorded_source = episode.scene, episode.scene_source
    if (scene := scenes.find(wanted, recorded_source)) is None:
        raise SkyTwinError(
            f"{source.path}: its scene, {wanted or 'which it does not name'}, is not at hand. "
            "Give `scene`, or `scenes` with a folder that holds it."
        )
    name = f"{wanted or scene.name}-{source.name}" if source.name.isdecimal() else source.name
    return scene.source, name
