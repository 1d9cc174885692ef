"""The part of an earlier episode that a branch begins with, so that it is scored whole."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import get_args

import numpy as np

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import Ending, Episode
from skytwin_replay.episode.mcap.recorder import Recorder
from skytwin_replay.episode.mcap.schema import TrackName
from skytwin_replay.episode.trajectory import Trajectory

_INSTANT_S = 1e-6


@dataclass(frozen=True, eq=False)
class BranchPrefix:
    """A parent episode, up to the step at which a branch takes over."""

    episode: Episode
    track: Trajectory
    """The parent's trajectory that is scored."""
    step_t_s: Floats
    poses: tuple[Pose, ...]
    """The level pose at each step, from 0 to the branch's first, as in `step_t_s`."""

    @staticmethod
    def of(episode: Episode, step: int) -> "BranchPrefix":
        """Return the episode up to this step. Raise if no flight can go on from there."""
        track = episode.best_track
        if track is None or episode.step_t_s is None or len(episode.step_t_s) == 0:
            raise SkyTwinError(f"{episode.path}: it has no steps, so none can be flown on from.")
        last = len(episode.step_t_s) - 1
        if not 0 <= step <= last:
            raise SkyTwinError(f"{episode.path}: its steps are 0 to {last}, and --step is {step}.")
        step_t_s = episode.step_t_s[: step + 1]
        flown = (track.t_s >= step_t_s[0]) & (track.t_s <= step_t_s[-1] + _INSTANT_S)
        if not track.valid[flown].all():
            problem = "has an invalid pose"
        elif any(e.kind == "contact" and e.t_s < step_t_s[-1] + _INSTANT_S for e in episode.events):
            problem = "has already touched the mesh"
        else:
            poses = map(track[track.valid].pose_at, step_t_s)
            level = tuple(Pose.level(pose.position_m, pose.yaw_rad) for pose in poses)
            return BranchPrefix(episode, track, step_t_s, level)
        raise SkyTwinError(f"{episode.path}: by step {step} it {problem}. Give an earlier --step.")

    @property
    def step(self) -> int:
        return len(self.step_t_s) - 1

    @property
    def end_s(self) -> float:
        return float(self.step_t_s[-1])

    def write(
        self, recorder: Recorder, tracks: Collection[TrackName], cameras: Collection[str]
    ) -> None:
        """Copy what came before the branch's first step, for these tracks and cameras."""
        episode, before_s = self.episode, self.end_s - _INSTANT_S
        for name in tracks:
            # A source that keeps only one track made no difference between them.
            track: Trajectory = getattr(episode, name) or self.track
            for row in np.flatnonzero(track.t_s < before_s):
                pose = Pose(track.positions_m[row], track.wxyz[row])
                valid, reset = bool(track.valid[row]), bool(track.resets[row])
                recorder.pose(name, float(track.t_s[row]), pose, valid=valid, reset=reset)
        for number, t_s in enumerate(self.step_t_s[:-1].tolist()):
            recorder.step(t_s, number)
        for decision in episode.decisions:
            if decision.step < self.step:
                recorder.decision(float(self.step_t_s[decision.step]), decision)
        for event in episode.events:
            if event.t_s < before_s and event.kind not in get_args(Ending):
                recorder.event(event)
        for frame in episode.frames:
            if frame.t_s < before_s and frame.camera in cameras:
                recorder.frame(frame.t_s, frame.camera, frame.load())
