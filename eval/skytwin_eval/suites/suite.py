"""A suite that has been checked. Every mistake that can be found before a flight is found here."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

from skytwin_core.files.bundled import bundled
from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.suites.suite_file import Faults, SuiteFile, read_suite_file
from skytwin_eval.suites.task_list import SuiteTask, tasks_of
from skytwin_eval.suites.variants import Programs, Variant, errors_under, variants_of
from skytwin_hil.flight.resolve import FlightRequest
from skytwin_hil.interfaces import make_interface
from skytwin_hil.sim.resolve import resolve_sim
from skytwin_hil.sim.settings import PROGRAM
from skytwin_replay.episode.config import FlightSpec, deadlines
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.task_kinds import TASKS
from skytwin_replay.readers.index.file import MOST_EPISODES

_TRIES = 3
"""How many flights of a group may be tried. One unlucky seed is no mistake in the suite."""


@dataclass(frozen=True)
class Suite:
    """A suite file, with its variants and its tasks worked out."""

    path: Path
    file: SuiteFile
    variants: tuple[Variant, ...]
    tasks: tuple[SuiteTask, ...]

    @property
    def flights_per_variant(self) -> int:
        """The number of episodes that each variant flies."""
        return sum(len(task.seeds) for task in self.tasks)

    def faults_of(self, variant: Variant) -> str | None:
        """Return the name of a variant's faults, or None if it injects none."""
        has_none = self.file.faults.get(variant.faults, Faults()) == Faults()
        return None if has_none and not variant.trial else variant.faults

    def spec(self, variant: Variant, task: SuiteTask, seed: int) -> FlightSpec:
        """Return the complete configuration of one flight."""
        assert variant.policy.interface, "a policy always has one"
        file = self.file
        return FlightSpec(
            task.scene,
            task.kind_or_address,
            variant.policy.interface,
            seed=seed,
            target=task.target,
            policy=variant.policy.part,
            vehicle=variant.vehicle.part,
            body_radius_m=file.rules.body_radius_m,
            latency_s=variant.latency_s,
            length=task.length,
            split=task.split,
            frames=file.frames,
            lod_px=file.lod_px,
            stages=task.stages,
            rules=file.rules,
            policy_name=variant.policy.name,
            variant=variant.name or None,
            **deadlines(file.policy_timeout_s, file.warm_up_timeout_s),  # type: ignore[arg-type]
        )

    def flights(self) -> Iterator[tuple[Variant, int, SuiteTask, int]]:
        """Yield the variant, episode number, task and seed of every flight.

        They are ordered by scene and then by policy, since both are slow to load.
        """
        first = 0
        for _, group in groupby(self.tasks, key=lambda task: task.scene):
            tasks = list(group)
            for variant in self.variants:
                pairs = ((task, seed) for task in tasks for seed in task.seeds)
                yield from ((variant, n, *pair) for n, pair in enumerate(pairs, first))
            first += sum(len(task.seeds) for task in tasks)


def read_suite(path: Path, programs: Programs | None = None) -> Suite:
    """Read a suite file and check it. `demo` is the one that SkyTwin ships."""
    if path == Path("demo") and not path.is_file():
        path = bundled("configs/suites/demo.toml")
    return suite_of(read_suite_file(path), path, programs)


def suite_of(file: SuiteFile, path: Path, programs: Programs | None = None) -> Suite:
    """Check the content of a suite file. Its paths start at the folder of `path`."""
    suite = Suite(path, file, variants_of(file, path, programs or {}), tasks_of(file, path))
    if (total := suite.flights_per_variant * len(suite.variants)) > MOST_EPISODES:
        raise SkyTwinError(f"{path}: {total:,} episodes; the limit is {MOST_EPISODES:,}. Split it.")
    return suite


def check_flights(suite: Suite) -> None:
    """Plan one flight of each kind without flying it, so that mistakes show at once.

    This also builds each scene's caches.
    """
    for scene, here in groupby(suite.tasks, key=lambda task: task.scene):
        scenes = SceneResolver(scene)
        for (entry, _), tasks in groupby(here, key=_group_of):
            pairs = ((task, seed) for task in tasks for seed in task.seeds)
            with errors_under(suite.path, f"tasks.{entry}" if suite.file.tasks else "policies"):
                _plan_any(suite, scenes, list(islice(pairs, _TRIES)))


def _group_of(task: SuiteTask) -> tuple[int, str | None]:
    return task.entry, task.kind_or_address if task.kind_or_address in TASKS else None


def _plan_any(suite: Suite, scenes: SceneResolver, tries: list[tuple[SuiteTask, int]]) -> None:
    """Plan the first of the flights that can be planned, or raise the last one's error."""
    for attempt, (task, seed) in enumerate(tries, start=1):
        specs = [suite.spec(variant, task, seed) for variant in suite.variants]
        scene = scenes.find(None, None)
        assert scene is not None, "a suite's task has a scene"
        try:
            for spec in specs:
                if spec.policy.kind == PROGRAM:
                    resolve_sim(spec, scene)
            if specs := [spec for spec in specs if spec.policy.kind != PROGRAM]:
                request = FlightRequest(specs[0].task, scenes, specs[0], specs[0].interface)
                planned = request.resolve().setup.task
                for spec in specs:
                    make_interface(spec.interface, planned, scene)
        except SkyTwinError:
            if attempt == len(tries):
                raise
        else:
            _ = scene.splats, scene.mesh
            return
