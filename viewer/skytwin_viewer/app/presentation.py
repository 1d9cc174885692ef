"""Playing the episodes in turn, for ever. Nothing here draws."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.polyline import interpolate
from skytwin_core.utils.arrays import Floats
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.camera.desired_path import Layout, desired_path, smoothed
from skytwin_viewer.model.camera.planned_path import plan_cameras
from skytwin_viewer.model.camera.storyboard import Pacing, Pause, Phase, Storyboard, storyboard_of
from skytwin_viewer.model.camera.views import FOV_RAD, CameraView
from skytwin_viewer.model.catalog import CatalogSnapshot
from skytwin_viewer.model.episode.story import told_story

_LAYERS = frozenset({"splats", "route", "flown", "original", "fence"})
_EXPLAINING = {"vehicle": {"commanded", "estimated"}, "estimator": {"estimated"}}
"""The tracks that show a layer's fault. Otherwise they would only be clutter."""
_PACING = Pacing(zoom_s=3.5, pause_s=4.5, approach_s=2.5, wide_in_flight=0.75)
_FPS, _HEIGHT_PX = 20, 1000
_NEAREST_M = 40.0
_SMOOTH_S = 0.5
_STORY_SHARE = 0.3
"""The share of the picture's width that the story covers."""


@dataclass(frozen=True, eq=False)
class PresentationClip:
    """One episode of a presentation. A `clock_s` is the audience's time, from 0."""

    storyboard: Storyboard
    clocks_s: Floats
    times_s: Floats
    """For each frame, the time in the flight."""
    views_m: Floats
    """For each frame, the camera's position and then its target."""

    @classmethod
    def of(cls, view: AudienceView, aspect: float) -> "PresentationClip":
        (start_s, end_s), pauses, off_m = view.span_s, [], 0.0
        if view.episode.flown is None:
            start_s = end_s
        elif (failed_s := _failure_s(view)) is not None:
            failed_s = min(max(failed_s, start_s), end_s)
            kind = "fault" if view.crash_s is None else "contact"
            pauses = [Pause(failed_s - start_s, 0, kind, True)]
            if view.crash_s is None:
                off_m = off_route_m(view, failed_s)
        storyboard = storyboard_of([view], pauses, end_s - start_s, _FPS, _PACING)
        times_s = start_s + np.array([frame.elapsed_s for frame in storyboard.frames])
        views_m = _views_m(view, storyboard, aspect, off_m)
        return cls(storyboard, np.arange(len(times_s)) / _FPS, times_s, views_m)

    @property
    def lasts_s(self) -> float:
        return float(self.clocks_s[-1])

    def at(self, clock_s: float) -> tuple[Phase, float]:
        """Return the phase, and the time in the flight."""
        frame = self.storyboard.frames[int(min(clock_s, self.lasts_s) * _FPS)]
        return frame.phase, float(np.interp(clock_s, self.clocks_s, self.times_s))

    def view_at(self, clock_s: float) -> CameraView:
        (row_m,) = interpolate(np.array([clock_s]), self.clocks_s, self.views_m)
        return CameraView(row_m[:3], row_m[3:])

    @property
    def closest_view(self) -> CameraView:
        distances_m = np.linalg.norm(self.views_m[:, :3] - self.views_m[:, 3:], axis=1)
        return self.view_at(self.clocks_s[distances_m.argmin()])


class Presenter:
    """Keeps the presentation's clock, and starts each episode when the one before has ended."""

    def __init__(self, snapshot: CatalogSnapshot) -> None:
        self.state = ViewState(snapshot, with_ghosts=False)
        self.view: AudienceView | None = None
        self.clip: PresentationClip | None = None
        self.clock_s = 0.0
        self.place = -1
        """The index of the current episode in the catalog."""

    def advance(self, elapsed_s: float, snapshot: CatalogSnapshot, aspect: float) -> None:
        """Move the clock on. Episodes that were written meanwhile join between two clips."""
        self.clock_s += elapsed_s
        if self.clip is None or self.clock_s >= self.clip.lasts_s:
            self._begin_next(snapshot, aspect)
        if self.clip:
            self.state.playback.seek(self.clip.at(self.clock_s)[1])

    def _begin_next(self, snapshot: CatalogSnapshot, aspect: float) -> None:
        """Start the next episode. If it cannot be read, the next call tries the one after it."""
        self.view, self.clip, self.clock_s = None, None, 0.0
        self.state = state = ViewState(snapshot, with_ghosts=False)
        if not (entries := snapshot.entries):
            return
        self.place = (self.place + 1) % len(entries)
        entry = entries.at(self.place)
        state.select(entry)
        if state.view is not None:
            diagnosis = entry.result.diagnosis
            state.layers = _LAYERS.union(_EXPLAINING.get(str(diagnosis and diagnosis.layer), ()))
            self.view = AudienceView.showing(state.view)
            self.clip = PresentationClip.of(self.view, aspect)


def off_route_m(view: AudienceView, t_s: float) -> float:
    """Return the distance from the route at a time, or 0 if it is within the tolerance."""
    error = view.traces.get("error")
    off_m = float(np.interp(t_s, error.t_s, error.values)) if error else 0.0
    return off_m if off_m > view.entry.rules.tolerance_m else 0.0


def _failure_s(view: AudienceView) -> float | None:
    """Return the time to pause at: the contact, or else when the cause has become plain to see."""
    if view.crash_s is not None:
        return view.crash_s
    fault_s, error = view.time_of("fault"), view.traces.get("error")
    if fault_s is None or error is None:
        return fault_s
    errors_m = np.where(error.t_s >= fault_s, error.values, 0)
    plain_s = float(error.t_s[np.argmax(errors_m >= 0.9 * errors_m.max())])
    return plain_s if off_route_m(view, plain_s) and plain_s > fault_s else fault_s


def _views_m(view: AudienceView, storyboard: Storyboard, aspect: float, off_m: float) -> Floats:
    """Return the camera's position and target in each frame. `off_m` is the error at the pause."""
    # The verdict covers the foot of the picture and the story its right, so the flight makes room.
    story_width = _STORY_SHARE * aspect if told_story(view.entry.result) else 0.0
    layout = Layout(
        focal=0.5 / math.tan(FOV_RAD / 2),
        reach=(0.33 * aspect, 0.33),
        shift=(-story_width / 2, -0.1),
        retreat=0.2,
        # Away from a wall, a fault shows only against the route, which must stay in the picture.
        nearest_m=max(_NEAREST_M, 4 * off_m),
        drift_rad_s=math.radians(1.2),
    )
    mesh = view.mesh
    desired = desired_path(view, storyboard, "chase", [view], mesh, layout)
    width_px = round(aspect * _HEIGHT_PX)
    cameras = plan_cameras(desired, storyboard, mesh, layout, (width_px, _HEIGHT_PX))
    rows_m = []
    for camera, pivot_m in zip(cameras, desired.pivot_m, strict=True):
        # A browser's lens cannot be shifted, so it looks where the middle of the picture is.
        lens, eye_m = camera.intrinsics, camera.position_m
        ray = (width_px / 2 - lens.cx) / lens.fx, (_HEIGHT_PX / 2 - lens.cy) / lens.fy, 1
        target_m = eye_m + math.dist(eye_m, pivot_m) * camera.rotation_scene_camera @ ray
        rows_m.append([*eye_m, *target_m])
    return smoothed(np.array(rows_m), _SMOOTH_S * _FPS)
