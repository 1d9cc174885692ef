"""What a flight writes into its episode file."""

import itertools
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import plain
from skytwin_hil.flight.branch import BranchPrefix
from skytwin_hil.flight.cameras.twin import Capture
from skytwin_hil.flight.episode_setup import EpisodeSetup
from skytwin_hil.interfaces.base import Interface
from skytwin_hil.vehicles import settings_of
from skytwin_hil.vehicles.faults.schedule import later_faults
from skytwin_hil.vehicles.faults.settings import CameraFaults
from skytwin_hil.vehicles.types import Command, VehicleState
from skytwin_replay.episode.config import ComponentConfig, FlightSpec
from skytwin_replay.episode.episode import Decision, Ending, Event, ObservedState
from skytwin_replay.episode.faults import unmet_event
from skytwin_replay.episode.mcap.recorder import Recorder
from skytwin_replay.episode.mcap.schema import EpisodeHeader, StoredTask, TrackName
from skytwin_scene.scene import Scene

MAX_TEXT_CHARACTERS = 100_000


class FlightRecorder:
    """Writes a flight's episode file. Before `open` and after `close`, it writes nothing."""

    def __init__(self, spec: FlightSpec) -> None:
        self.path: Path | None = None
        self._keeps_frames = spec.frames != "none"
        self._recorder: Recorder | None = None
        self._estimated_s = -1.0
        self._sampled_s: float | None = None
        settings = settings_of(spec.vehicle)
        self._faults_to_come = later_faults(settings) if isinstance(settings, CameraFaults) else {}

    def open(
        self,
        path: Path,
        header: EpisodeHeader,
        start: VehicleState,
        first: Capture | None,
        prefix: BranchPrefix | None,
    ) -> Path:
        """Create the file, write what comes before the flight, and return the file's path.

        A `first` image from elsewhere becomes the earliest frame of its camera.
        """
        self._recorder = _new_recorder(path, header)
        self.path = self._recorder.path
        theirs = prefix.episode.mounts if prefix and prefix.step and self._keeps_frames else ()
        cameras = [mount.name for mount in header.mounts if mount in theirs]
        if first and first.camera not in cameras:
            self.frame(first if prefix else replace(first, t_s=start.t_s))
        if prefix:
            prefix.write(self._recorder, ["commanded", *_poses(start)], cameras)
        return self.path

    def sample(self, sample: VehicleState) -> None:
        if not self._recorder:
            return
        if sample.throttle is not None and self._sampled_s is not None:
            self._recorder.throttle((self._sampled_s + sample.t_s) / 2, sample.throttle)
        self._sampled_s = sample.t_s
        for track, pose in _poses(sample).items():
            if track != "estimated":
                self._recorder.pose(track, sample.t_s, pose)
            elif (t_s := max(sample.t_s - sample.age_s, 0.0)) > self._estimated_s + 1e-6:
                # At its own time, so that a slow link is not taken for a bad estimator.
                self._estimated_s = t_s
                self._recorder.pose(track, t_s, pose, valid=sample.valid, reset=sample.reset)

    def step(
        self, t_s: float, number: int, commanded: Pose, due_s: float, valid: bool = True
    ) -> None:
        if self._recorder:
            self._recorder.step(t_s, number)
        self.commanded(due_s, commanded, valid=valid)

    def commanded(self, t_s: float, pose: Pose, valid: bool = True) -> None:
        if self._recorder:
            self._recorder.pose("commanded", t_s, pose, valid=valid)

    def original(self, t_s: float, pose: Pose) -> None:
        if self._recorder:
            self._recorder.pose("original", t_s, pose)

    def decision(self, t_s: float, decision: Decision) -> None:
        if self._recorder:
            reply = decision.reply and self._storable(decision.reply)
            self._recorder.decision(t_s, replace(decision, reply=reply))

    def frame(self, capture: Capture) -> None:
        # A policy that reads its images late does so on its own thread, perhaps during `close`.
        if (recorder := self._recorder) and self._keeps_frames:
            recorder.frame(capture.t_s, capture.camera, capture.image, capture.aimed)

    def event(self, event: Event) -> None:
        self._faults_to_come.pop(event.text, None)
        if self._recorder:
            self._recorder.event(replace(event, text=self._storable(event.text)))

    def end(self, t_s: float, ending: Ending) -> None:
        for fault in list(self._faults_to_come.values()):
            self.event(unmet_event(t_s, fault))
        if self._recorder:
            self._recorder.end(t_s, ending)

    def run_out(self, samples: Iterable[VehicleState]) -> None:
        """Record what a vehicle reports after the ending, with its events."""
        for sample in samples:
            # A full disk must not stand between the operator and a landing.
            with suppress(SkyTwinError):
                self.sample(sample)
                for event in sample.events:
                    self.event(event)

    def close(self) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder:
            recorder.close()

    def discard(self) -> None:
        """Close the file and delete it."""
        path, self.path = self.path, None
        with suppress(SkyTwinError):
            self.close()
        if path:
            path.unlink(missing_ok=True)

    def _storable(self, text: str) -> str:
        """Return the text, cut to a limit, with any half of a surrogate pair escaped."""
        return text[:MAX_TEXT_CHARACTERS].encode(errors="backslashreplace").decode()


