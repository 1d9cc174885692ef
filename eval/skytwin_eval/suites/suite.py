"""A suite that has been checked. Every mistake that can be found before a flight is found here."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.suites.suite_file import Faults, SuiteFile, read_suite_file
from skytwin_eval.suites.task_list import SuiteTask, errands_of
from skytwin_eval.suites.variants import Variant, under_key, variants_of
from skytwin_hil.flight.resolve import FlightRequest
from skytwin_hil.interfaces import make_interface
from skytwin_replay.episode.config import FlightSpec, deadlines
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.task_kinds import TASKS
from skytwin_replay.readers.index.file import MOST_EPISODES

_TRIES = 3
"""One unlucky seed, or one damaged episode, is no mistake in the suite."""


@dataclass(frozen=True)
class Suite:
    path: Path
    file: SuiteFile
    variants: tuple[Variant, ...]
    errands: tuple[SuiteTask, ...]

    @property
    def flights_each(self) -> int:
        return sum(len(errand.seeds) for errand in self.errands)

    def faults_of(self, variant: Variant) -> str | None:
        """Return the name of a variant's faults, or None if it injects none."""
        is_calm = self.file.faults.get(variant.faults, Faults()) == Faults()
        return None if is_calm else variant.faults

    def spec(self, variant: Variant, errand: SuiteTask, seed: int) -> FlightSpec:
        assert variant.policy.interface, "a policy always has one"
        file = self.file
        return FlightSpec(
            errand.scene,
            errand.task,
            variant.policy.interface,
            seed=seed,
            target=errand.target,
            policy=variant.policy.part,
            vehicle=variant.vehicle.part,
            body_radius_m=file.rules.body_radius_m,
            length=errand.length,
            frames=file.frames,
            lod_px=file.lod_px,
            stages=errand.stages,
            rules=file.rules,
            policy_name=variant.policy.name,
            variant=variant.name or None,
            **deadlines(file.policy_timeout_s, file.warm_up_timeout_s),  # type: ignore[arg-type]
        )

    def flights(self) -> Iterator[tuple[Variant, int, SuiteTask, int]]:
        """With each one's number and seed. By scene and then by policy: both are slow to load."""
        first = 0
        for _, group in groupby(self.errands, key=lambda errand: errand.scene):
            errands = list(group)
            for variant in self.variants:
                pairs = ((errand, seed) for errand in errands for seed in errand.seeds)
                yield from ((variant, n, *pair) for n, pair in enumerate(pairs, first))
            first += sum(len(errand.seeds) for errand in errands)


def read_suite(path: Path, px4: str | None = None) -> Suite:
    file = read_suite_file(path)
    suite = Suite(path, file, variants_of(file, path, px4), errands_of(file, path))
    if (total := suite.flights_each * len(suite.variants)) > MOST_EPISODES:
        raise SkyTwinError(f"{path}: {total:,} episodes; the limit is {MOST_EPISODES:,}. Split it.")
    return suite


def rehearse(suite: Suite) -> None:
    """Plan one flight of each sort, without flying it. It also builds each scene's caches."""
    for scene, here in groupby(suite.errands, key=lambda errand: errand.scene):
        scenes = SceneResolver(scene)
        for (entry, _), errands in groupby(here, key=_sort):
            pairs = ((errand, seed) for errand in errands for seed in errand.seeds)
            with under_key(suite.path, f"tasks.{entry}"):
                _plan_any(suite, scenes, list(islice(pairs, _TRIES)))


def _sort(errand: SuiteTask) -> tuple[int, str | None]:
    return errand.entry, errand.task if errand.task in TASKS else None


def _plan_any(suite: Suite, scenes: SceneResolver, tries: list[tuple[SuiteTask, int]]) -> None:
    for attempt, (errand, seed) in enumerate(tries, start=1):
        specs = [suite.spec(variant, errand, seed) for variant in suite.variants]
        try:
            resolved = FlightRequest(specs[0].task, scenes, specs[0], specs[0].interface).resolve()
            for spec in specs:
                make_interface(spec.interface, resolved.setup.task, resolved.scene)
        except SkyTwinError:
            if attempt == len(tries):
                raise
        else:
            _ = resolved.scene.splats, resolved.scene.mesh
            return
