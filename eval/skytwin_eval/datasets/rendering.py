"""Rendering one demonstration, which a suite's worker does in place of a flight."""

import json
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skytwin_core.files.access import written_whole
from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.datasets.config import DatasetConfig
from skytwin_eval.datasets.episode_file import EpisodeLocation, Step, write_episode
from skytwin_eval.datasets.route_rows import RouteRows
from skytwin_eval.datasets.search_rows import SearchRows
from skytwin_eval.datasets.splits import Demonstration
from skytwin_hil.flight.cameras.twin import TwinCameras
from skytwin_hil.tasks import generate_task
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.task_kinds import TaskKind
from skytwin_scene.render import Renderer
from skytwin_scene.scene import Scene


@dataclass(frozen=True, eq=False)
class EpisodeRendering:
    """All that a worker needs to write one episode, but for the scene, which it opens itself."""

    config: DatasetConfig
    maker: RouteRows | SearchRows
    kind: TaskKind
    target: str | None
    seed: int
    task: Task
    location: EpisodeLocation
    path: Path
    receipt_path: Path
    """A file that is written after the episode's, with its size, renderer and statistics."""

    def receipt(self) -> dict[str, Any] | None:
        """Return the receipt, or None if the episode has not been written whole."""
        try:
            receipt: dict[str, Any] = json.loads(self.receipt_path.read_text())
            return receipt if receipt["size_bytes"] == self.path.stat().st_size else None
        except (OSError, ValueError):
            return None

    def __call__(
        self, scene: Scene, renderer: Renderer | None, stop_if_asked: Callable[[], None]
    ) -> None:
        twin = TwinCameras(scene, shared=renderer)
        task = self._with_goal_picture(scene, renderer) if self.kind == "image-goal" else self.task
        flight = Demonstration(scene, self.kind, self.target, self.seed, task)

        def rows() -> Iterator[Step]:
            for row in self.maker.rows(flight, twin):
                stop_if_asked()
                yield row

        # Not beside the episode, where a worker that is killed would leave it in the dataset.
        partial = self.receipt_path.with_name(f"{uuid.uuid4().hex}.partial")
        try:
            statistics = write_episode(partial, self.maker.features(), self.location, rows())
            self.path.parent.mkdir(parents=True, exist_ok=True)
            size_bytes = partial.replace(self.path).stat().st_size
        except OSError as error:
            cause = error.strerror or error
            raise SkyTwinError(f"{self.path}: cannot write here: {cause}.") from error
        finally:
            partial.unlink(missing_ok=True)
        receipt = {"size_bytes": size_bytes, "renderer": twin.name, "stats": statistics}
        with written_whole(self.receipt_path) as partial:
            partial.write_text(json.dumps(receipt))

    def _with_goal_picture(self, scene: Scene, renderer: Renderer | None) -> Task:
        length = self.config.length_of(self.kind)
        again = generate_task(
            self.kind,
            scene,
            self.seed,
            target=self.target,
            length=length,
            renderers=lambda *_: renderer,
        )
        return replace(self.task, goal=again.goal)
