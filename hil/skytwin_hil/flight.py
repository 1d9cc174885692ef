"""One episode in the making. `fly` and the Gymnasium environments are thin drivers of this."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self, TypeVar, cast, get_args

import numpy as np

from skytwin_hil.cameras import CameraSource, TwinCameras
from skytwin_hil.errors import PolicyError
from skytwin_hil.interfaces import INTERFACES
from skytwin_hil.interfaces.protocol import Situation
from skytwin_hil.motion import Command, Move, Sample, Setpoint, leashed
from skytwin_hil.spec import FlightSpec
from skytwin_hil.tasks import generate_task
from skytwin_hil.vehicles import VEHICLES
from skytwin_replay.episode import Decision, Ending, Event
from skytwin_replay.recording.layout import Header, StoredTask
from skytwin_replay.recording.recorder import Recorder
from skytwin_replay.task import Task, TaskKind
from skytwin_replay.track import FARTHEST_M
from skytwin_scene.arrays import Image, Vec3, vec3
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.frames import Pose
from skytwin_scene.opening import open_scene
from skytwin_scene.scene import Scene
from skytwin_scene.sweep import sweep
from skytwin_scene.validation import plain

_T = TypeVar("_T")


class Flight:
    """`reset()`, then `step(action)` until `ending` is set. With a path, it is recorded there."""

    def __init__(
        self,
        spec: FlightSpec,
        path: Path | None = None,
        *,
        scene: Scene | None = None,
        task: Task | None = None,
    ) -> None:
        """A `scene` or `task` that is already at hand stands in for the spec's."""
        self.spec, self.path = spec, path
        make_interface = _pick(INTERFACES, spec.interface.kind, "interface")
        make_vehicle = _pick(VEHICLES, spec.vehicle.kind, "vehicle")
        self.scene = scene or open_scene(spec.scene)
        self.task = task or _task(spec, self.scene)
        self.interface = make_interface(spec.interface.settings, self.task, self.scene)
        self._vehicle = make_vehicle(spec.vehicle.settings, self.scene, spec.seed)
        self._cameras: CameraSource = TwinCameras(self.scene)
        self._recorder: Recorder | None = None
        self._first_image: Image | None = None
        self.step_count = 0
        self.ending: Ending | None = None

    def reset(self) -> Any:
        """Go to the task's start, and return the first observation."""
        assert self.task.route is not None
        self.target = self.task.route.pose(0)
        self._recorder = Recorder(self.path, self._header()) if self.path else None
        self._take(self._vehicle.start(self.target, 0.0))
        self._mark_step(self.target)
        return self._observe()

    def step(self, action: Any, reply: str | None = None) -> Any:
        """Fly an action, and return the next observation. One that cannot be flown ends it all."""
        if self.ending is not None:
            raise SkyTwinError(f"This flight has ended ({self.ending}).")
        try:
            command = self.interface.interpret(action, self.step_count)
            _check(command)
        except PolicyError as error:
            self.abort("policy_error", str(error), reply)
            return None
        self._decided(command.record, reply, self._plan_m(command))
        for move in command.moves:
            if self.ending is None:
                self._fly(move)
        if not command.moves:
            self._finish("stop", "The policy stopped.")
        return None if self.ending else self._observe()

    def abort(self, ending: Ending, text: str, reply: str | None = None) -> None:
        """End the episode here, for a reason that the driver knows."""
        if reply is not None:
            self._decided(None, reply, ())
        layer = "policy" if ending in ("policy_error", "policy_stall") else None
        self._note(Event(self._now.t_s, ending, text, layer))  # type: ignore[arg-type]

    def close(self) -> None:
        recorder = self._recorder
        try:
            if recorder and self.ending is None and hasattr(self, "_now"):
                self.abort("interrupted", "The flight was interrupted.")
            self._vehicle.close()
        finally:
            self._recorder = None
            if recorder:
                recorder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def _fly(self, move: Move) -> None:
        # Building on the last target, not on the vehicle, keeps lag from shortening the route.
        asked = move.target(self.target)
        base = leashed(self.target, self._now.observed.position_m, self.spec.leash_m)
        self.target = move.target(base)
        self._take(
            self._until_contact(self._vehicle.follow(Setpoint(self.target, move.duration_s)))
        )
        self.step_count += 1
        self._mark_step(asked)
        if self.ending is None and self.step_count >= self.interface.step_budget:
            self._finish("budget", f"All {self.step_count} steps were used.")

    def _finish(self, ending: Ending, text: str) -> None:
        self._take(self._until_contact(self._vehicle.come_to_rest()))
        self._note(Event(self._now.t_s, ending, text))

    def _until_contact(self, samples: Sequence[Sample]) -> Sequence[Sample]:
        """The samples up to the first touch of the mesh, which becomes the last of them."""
        mesh = self.scene.mesh
        flies_on = self._vehicle.teleports and self.interface.ignores_contact
        if mesh is None or flies_on or not samples:
            return samples
        path = [self._now, *samples]
        t_s = np.array([sample.t_s for sample in path])
        positions_m = np.array([sample.actual.position_m for sample in path])
        contact = sweep(mesh, t_s, positions_m, self.spec.body_radius_m).contact
        if contact is None:
            return samples
        before = [sample for sample in samples if sample.t_s < contact.t_s]
        after = samples[len(before)]
        place = ", ".join(f"{value:.1f}" for value in contact.point_m)
        event = Event(contact.t_s, "contact", f"Touched the mesh at ({place}).")
        touching = Pose(np.array(contact.centre_m), after.actual.wxyz)
        return [*before, Sample(contact.t_s, touching, None, after.velocity_m_s, None, (event,))]

    def _take(self, samples: Sequence[Sample]) -> None:
        for sample in samples:
            self._now = sample
            poses = {"true": sample.true, "estimated": sample.estimated, "sent": sample.sent}
            for track, pose in poses.items():
                if self._recorder and pose is not None:
                    self._recorder.pose(track, sample.t_s, pose)  # type: ignore[arg-type]
            for event in sample.events:
                self._note(event)
            if self.ending:
                return

    def _note(self, event: Event) -> None:
        if self.ending is not None:
            return
        if event.kind in get_args(Ending):
            self.ending = cast(Ending, event.kind)
        if self._recorder:
            self._recorder.event(event)
            if self.ending:
                self._recorder.end(self._now.t_s, self.ending)

    def _mark_step(self, asked: Pose) -> None:
        if self._recorder:
            self._recorder.step(self._now.t_s, self.step_count)
            self._recorder.pose("commanded", self._now.t_s, asked)

    def _decided(self, record: Any, reply: str | None, plan_m: tuple[Vec3, ...]) -> None:
        if self._recorder:
            self._recorder.decision(self._now.t_s, Decision(self.step_count, record, reply, plan_m))

    def _plan_m(self, command: Command) -> tuple[Vec3, ...]:
        pose, plan_m = self.target, []
        for move in command.plan:
            pose = move.target(pose)
            plan_m.append(vec3(pose.position_m))
        return tuple(plan_m)

    def _observe(self) -> Any:
        now = self._now
        images = cache(partial(self._capture, now))
        depths_m = partial(self._cameras.depths_m, self.interface.mounts, now)
        first = self._first_image
        first_image = None if first is None else lambda: first
        situation = Situation(
            self.step_count, now.t_s, now.observed, now.velocity_m_s, images, depths_m, first_image
        )
        return self.interface.observe(situation)

    def _capture(self, now: Sample) -> dict[str, Image]:
        captures = self._cameras.capture(self.interface.mounts, now)
        if self._first_image is None and captures:
            self._first_image = captures[0].image.copy()
        if self._recorder:
            for capture in captures:
                self._recorder.frame(capture.t_s, capture.camera, capture.image)
        return {capture.camera: capture.image for capture in captures}

    def _header(self) -> Header:
        mesh = self.scene.mesh
        facts = {
            "skytwin": version("skytwin"),
            "renderer": self._cameras.name,
            "mesh_digest": mesh.digest if mesh else None,
        }
        return Header(
            task=StoredTask.of(self.task),
            scene=self.scene.name,
            scene_source=self.scene.source,
            mounts=self.interface.mounts,
            nominal_clock=self._vehicle.teleports,
            settings={"spec": plain(self.spec), **facts},
            notes=self.interface.notes,
        )


def _pick(table: Mapping[str, _T], kind: str, what: str) -> _T:
    if kind not in table:
        raise SkyTwinError(f"There is no {what} `{kind}`. Choose from: {', '.join(table)}.")
    return table[kind]


def _task(spec: FlightSpec, scene: Scene) -> Task:
    kinds: dict[str, TaskKind] = {kind: kind for kind in get_args(TaskKind)}
    return generate_task(_pick(kinds, spec.task, "task"), scene, spec.seed, target=spec.target)


def _check(command: Command) -> None:
    for move in command.moves + command.plan:
        if not (np.abs([*move.position_m, move.yaw_rad]) <= FARTHEST_M).all():
            raise PolicyError("The action holds NaN, infinity or an absurdly large number.")
