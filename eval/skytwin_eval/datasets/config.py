"""What a user asks of a dataset."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.suites.holdout import check_targets
from skytwin_hil.tasks import Length
from skytwin_replay.episode.config import pick
from skytwin_replay.episode.conventions.huge_bench import TASK_KINDS
from skytwin_replay.episode.task_kinds import TaskKind
from skytwin_scene.scene import Scene

VIEWS_DEG = {
    "front": (0.0, 0.0),
    "left": (90.0, 0.0),
    "right": (-90.0, 0.0),
    "back": (180.0, 0.0),
    "down": (0.0, -90.0),
}
"""The yaw and pitch of each extra camera that can be asked for."""
SEARCHES: tuple[TaskKind, ...] = ("semantic-goal", "image-goal")
ROUTES_FOLDER = "task_overall"


@dataclass(frozen=True)
class DatasetConfig:
    """The options of `skytwin generate`."""

    tasks: tuple[str, ...] = ()
    """The kinds of task. If it is empty, every route task that the scenes allow is used."""
    episodes: int = 10
    test_episodes: int = 2
    """Both counts are for each task in each scene. Each of the two test splits gets this many."""
    seed: int = 0
    unseen: tuple[str, ...] = ()
    """The targets to hold out. With none, the seed draws them."""
    depth: bool = False
    views: tuple[str, ...] = ()
    scene_frame: bool = False
    """States are plain positions, and are not moved to where HUGE-Bench's scenes lie."""
    every: int = 1
    """Only every nth row has pictures."""
    length: str | None = None
    """The length of the searches. By default each one's seed draws it."""

    @property
    def kinds(self) -> list[TaskKind]:
        routes = [kind for kind in TASK_KINDS.values() if kind in self.tasks or not self.tasks]
        return routes + [kind for kind in SEARCHES if kind in self.tasks]

    def length_of(self, kind: TaskKind) -> Length | None:
        if kind not in SEARCHES or self.length is None:
            return None
        lengths: dict[str, Length] = {length: length for length in get_args(Length)}
        return pick(lengths, self.length, "length")

    def check(self, scenes: Sequence[Scene]) -> None:
        """Raise an error if the options are wrong, or a scene cannot serve them."""
        for task in self.tasks:
            pick(dict.fromkeys([*TASK_KINDS.values(), *SEARCHES]), task, "task")
        for view in self.views:
            pick(VIEWS_DEG, view, "view")
        if self.length and not any(map(self.length_of, self.kinds)):
            raise SkyTwinError(f"--length is for searches. Give --task {' or '.join(SEARCHES)}.")
        if "back" in self.views and set(SEARCHES) & set(self.tasks):
            raise SkyTwinError("A search has no `back` camera. Leave it out of --views.")
        for name, count in Counter(scene.name.casefold() for scene in scenes).items():
            if count > 1:
                raise SkyTwinError(
                    f"{count} scenes are called {name}, and a dataset tells them apart by name. "
                    "Change `name` in a scene.toml."
                )
        for scene in scenes:
            self._check_scene(scene)
        check_targets(self.unseen, scenes)

    def _check_scene(self, scene: Scene) -> None:
        if not scene.scaled:
            raise SkyTwinError(
                f"{scene.source}: it is unscaled, and a dataset is in metres. "
                "Measure a known distance in `skytwin scene edit`."
            )
        if scene.mesh is None and scene.splats is None:
            raise SkyTwinError(f"{scene.source}: it has neither splats nor a mesh to picture.")
        if scene.mesh is None and self.depth:
            raise SkyTwinError(
                f"{scene.source}: --depth needs a mesh. Derive one with `skytwin scene mesh`."
            )


def folder_of(kind: TaskKind) -> str:
    """Return the folder of a task's datasets. Each search has columns, and so one, of its own."""
    return f"task_{kind}" if kind in SEARCHES else ROUTES_FOLDER
