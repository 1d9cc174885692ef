"""An episode, with all that the panels and the 3D view derive from it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skytwin_replay.episode import Decision, Episode
from skytwin_replay.run import Replay
from skytwin_replay.traces import Trace, traces
from skytwin_replay.verdict import StageResult
from skytwin_scene.arrays import Floats, Vec3, vec3
from skytwin_scene.sweep import Contact
from skytwin_viewer.library import Entry
from skytwin_viewer.provenance import flown_by

_FRAMED_WITHIN_M = 1500.0


@dataclass(frozen=True)
class Moment:
    t_s: float
    kind: str
    """`fault`, `contact` or `event`."""
    text: str


@dataclass(frozen=True)
class Area:
    """A ball around a flight, rounded so that it seldom changes while the flight is live."""

    centre_m: Vec3
    radius_m: float
    floor_z_m: float


@dataclass(frozen=True, eq=False)
class Shown:
    entry: Entry
    replay: Replay

    @staticmethod
    def of(entry: Entry) -> "Shown":
        return Shown(entry, entry.replay())

    @property
    def episode(self) -> Episode:
        return self.replay.episode

    @property
    def contact(self) -> Contact | None:
        sweep = self.replay.analysis.sweep
        return sweep.contact if sweep else None

    @property
    def flown_by(self) -> str:
        """What flew, where the episode says."""
        return flown_by(self.episode.settings)

    @property
    def stages(self) -> tuple[StageResult, ...]:
        progress = self.replay.analysis.progress
        return progress.stages if progress else ()

    @property
    def span_s(self) -> tuple[float, float]:
        times_s = self.step_times_s if self.episode.flown is None else self.episode.flown.t_s
        return float(times_s[0]), float(times_s[-1])

    @cached_property
    def points_m(self) -> Floats:
        """What a view of this episode must hold: its route, its goal and its path."""
        task, flown = self.episode.task, self.episode.flown
        parts = [] if task.route is None else [task.route.positions_m]
        if task.goal is not None:
            reach_m = self.entry.run.rules.goal_radius_m * np.vstack([np.eye(3), -np.eye(3)])
            parts.append(task.goal.position_m + reach_m)
        if flown is not None:
            # A runaway would shrink the task to a dot.
            gaps_m = np.linalg.norm(flown.positions_m - flown.positions_m[0], axis=1)
            parts.append(flown.positions_m[gaps_m < _FRAMED_WITHIN_M if parts else gaps_m >= 0])
        return np.concatenate(parts) if parts else np.zeros((1, 3))

    @cached_property
    def area(self) -> Area:
        low_m, high_m = self.points_m.min(axis=0), self.points_m.max(axis=0)
        notch_m = 2.0 ** np.ceil(np.log2(max(math.dist(low_m, high_m), 8.0))) / 8
        centre_m = notch_m * np.round((low_m + high_m) / 2 / notch_m)
        radius_m = notch_m * max(np.ceil(math.dist(low_m, high_m) / 2 / notch_m), 4)
        return Area(vec3(centre_m), float(radius_m), float(notch_m * (low_m[2] // notch_m - 1)))

    @cached_property
    def traces(self) -> dict[str, Trace]:
        return traces(self.episode, self.replay.analysis, self.entry.run.rules)

    @cached_property
    def moments(self) -> list[Moment]:
        """What is worth jumping to, in order."""
        diagnosis, contact = self.replay.analysis.diagnosis, self.contact
        found = [Moment(contact.t_s, "contact", "Contact")] if contact else []
        if diagnosis:
            if diagnosis.t_s is not None:
                found.append(Moment(diagnosis.t_s, "fault", "First fault"))
            found += [Moment(f.t_s, "event", f.text) for f in diagnosis.findings if f.t_s]
        match self.episode.settings.get("parent"):
            case {"step": int(step)} if 0 <= step < len(self.step_times_s):
                found.append(Moment(float(self.step_times_s[step]), "event", "The branch begins"))
        for event in self.episode.events:
            if event.kind != "contact" or contact is None:
                kind = "contact" if event.kind == "contact" else "event"
                found.append(Moment(event.t_s, kind, event.text or event.kind))
        return sorted(found, key=lambda moment: moment.t_s)

    def time_of(self, kind: str) -> float | None:
        return next((moment.t_s for moment in self.moments if moment.kind == kind), None)

    @cached_property
    def step_times_s(self) -> Floats:
        """Where stepping stops: the policy's steps, or the poses of a source that has none."""
        steps, flown = self.episode.step_t_s, self.episode.flown
        if steps is not None and len(steps):
            return steps
        return np.zeros(1) if flown is None else flown.t_s

    def step_at(self, t_s: float) -> int:
        """The last step that has been reached."""
        return max(int(np.searchsorted(self.step_times_s, t_s + 1e-6)) - 1, 0)

    def decision_at(self, t_s: float) -> Decision | None:
        step = self.step_at(t_s)
        return next((d for d in reversed(self.episode.decisions) if d.step <= step), None)


def aligned_time_s(t_s: float, shown: Shown, other: Shown) -> float:
    """When the other was as far through the same stage. After a failure, the clocks run alike."""
    knots = {shown.span_s[0]: other.span_s[0]}
    theirs = {stage.id: stage for stage in other.stages}
    for ours in shown.stages:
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
