"""What a vehicle's sensors gave at each step of an earlier flight, or would give along a route."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats, Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.cameras.twin import TwinCameras
from skytwin_hil.flight.episode_setup import EpisodeSetup
from skytwin_hil.flight.resolve import with_settings_of
from skytwin_hil.interfaces import flown_through, make_interface
from skytwin_hil.interfaces.base import SensorReadings
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.episode import Episode, Frame
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_scene.scene import Scene

log = logging.getLogger("skytwin")

_INSTANT_S = 1e-6
_KEPT_VIEWS = 32


class CachedCameras:
    """The twin's cameras. They keep their latest views, and give out copies."""

    def __init__(self, twin: TwinCameras, mounts: Sequence[Mount]) -> None:
        self.mounts = tuple(mounts)
        self._images = lru_cache(_KEPT_VIEWS)(partial(twin.capture, self.mounts))
        self._depths_m = lru_cache(_KEPT_VIEWS)(partial(twin.depths_m, self.mounts))
        self._at_pose: dict[bytes, VehicleState] = {}

    def images(self, state: VehicleState) -> dict[str, Image]:
        return {
            capture.camera: capture.image.copy() for capture in self._images(self._first_at(state))
        }

    def depths_m(self, state: VehicleState) -> dict[str, Floats]:
        depths_m = self._depths_m(self._first_at(state))
        return {name: depth_m.copy() for name, depth_m in depths_m.items()}

    def _first_at(self, state: VehicleState) -> VehicleState:
        """Return the first state that had this pose, so that they share a view."""
        pose = state.actual
        return self._at_pose.setdefault(pose.position_m.tobytes() + pose.wxyz.tobytes(), state)


@dataclass(frozen=True, eq=False)
class History:
    """A vehicle's state at each step, with its cameras. A picture that was not kept is rendered."""

    states: Sequence[VehicleState]
    cameras: CachedCameras
    frames: Mapping[int, Mapping[str, Frame]] = field(default_factory=dict)
    """The recorded pictures, by step and camera."""
    first: Image | None = None
    """A dataset's own first picture."""

    @staticmethod
    def along(
        poses: Sequence[Pose], step_s: float, cameras: CachedCameras, first: Image | None = None
    ) -> "History":
        """Return the history of a vehicle that is at each of these poses in turn."""
        start = History([VehicleState(0.0, poses[0])], cameras, first=first)
        return start.continued(0, poses[1:], step_s)

    @staticmethod
    def of(episode: Episode, cameras: CachedCameras, first: Image | None = None) -> "History":
        """Return what the policy of an episode had at each step."""
        if episode.best_track is None or episode.step_t_s is None:
            raise SkyTwinError(f"{episode.path}: it has no steps, so no policy observed it.")
        states = _states_of(episode, episode.step_t_s)
        # A benchmark's video is only a lossy copy of what its policy saw.
        is_exact = episode.metadata.spec is not None or episode.is_reference
        mounts = set(cameras.mounts) & set(episode.mounts) if is_exact else set()
        return History(states, cameras, _frames_of(episode, states, mounts), first)

    def continued(self, step: int, poses: Sequence[Pose], step_s: float) -> "History":
        """Return this history up to a step, followed by one step to each of these poses."""
        states = list(self.states[: step + 1])
        for pose in poses:
            before = states[-1]
            velocity_m_s = (pose.position_m - before.actual.position_m) / step_s
            states.append(VehicleState(round(before.t_s + step_s, 9), pose, None, velocity_m_s))
        return replace(
            self, states=states, frames={k: self.frames[k] for k in self.frames if k <= step}
        )

    def images(self, step: int) -> dict[str, Image]:
        kept = self.frames.get(step, {})
        is_whole = len(kept) == len(self.cameras.mounts)
        rendered = {} if is_whole else self.cameras.images(self.states[step])
        return rendered | {camera: frame.load() for camera, frame in kept.items()}

    def depths_m(self, step: int) -> dict[str, Floats]:
        return self.cameras.depths_m(self.states[step])

    def first_image(self) -> Image:
        if self.first is not None:
            return self.first.copy()
        return self.images(0)[self.cameras.mounts[0].name]

    def readings(self, step: int) -> SensorReadings:
        state = self.states[step]
        return SensorReadings(
            step,
            state.t_s,
            state.observed,
            state.velocity_m_s,
            cache(partial(self.images, step)),
            cache(partial(self.depths_m, step)),
            self.first_image,
            tuple(earlier.observed for earlier in self.states[:step]),
        )


