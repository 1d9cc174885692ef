"""The route, the flown path, the ghosts and the plan, as lines."""

from collections.abc import Iterator, Sequence

import numpy as np

from skytwin_core.geometry.polyline import resample
from skytwin_core.utils.arrays import Image
from skytwin_replay.episode.episode import Decision
from skytwin_viewer.app.scene3d.nodes import LineSegments, segments
from skytwin_viewer.app.scene3d.tracks import drawn_rows, moves_m
from skytwin_viewer.model import palette
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.palette import Rgb

_GHOST_DROP_M, _ROUTE_DROP_M = np.array([0, 0, -0.06]), np.array([0, 0, -0.12])
"""A faithful flight lies on its route. Drawn a hand's width apart, they do not flicker."""


def route_lines(view: EpisodeView) -> Iterator[LineSegments]:
    """Yield the route, dashed and coloured by stage."""
    route = view.episode.task.route
    if route is None:
        return
    dash_m = max(view.area.radius_m / 32, route.length_m / 20_000)
    for stage, stage_m in view.route_stages_m:
        points_m = resample(stage_m, dash_m)
        dashes_m = segments(points_m + _ROUTE_DROP_M)[np.arange(len(points_m) - 1) % 2 == 0]
        yield LineSegments(dashes_m, palette.stage_colour(stage.id), 5.5)


def tie_lines(view: AudienceView) -> Iterator[LineSegments]:
    """Yield the lines that tie the route to its target."""
    if view.target and len(view.target.ties_m):
        yield LineSegments(view.target.ties_m, palette.TIE, 1.5)


def flown_lines(view: EpisodeView, until_s: float = np.inf) -> Iterator[LineSegments]:
    """Yield the flown path, coloured by its distance from the route."""
    if view.episode.flown is None:
        return
    flown = view.episode.flown
    rows = drawn_rows(flown[: int(np.searchsorted(flown.t_s, until_s, side="right"))])
    colours: Rgb | Image = palette.ON_ROUTE
    if error := view.traces.get("error"):
        colours = palette.error_colours(error.values[rows], view.entry.rules.tolerance_m)
    yield LineSegments(flown.positions_m[rows], colours, 3.5)


def ghost_lines(ghosts: Sequence[EpisodeView]) -> Iterator[LineSegments]:
    for number, ghost in enumerate(ghosts):
        if flown := ghost.episode.flown:
            yield LineSegments(moves_m(flown) + _GHOST_DROP_M, palette.ghost_colour(number), 2)


def plan_lines(view: EpisodeView, decision: Decision | None) -> Iterator[LineSegments]:
    """Yield the path along which the current chunk of actions leads."""
    flown, times_s = view.episode.flown, view.step_times_s
    if decision is None or not decision.plan_m or flown is None:
        return
    from_m = flown.pose_at(float(times_s[min(decision.step, len(times_s) - 1)])).position_m
    plan_m = np.vstack([from_m, decision.plan_m])
    yield LineSegments(segments(plan_m), palette.PLAN, 2)
    yield LineSegments.dots(plan_m[1:], palette.PLAN, 7)
