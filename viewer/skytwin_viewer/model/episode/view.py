"""An episode, with all that the panels and the 3D view derive from it."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np

from skytwin_core.geometry.polyline import distances_to_m
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats, Vec3, vec3
from skytwin_replay.analysis.diagnosis.not_started import has_started
from skytwin_replay.analysis.time_series import Trace, motion_traces, traces
from skytwin_replay.analysis.verdict import StageResult
from skytwin_replay.episode.episode import NOMINAL_STEP_S, Decision, Episode
from skytwin_replay.episode.metadata import Geofence
from skytwin_replay.episode.task import Stage
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.runs.run import AnalysedEpisode
from skytwin_scene.annotations import Landmark
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import Contact
from skytwin_scene.scene import Scene
from skytwin_viewer.model.bounds import Area
from skytwin_viewer.model.catalog import CatalogSnapshot
from skytwin_viewer.model.entries import Entry
from skytwin_viewer.model.episode import trajectories
from skytwin_viewer.model.episode.answers import policy_traces
from skytwin_viewer.model.episode.events import TimelineEvent, timeline_events
from skytwin_viewer.model.provenance import flown_by

_FRAMED_WITHIN_M = 1500.0
_LEAD_IN_S = 5.0
_OPEN: "WeakValueDictionary[Entry, EpisodeView]" = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class EpisodeView:
    """An analysed episode, with the tracks, traces and events that every display draws."""

    entry: Entry
    analysed: AnalysedEpisode

    @staticmethod
    def of(entry: Entry) -> "EpisodeView":
        """Return an entry's view. Browsers that have the same entry open share it."""
        if (view := _OPEN.get(entry)) is None:
            analysed = entry.analysed()
            view = EpisodeView(
                entry, analysed if has_started(analysed.episode) else _unscored(analysed)
            )
        return _OPEN.setdefault(entry, view)

    @property
    def episode(self) -> Episode:
        return self.analysed.episode

    @property
    def scene(self) -> Scene | None:
        return self.analysed.scene

    @property
    def mesh(self) -> Mesh | None:
        return self.scene.mesh if self.scene else None

    @property
    def contact(self) -> Contact | None:
        sweep = self.analysed.analysis.sweep
        return sweep.contact if sweep else None

    @property
    def flown_by(self) -> str:
        """Return what flew in words, or "" if the episode does not say."""
        if self.episode.is_reference:
            return "a dataset's demonstration, flown by no policy"
        return flown_by(self.episode.metadata)

    @property
    def stages(self) -> tuple[StageResult, ...]:
        progress = self.analysed.analysis.progress
        return progress.stages if progress else ()

    @property
    def route_stages_m(self) -> list[tuple[Stage, Floats]]:
        """Return each stage of the route with its points, from where the stage before ended."""
        if (route := self.episode.task.route) is None:
            return []
        stages = route.stages or (Stage(3, "route", 0, len(route) - 1),)
        return [(s, route.positions_m[max(s.first - 1, 0) : s.last + 1]) for s in stages]

    @property
    def span_s(self) -> tuple[float, float]:
        """Return the start and the end of the scored part."""
        times_s = self.step_times_s if self.episode.flown is None else self.episode.flown.t_s
        return float(times_s[0]), float(times_s[-1])

    @cached_property
    def whole_span_s(self) -> tuple[float, float]:
        """Return the start and the end of all that was recorded, but for an autopilot's boot."""
        best, times_s = self.episode.best_track, [event.t_s for event in self.episode.events]
        times_s += self.span_s if best is None else best.t_s[[0, -1]].tolist()
        has_booted = self.episode.metadata.aircraft is not None
        earliest_s = float(best.t_s[0]) - _LEAD_IN_S if best and has_booted else -math.inf
        return max(min(times_s), earliest_s), max(times_s)

    @cached_property
    def path(self) -> Trajectory | None:
        """Return the whole flown path, with the take-off and the landing."""
        return trajectories.whole_path(self.episode)

    @cached_property
    def other_tracks(self) -> dict[str, Trajectory]:
        return trajectories.other_tracks(self.episode)

    @cached_property
    def unscored(self) -> list[trajectories.UnscoredSpan]:
        return [] if self.path is None else trajectories.unscored(self.episode, self.path)

    @cached_property
    def fence(self) -> Geofence | None:
        return self.episode.metadata.fence

    def pose_at(self, t_s: float) -> Pose | None:
        """Return the vehicle's pose, or None at a time when it is not known."""
        best = self.episode.best_track
        return None if best is None else trajectories.pose_if_known(best, t_s)

    @property
    def place_m(self) -> Vec3 | None:
        """Return where the flight went instead of its target."""
        diagnosis = self.entry.result.diagnosis
        return diagnosis.place_m if diagnosis else None

    @cached_property
    def target_m(self) -> Vec3 | None:
        """Return where a route's target is. It is None for a road, and for a search's goal."""
        scene, task = self.scene, self.episode.task
        if scene is None or task.route is None or task.goal:
            return None
        route_m, target = task.route.positions_m, self.entry.result.target
        # Several places may share a name.
        found_m = [place.position_m for place in scene.places if place.name == target]
        found_m += [
            vec3(np.mean(outline.points_m, axis=0))
            for outline in scene.outlines
            if outline.name == target and outline.kind != "road" and not found_m
        ]
        return min(
            found_m, key=lambda at_m: distances_to_m(route_m, np.array(at_m)).min(), default=None
        )

    @cached_property
    def unmarked_landmarks(self) -> tuple[Landmark, ...]:
        """Return the scene's landmarks, without any at `place_m` or `target_m`."""
        scene, marked_m = self.scene, (self.place_m, self.target_m)
        landmarks = scene.landmarks if scene else ()
        return tuple(landmark for landmark in landmarks if landmark.position_m not in marked_m)

    @cached_property
    def points_m(self) -> Floats:
        """Return the points to keep in view: the route, its target or goal, the path, `place_m`."""
        return self._points_m(self.episode.flown)

    @cached_property
    def whole_points_m(self) -> Floats:
        return self._points_m(self.path)

    def _points_m(self, flown: Trajectory | None) -> Floats:
        task = self.episode.task
        parts = [np.array([at_m]) for at_m in (self.place_m, self.target_m) if at_m]
        if task.route is not None:
            parts.append(task.route.positions_m)
        if task.goal is not None:
            reach_m = self.entry.rules.goal_radius_m * np.vstack([np.eye(3), -np.eye(3)])
            parts.append(task.goal.position_m + reach_m)
        if self.episode.original:
            parts.append(self.episode.original.positions_m)
        if flown is not None:
            # A runaway would shrink the task to a dot.
            gaps_m = np.linalg.norm(flown.positions_m - flown.positions_m[0], axis=1)
            parts.append(flown.positions_m[gaps_m < (_FRAMED_WITHIN_M if parts else math.inf)])
        return np.concatenate(parts) if parts else np.zeros((1, 3))

    @cached_property
    def area(self) -> Area:
        return Area.around(self.whole_points_m)

    @cached_property
    def traces(self) -> dict[str, Trace]:
        found = traces(self.episode, self.analysed.analysis, self.entry.rules)
        if not self.other_tracks:
            found.pop("tracking", None)
        return found | policy_traces(self.episode)

    @cached_property
    def whole_traces(self) -> dict[str, Trace]:
        """Return the whole flight's height and speed, if there is more than the scored part."""
        return motion_traces(self.path) if self.path and self.unscored else {}

    @cached_property
    def events(self) -> list[TimelineEvent]:
        """Return the events that are worth jumping to, in order of time."""
        return timeline_events(self.analysed)

    def time_of(self, kind: str) -> float | None:
        return next((event.t_s for event in self.events if event.kind == kind), None)

    @cached_property
    def step_times_s(self) -> Floats:
        """Return the times of the policy's steps, or of the poses if the source has no steps."""
        steps, track = self.episode.step_t_s, self.episode.flown or self.episode.best_track
        if steps is not None and len(steps):
            return steps
        return np.zeros(1) if track is None else track.t_s

    def step_at(self, t_s: float) -> int:
        """Return the last step that has been reached."""
        return max(int(np.searchsorted(self.step_times_s, t_s + 1e-6)) - 1, 0)

    def stepped_s(self, t_s: float, steps: int) -> float:
        """Return the time that many steps on.

        Outside the scored part, a step has a nominal length.
        """
        times_s = self.step_times_s
        step = self.step_at(t_s) + steps
        inside = times_s[0] - 1e-6 <= t_s <= times_s[-1] + 1e-6
        if inside and 0 <= step < len(times_s):
            return float(times_s[step])
        if inside:
            beyond = min(step, 0) or step - len(times_s) + 1
            return float(times_s[0 if step < 0 else -1]) + beyond * NOMINAL_STEP_S
        return t_s + steps * NOMINAL_STEP_S

    def phase_at(self, t_s: float) -> str:
        """Return the step in words, or the name of the part of the flight that has no steps."""
        if self.has_step_at(t_s):
            return f"step {self.step_at(t_s)}"
        part = self._unscored_at(t_s)
        return part.name if part and t_s >= part.start_s else ""

    def has_step_at(self, t_s: float) -> bool:
        """Return whether the policy was taking steps at a time."""
        return self.episode.step_t_s is not None and self._unscored_at(t_s) is None

    def _unscored_at(self, t_s: float) -> trajectories.UnscoredSpan | None:
        start_s, end_s = self.span_s
        if self.unscored and (self.episode.flown is None or t_s < start_s - 1e-6):
            return self.unscored[0]
        if self.unscored and t_s > end_s + 1e-6 and self.unscored[-1].start_s >= end_s:
            return self.unscored[-1]
        return None

    def decision_at(self, t_s: float) -> Decision | None:
        if t_s < self.step_times_s[0] - 1e-6:
            return None
        decisions = self.episode.decisions
        made = bisect_right(decisions, self.step_at(t_s), key=lambda decision: decision.step)
        return decisions[made - 1] if made else None


