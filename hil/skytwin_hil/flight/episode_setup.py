"""What a flight is given before it starts: a task, a start, and what an earlier episode adds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.branch import BranchPrefix
from skytwin_hil.flight.cameras.twin import Capture
from skytwin_hil.vehicles.base import VehicleContext
from skytwin_replay.analysis.result import content_key
from skytwin_replay.episode.config import FlightSpec, pick
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.task import Task
from skytwin_replay.readers.missions.task_file import is_task_file
from skytwin_replay.readers.missions.tasks import task_to_fly
from skytwin_replay.readers.missions.waypoints import waypoints_of
from skytwin_scene.render import Renderers
from skytwin_scene.scene import Scene


@dataclass(frozen=True, eq=False)
class EpisodeSetup:
    """The task of a flight, its start, and what it takes from an earlier episode."""

    task: Task
    start: Pose
    """The pose at step 0, even in a branch."""
    original: Episode | None = None
    """The episode whose first image the policy is shown."""
    prefix: BranchPrefix | None = None
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(task: Task) -> "EpisodeSetup":
        """Return the setup that starts at the beginning of the task's route."""
        if task.route is None:
            raise SkyTwinError("This task has no route, so nothing says where it starts.")
        return EpisodeSetup(task, task.route.pose(0))

    @staticmethod
    def of_episode(episode: Episode, scene: Scene) -> "EpisodeSetup":
        """Return the setup that flies an episode's task again, in this scene."""
        if is_task_file(episode.path):
            from skytwin_hil.tasks.own import own_task

            own, assumed = own_task(episode.path, scene)
            return replace(EpisodeSetup.of(own), notes=assumed)
        if waypoints := waypoints_of(episode, to_fly=True):
            setup = EpisodeSetup.of(task_to_fly(waypoints, scene))
            return replace(setup, notes=tuple(waypoints.notes))
        # With the same key, `compare` pairs the two flights whatever the scene is called here.
        key = episode.task.key or content_key(episode)
        task, flown = replace(episode.task, key=key), episode.flown
        if task.route is None and task.goal is None:
            raise SkyTwinError(
                f"{episode.path}: it has neither a route nor a goal, so there is no task to fly. "
                "For AerialDojo's outputs, pass --tasks."
            )
        if task.route is not None:
            start = task.route.pose(0)
        elif flown is not None:
            start = Pose.level(flown.positions_m[0], float(flown.yaw_rad[0]))
        else:
            raise SkyTwinError(f"{episode.path}: nothing in it says where its task starts.")
        # A dataset's image is part of its task. A rollout's is only a lossy copy of a render.
        has_own_image = episode.is_reference or episode.metadata.first_image == "given"
        elsewhere = episode.scene and episode.scene.casefold() != scene.name.casefold()
        notes = (f"The task was set in {episode.scene}, and is flown in {scene.name}.",)
        return EpisodeSetup(
            task, start, episode if has_own_image else None, notes=notes if elsewhere else ()
        )

    def after(self, prefix: BranchPrefix) -> "EpisodeSetup":
        """Return this setup as a branch of another task's flight. Both must start in one place."""
        gap_m = float(np.linalg.norm(prefix.poses[0].position_m - self.start.position_m))
        if gap_m > 1.0:
            raise SkyTwinError(
                f"{prefix.episode.path}: it starts {gap_m:.0f} m from where --task does, so a "
                "branch of it cannot be scored against that task. Leave --task out."
            )
        return replace(self, original=prefix.episode, prefix=prefix)

    def first_capture(self, mounts: Sequence[Mount]) -> Capture | None:
        """Return the original's frame of step 0, if its camera is like the first mount."""
        if self.original is None or not mounts:
            return None
        ours, step_t_s = mounts[0], self.original.step_t_s
        alike = {
            theirs.name
            for theirs in self.original.mounts
            if theirs == ours or theirs.look == ours.look == "huge-bench"
        }
        frame = next((frame for frame in self.original.frames if frame.camera in alike), None)
        if frame is None or (step_t_s is not None and frame.t_s > step_t_s[0] + 1e-6):
            return None
        return Capture(frame.t_s, ours.name, ours.deliver(frame.load()))


def vehicle_context(
    spec: FlightSpec, scene: Scene, task: Task, start: Pose, mounts: tuple[Mount, ...]
) -> VehicleContext:
    """Return what a vehicle may know before it goes to `start`."""
    route_m = start.position_m[None] if task.route is None else task.route.positions_m
    return VehicleContext(
        scene.mesh, scene.georeference, start, route_m, spec.body_radius_m, spec.seed, mounts
    )


def generated_task(spec: FlightSpec, scene: Scene, renderers: Renderers) -> Task:
    """Generate the task that the spec describes."""
    from skytwin_hil.tasks import Length, generate_task

    lengths = {length: length for length in get_args(Length)}
    length = None if spec.length is None else pick(lengths, spec.length, "length")
    task = generate_task(
        spec.task, scene, spec.seed, target=spec.target, length=length, renderers=renderers
    )
    return replace(task, split=spec.split or task.split)
