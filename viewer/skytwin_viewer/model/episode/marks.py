"""The points of a flight that every view marks and labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from skytwin_core.utils.arrays import Vec3, vec3
from skytwin_replay.episode.mission import MISSION
from skytwin_replay.readers.missions.waypoints import LANDING
from skytwin_viewer.model import palette
from skytwin_viewer.model.episode.trajectories import TAKE_OFF
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.palette import Rgb

Kind = Literal["waypoint", "take-off", "start", "target", "goal", "fault", "contact", "place"]

_COLOURS: dict[Kind, Rgb] = {
    "waypoint": palette.GOAL,
    "take-off": palette.UNSCORED,
    "start": palette.ON_ROUTE,
    "target": palette.GOAL,
    "goal": palette.GOAL,
    "fault": palette.STRAYING,
    "contact": palette.CONTACT,
    "place": palette.PLACE,
}
_MOST_NAME_CHARACTERS = 32
_MOST_WAYPOINTS = 8


@dataclass(frozen=True)
class Mark:
    """A labelled point of a flight or of its scene."""

    kind: Kind
    label: str
    position_m: Vec3
    from_s: float = -math.inf
    """A film or a presentation shows it from then on, so as not to give the ending away."""
    hangs: bool = False
    """Whether its label hangs below it. The others stand above their marks."""

    @property
    def colour(self) -> Rgb:
        return _COLOURS[self.kind]

    @property
    def is_site(self) -> bool:
        """Return whether it marks a place of the scene, rather than a point of the flight."""
        return self.kind in ("place", "target")


def marks_of(view: EpisodeView) -> list[Mark]:
    """Return the marks of a flight, with the most important last."""
    found = [*_task_marks(view), _fault_mark(view), _contact_mark(view), _place_mark(view)]
    marks = list(filter(None, found))
    return [replace(mark, hangs=_hangs(mark, marks, stalk_m(view))) for mark in marks]


def stalk_m(view: EpisodeView) -> float:
    """Return how far a label is from its mark, in a view of the whole flight."""
    return view.area.radius_m / 14


def uncrowded(marks: Sequence[Mark], apart_m: float) -> list[Mark]:
    """Return the marks to label: the sites, and those with no more important mark near them."""
    kept: list[Mark] = []
    for mark in reversed(marks):
        rivals_m = [other.position_m for other in kept if not other.is_site]
        if mark.is_site or all(math.dist(mark.position_m, at_m) > apart_m for at_m in rivals_m):
            kept.append(mark)
    return kept


def _hangs(mark: Mark, marks: Sequence[Mark], stalk_m: float) -> bool:
    """Return whether to hang a label: a site is flown over, but a contact may be on its side."""
    is_over_another = any(
        math.dist(mark.position_m, other.position_m) < 4 * stalk_m
        and mark.position_m[2] - other.position_m[2] > 0.7 * stalk_m
        for other in marks
    )
    return mark.is_site and not is_over_another


def _task_marks(view: EpisodeView) -> list[Mark]:
    flown, goal, target = view.episode.flown, view.episode.task.goal, view.entry.result.target
    marks = _waypoint_marks(view)
    if view.path and any(part.name == TAKE_OFF for part in view.unscored):
        marks.append(Mark("take-off", "take-off", vec3(view.path.positions_m[0])))
    if flown is not None:
        marks.append(Mark("start", "start", vec3(flown.positions_m[0])))
    if target and view.target_m:
        marks.append(Mark("target", f"target: {short_name(target)}", view.target_m))
    if goal:
        label = f"goal: {short_name(target)}" if target and view.place_m else "goal"
        marks.append(Mark("goal", label, goal.position_m))
    return marks


def _waypoint_marks(view: EpisodeView) -> list[Mark]:
    """Return a mission's waypoints, named as the story names them. Of many, an even choice."""
    route = view.episode.task.route
    if route is None or view.episode.task.kind != MISSION:
        return []
    ends_m = {
        stage.name: vec3(route.positions_m[stage.last])
        for stage in route.stages
        if stage.name.startswith("waypoint") or stage.name == LANDING
    }
    marks = [Mark("waypoint", name, at_m) for name, at_m in ends_m.items()]
    return marks[:: -math.ceil(len(marks) / _MOST_WAYPOINTS) or 1][::-1]


def _fault_mark(view: EpisodeView) -> Mark | None:
    diagnosis = view.analysed.analysis.diagnosis
    position_m = (diagnosis and diagnosis.position_m) or _position_at_m(view, "fault")
    return Mark("fault", "cause began", position_m, _from_s(view, "fault")) if position_m else None


def _contact_mark(view: EpisodeView) -> Mark | None:
    position_m = view.contact.point_m if view.contact else _position_at_m(view, "contact")
    return Mark("contact", "contact", position_m, _from_s(view, "contact")) if position_m else None


def _place_mark(view: EpisodeView) -> Mark | None:
    diagnosis = view.entry.result.diagnosis
    if diagnosis is None or diagnosis.place_m is None:
        return None
    label = f"went to: {short_name(diagnosis.place)}" if diagnosis.place else "went here instead"
    return Mark("place", label, diagnosis.place_m, _from_s(view, "fault"))


def _position_at_m(view: EpisodeView, kind: str) -> Vec3 | None:
    t_s = view.time_of(kind)
    pose = None if t_s is None else view.pose_at(t_s)
    return vec3(pose.position_m) if pose else None


def _from_s(view: EpisodeView, kind: str) -> float:
    t_s = view.time_of(kind)
    return -math.inf if t_s is None else min(t_s, view.span_s[1])


def short_name(name: str) -> str:
    """Return a name as one short line, since a label cannot wrap."""
    line = " ".join(name.split())
    return line if len(line) <= _MOST_NAME_CHARACTERS else f"{line[: _MOST_NAME_CHARACTERS - 1]}…"