def observation_of(episode: Episode, step: int, scene: str | Path | None = None) -> Any:
    """Return the observation that an episode's policy got at a step. See `Episode.observation`."""
    found = SceneResolver(scene).find(episode.scene, episode.scene_source)
    if found is None:
        raise SkyTwinError(
            f"{episode.path}: its scene, {episode.scene or 'which it does not name'}, is not at "
            "hand. Pass scene=."
        )
    config = with_settings_of(episode, flown_through(episode))
    interface = make_interface(config, episode.task, found)
    twin = TwinCameras(found, episode.metadata.flown.lod_px)
    first = EpisodeSetup(episode.task, Pose.level(np.zeros(3), 0), _giver(episode))
    given = first.first_capture(interface.mounts)
    history = History.of(
        episode, CachedCameras(twin, interface.mounts), given.image if given else None
    )
    _check_step(episode, step, len(history.states))
    is_kept = len(history.frames.get(step, {})) == len(interface.mounts)
    has_depth = (
        interface.settings.get("depth") or interface.settings.get("depth_mode", "off") != "off"
    )
    if why := _why_inexact(episode, step, bool(has_depth or not is_kept), found):
        log.warning("%s: %s", episode.path, why)
    # An interface may keep the actions so far, and the observation before this one.
    parent = episode.metadata.parent
    earlier = [d for d in episode.decisions if (parent.step if parent else 0) <= d.step < step]
    if episode.metadata.spec and earlier:
        for decision in earlier:
            interface.interpret(decision.action, decision.step)
        interface.observe(history.readings(earlier[-1].step))
    return interface.observe(history.readings(step))


def _giver(episode: Episode) -> Episode | None:
    """Return the episode if its earliest frame is the first picture that its policy was given."""
    return episode if episode.metadata.first_image == "given" or episode.is_reference else None


def _check_step(episode: Episode, step: int, steps: int) -> None:
    if not 0 <= step < steps:
        raise SkyTwinError(f"{episode.path}: its steps are 0 to {steps - 1}, not {step}.")
    asked = [decision.step for decision in episode.decisions]
    if asked and step not in asked and episode.metadata.spec:
        nearest = min(asked, key=lambda other: (other > step, abs(other - step)))
        raise SkyTwinError(
            f"{episode.path}: its policy gave no answer at step {step}. It did at step {nearest}; "
            "`decisions` lists them all."
        )


def _why_inexact(episode: Episode, step: int, is_rendered: bool, scene: Scene) -> str | None:
    if episode.metadata.spec is None:
        return "SkyTwin did not fly it, so its observation is made again from its track."
    if not (episode.nominal_clock or any(d.observed for d in episode.decisions if d.step == step)):
        return "it did not record its velocity, so that is taken from its track."
    vehicle, digest = episode.metadata.flown.vehicle, episode.metadata.mesh_digest
    if is_rendered and vehicle and vehicle.settings.get("camera"):
        return "what it did not keep is rendered again, without its own camera's faults or view."
    if is_rendered and digest and digest != (scene.mesh and scene.mesh.digest):
        return "what it did not keep is rendered again, in a scene that has changed since."
    return None


def _states_of(episode: Episode, step_t_s: Floats) -> list[VehicleState]:
    """Return the state at each step: as a decision recorded it, or else from the tracks."""
    true, estimated = (t and t[t.valid] for t in (episode.true, episode.estimated))
    track = estimated or true
    if not track:
        raise SkyTwinError(f"{episode.path}: it has no valid pose.")
    recorded = {decision.step: decision.observed for decision in episode.decisions}
    states = []
    for step, t_s in enumerate(step_t_s.tolist()):
        if seen := recorded.get(step):
            t_s, velocity_m_s = seen.t_s, np.array(seen.velocity_m_s)
            pose = Pose(np.array(seen.position_m), np.array(seen.wxyz))
        else:
            pose = track.pose_at(t_s)
            before_s = float(track.t_s[max(np.searchsorted(track.t_s, t_s - _INSTANT_S) - 1, 0)])
            moved_m = pose.position_m - track.pose_at(before_s).position_m
            velocity_m_s = moved_m / max(t_s - before_s, _INSTANT_S)
        states.append(VehicleState(t_s, true.pose_at(t_s) if true else None, pose, velocity_m_s))
    return states


def _frames_of(
    episode: Episode, states: Sequence[VehicleState], mounts: set[Mount]
) -> dict[int, dict[str, Frame]]:
    """Return each step's frames: for each camera, the last since the step before."""
    names = {mount.name for mount in mounts}
    # A policy may observe before the steps under way have ended.
    t_s = np.minimum.accumulate([state.t_s for state in reversed(states)])[::-1]
    frames: dict[int, dict[str, Frame]] = defaultdict(dict)
    for frame in episode.frames:
        if frame.camera in names and frame.t_s <= t_s[-1] + _INSTANT_S:
            step = int(np.searchsorted(t_s, frame.t_s - _INSTANT_S))
            frames[int(np.searchsorted(t_s, t_s[step], "right")) - 1][frame.camera] = frame
    return dict(frames)