def refreshed_views(snapshot: CatalogSnapshot) -> list[EpisodeView]:
    """Return new views of the live flights that someone has open."""
    # `valuerefs` copies at once. Iterating would fail if a browser opened an episode meanwhile.
    opened = filter(None, (reference() for reference in _OPEN.valuerefs()))
    entries = (snapshot.entries.get(view.entry.id) for view in opened)
    return [EpisodeView.of(entry) for entry in entries if entry and entry.latest_read]


def _unscored(analysed: AnalysedEpisode) -> AnalysedEpisode:
    """Return the episode with no scored part, for a flight that no policy has flown yet."""
    return replace(
        analysed, episode=replace(analysed.episode, scored_span_s=(-math.inf, -math.inf))
    )


def aligned_time_s(t_s: float, view: EpisodeView, other: EpisodeView) -> float:
    """Return when `other` was as far through the same stage as `view` is at `t_s`.

    After a failed stage, the two clocks run at the same rate.
    """
    if view.episode.flown is None and view.unscored:
        return other.span_s[0]
    knots = {view.span_s[0]: other.span_s[0]}
    theirs = {stage.id: stage for stage in other.stages}
    for ours in view.stages:
        match = theirs.get(ours.id)
        if match is None or ours.span_s is None or match.span_s is None:
            break
        knots.setdefault(ours.span_s[0], match.span_s[0])
        # A stage that was broken off ends early, and stretching the other to it would mislead.
        if not ours.status == match.status == "passed":
            break
        knots.setdefault(ours.span_s[1], match.span_s[1])
    ours_s, theirs_s = zip(*sorted(knots.items()), strict=True)
    return float(np.interp(t_s, ours_s, theirs_s)) + max(t_s - ours_s[-1], 0.0)