def header_of(
    spec: FlightSpec, scene: Scene, setup: EpisodeSetup, interface: Interface
) -> EpisodeHeader:
    """Return the episode's header, with the settings that the interface really used."""
    spec = replace(spec, interface=ComponentConfig(spec.interface.kind, interface.settings))
    settings = {
        "spec": plain(spec),
        "skytwin": version("skytwin"),
        "mesh_digest": scene.mesh.digest if scene.mesh else None,
    }
    if scene.mesh:
        low_m, high_m = scene.mesh.bounds_m
        settings["mesh_size_m"] = (high_m - low_m).tolist()
    if not scene.scaled:
        settings["scene_scaled"] = False
    if spec.parent:
        settings["parent"] = plain(spec.parent)
    theirs: tuple[Mount, ...] = setup.prefix.episode.mounts if setup.prefix else ()
    names = {mount.name for mount in interface.mounts}
    notes = setup.notes + interface.notes
    if spec.lod_px and scene.splats_path:
        notes += (f"Its cameras merged far splats into blobs up to {spec.lod_px:g} pixels wide.",)
    return EpisodeHeader(
        task=StoredTask.of(setup.task),
        scene=scene.name or None,
        scene_source=scene.source or None,
        mounts=interface.mounts + tuple(mount for mount in theirs if mount.name not in names),
        settings=settings,
        notes=notes,
    )


def decision_of(
    command: Command,
    step: int,
    target: Pose,
    reply: str | None,
    latency_s: float | None,
    observed: VehicleState,
) -> Decision:
    """Return a command as the episode keeps it. Its plan leads on from `target`."""
    plan = itertools.accumulate(command.plan, lambda pose, move: move.target(pose), initial=target)
    plan_m = tuple(vec3(pose.position_m) for pose in plan)[1:]
    state = _stored_state(observed)
    return Decision(step, command.record, reply, plan_m, command.extras, latency_s, state)


def _stored_state(state: VehicleState) -> ObservedState | None:
    """Return what a policy was told of the vehicle, unless it holds a NaN, which JSON cannot."""
    w, x, y, z = state.observed.wxyz.tolist()
    position_m, velocity_m_s = vec3(state.observed.position_m), vec3(state.velocity_m_s)
    if not all(map(math.isfinite, (w, x, y, z, *position_m, *velocity_m_s))):
        return None
    return ObservedState(state.t_s, position_m, (w, x, y, z), velocity_m_s)


def _new_recorder(path: Path, header: EpisodeHeader) -> Recorder:
    """Create the file. If it exists, use the first free one of `NAME-2`, `NAME-3` and so on."""
    free, numbers = path, itertools.count(2)
    while True:
        # Trying, not looking first, keeps two flights that start at once from taking one name.
        try:
            return Recorder(free, header)
        except SkyTwinError:
            if not free.exists():
                raise
        free = path.with_stem(f"{path.stem}-{next(numbers)}")


def _poses(sample: VehicleState) -> dict[TrackName, Pose]:
    poses: dict[TrackName, Pose | None] = {
        "true": sample.true,
        "estimated": sample.estimated,
        "sent": sample.sent,
    }
    return {track: pose for track, pose in poses.items() if pose}
