"""Which flights each split holds. Nothing is rendered here, so a mistake shows at once."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import progress
from skytwin_eval.datasets.config import SEARCHES, DatasetConfig, folder_of
from skytwin_eval.suites.holdout import Holdout, hold_out
from skytwin_hil.tasks import generate_task, mixed_seed, target_names
from skytwin_hil.tasks.sampling import plain_name
from skytwin_replay.episode.conventions.huge_bench import TASK_IDS
from skytwin_replay.episode.task import Route, Task
from skytwin_replay.episode.task_kinds import TaskKind
from skytwin_scene.scene import Scene

SPLITS = ("train", "test_seen", "test_unseen")


@dataclass(frozen=True, eq=False)
class Demonstration:
    """One generated task, whose reference route is the flight to learn from."""

    scene: Scene
    kind: TaskKind
    target: str | None
    """None for a traversal in a scene that names nothing."""
    seed: int
    task: Task
    """An image goal's picture is blank, until the demonstration is rendered."""

    @property
    def task_id(self) -> str:
        return TASK_IDS.get(self.kind, self.kind)

    @property
    def route(self) -> Route:
        assert self.task.route is not None, "each generated task has a route"
        return self.task.route


@dataclass(eq=False)
class DatasetPlan:
    """The demonstrations of each split, before anything is rendered."""

    config: DatasetConfig
    splits: dict[str, list[Demonstration]] = field(default_factory=lambda: {s: [] for s in SPLITS})
    holdouts: dict[str, Holdout] = field(default_factory=dict)
    """The held-out targets, by the scene's name."""
    notes: list[str] = field(default_factory=list)
    """A sentence for each task or target that the scenes could not provide."""

    def frame_count(self, split: str) -> int:
        return sum(len(each.route) for each in self.splits[split])

    def datasets(self) -> dict[tuple[str, str], list[Demonstration]]:
        """Return the demonstrations of each LeRobot dataset, by its folder and its split."""
        found = defaultdict(list)
        for split, flights in self.splits.items():
            for flight in flights:
                found[folder_of(flight.kind), split].append(flight)
        return dict(found)

    def held_out(self) -> dict[str, Any]:
        """Return each scene's held-out targets as JSON data."""
        return {
            name: {"unseen": sorted(h.unseen), "at_the_same_place": sorted(h.barred - h.unseen)}
            for name, h in self.holdouts.items()
        }


class BlankRenderer:
    """Returns black pictures at once, for work that never looks at them, such as a plan."""

    name = "blank"

    def render(self, cameras: Sequence[Camera]) -> list[Image]:
        return [np.zeros((1, 1, 3), np.uint8) for _ in cameras]


def plan_dataset(scenes: Sequence[Scene], config: DatasetConfig) -> DatasetPlan:
    """Choose every split's demonstrations. Raise an error if a requested task has none."""
    config.check(scenes)
    plan = DatasetPlan(config)
    searching = any(kind in SEARCHES for kind in config.kinds)
    for scene in scenes:
        plan.holdouts[scene.name] = hold_out(scene, config.seed, config.unseen, searching=searching)
    with progress("Planning routes", len(config.kinds) * len(scenes)) as advance:
        for kind, scene in product(config.kinds, scenes):
            _add_task(plan, kind, scene)
            advance(1)
    trained = {each.kind for each in plan.splits["train"]}
    if not trained or not trained >= set(config.tasks):
        raise SkyTwinError("\n".join(dict.fromkeys(plan.notes)))
    plan.notes = list(dict.fromkeys(plan.notes))
    return plan


def _add_task(plan: DatasetPlan, kind: TaskKind, scene: Scene) -> None:
    config, holdout = plan.config, plan.holdouts[scene.name]
    names = target_names(kind, scene)
    names.sort(key=lambda name: _hash_of(config.seed, kind, name))
    trainable = [name for name in names if plain_name(name) not in holdout.barred]
    unseen = [name for name in names if plain_name(name) in holdout.unseen]
    if names and not trainable:
        plan.notes.append(
            f"No `{kind}` in {scene.name}: each of its targets is held out, or is at the same "
            "place as one that is. Give fewer with --unseen."
        )
        return
    # With no target named, a traversal finds its own, and any other task says what it lacks.
    train = _add_flights(plan, "train", kind, scene, trainable or [None])
    if not train or not config.test_episodes:
        return
    _add_flights(plan, "test_seen", kind, scene, list(dict.fromkeys(d.target for d in train)))
    if not _add_flights(plan, "test_unseen", kind, scene, unseen):
        plan.notes.append(
            f"test_unseen has no `{kind}` in {scene.name}: {_why_none(config, names, unseen)}"
        )


def _why_none(config: DatasetConfig, names: Sequence[str], unseen: Sequence[str]) -> str:
    if unseen:
        return "no route fits its held-out targets. Try another --seed, or name some with --unseen."
    if config.unseen:
        return "--unseen names none of its targets."
    return (
        f"it has too few separate targets ({len(names)} named) to hold one out and train on the "
        "rest. Add more with `skytwin scene edit`."
    )


def _add_flights(
    plan: DatasetPlan, split: str, kind: TaskKind, scene: Scene, targets: Sequence[str | None]
) -> list[Demonstration]:
    """Add a split's flights, taking the targets in turn. One that no route fits gets a note."""
    count = plan.config.episodes if split == "train" else plan.config.test_episodes
    length = plan.config.length_of(kind)
    waiting, flights = deque(targets), list[Demonstration]()
    while waiting and len(flights) < count:
        target = waiting.popleft()
        seed = mixed_seed(_hash_of(plan.config.seed, split, kind, scene.name, len(flights)), target)
        try:
            task = generate_task(
                kind,
                scene,
                seed,
                target=target,
                length=length,
                renderers=lambda *_: BlankRenderer(),
            )
        except SkyTwinError as error:
            plan.notes.append(
                f"The {target} is left out of {split}. {error}" if target else f"{error}"
            )
        else:
            flights.append(Demonstration(scene, kind, target, seed, task))
            waiting.append(target)
    plan.splits[split] += flights
    return flights


def _hash_of(*key: object) -> int:
    """Return a number that depends only on the key, so more episodes change no earlier one."""
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:6], "big")
