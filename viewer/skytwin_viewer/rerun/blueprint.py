"""The layout: the twin over its timeline, with the cameras and the analysis beside it."""

from collections.abc import Sequence

import numpy as np
import rerun as rr
import rerun.blueprint as rrb

from skytwin_viewer.model.camera.views import CameraView, overview_of
from skytwin_viewer.model.episode.answers import POLICY_TRACE
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.rerun.cameras import GOAL_PICTURE, depth_path, image_path
from skytwin_viewer.rerun.flight import BODY
from skytwin_viewer.rerun.incremental import TIMELINE, child
from skytwin_viewer.rerun.scene import LANDMARKS, MESH, SPLATS
from skytwin_viewer.rerun.timeline import DECISIONS, EVENTS, LANES, TRACES, plotted
from skytwin_viewer.rerun.verdict import SCORES, STORY, VERDICT

_Part = rrb.View | rrb.Container
_DARK = (18, 22, 30)
_FOLLOW_M = 14.0
_NEARER = 0.8
"""Rerun's eye sees 55 degrees, and flights are framed for 45."""


def blueprint(
    view: EpisodeView, paths: set[str], cameras: Sequence[str], listed: bool
) -> rrb.Blueprint:
    """Return the layout. It has a view only for what the `paths` hold."""
    lanes = sum(path.startswith(LANES) for path in paths)
    left = _stack(
        (rrb.TextDocumentView(origin=VERDICT, name="Verdict", titlebar=False), 1.05),
        (_with_story(_worlds(view, paths, cameras), paths), 6.5 - 0.5 * lanes),
        (_lanes() if lanes else None, 0.3 + 0.5 * lanes),
    )
    right = _stack(
        (_pictures(paths, cameras), 2.6 if len(cameras) < 2 else 4.0),
        (rrb.TextDocumentView(origin=SCORES, name="Scores"), 3.3),
        (_words(paths), 2.1),
    )
    return rrb.Blueprint(
        _stack(
            (rrb.Horizontal(left, right, column_shares=[7, 3]), 8.0),
            (_traces(view, of_policy=False), 1.8),
            (_traces(view, of_policy=True), 1.5),
        ),
        rrb.BlueprintPanel(state="expanded" if listed else "collapsed"),
        rrb.SelectionPanel(state="collapsed"),
        rrb.TimePanel(state="collapsed", timeline=TIMELINE),
    )


def _stack(*rows: tuple[_Part | None, float]) -> rrb.Vertical:
    kept = [(part, share) for part, share in rows if part is not None]
    return rrb.Vertical(*(part for part, _ in kept), row_shares=[share for _, share in kept])


def _with_story(worlds: rrb.Tabs, paths: set[str]) -> _Part:
    """Put the story, if there is one, beside the 3D views."""
    if STORY not in paths:
        return worlds
    story = rrb.TextDocumentView(origin=STORY, name="What it did")
    return rrb.Horizontal(story, worlds, column_shares=[1, 3])


def _worlds(view: EpisodeView, paths: set[str], cameras: Sequence[str]) -> rrb.Tabs:
    scene, flown = view.scene, view.path
    aspect = 1.6 if STORY in paths else 2.2
    framed = overview_of(view.points_m, aspect, scene.mesh if scene else None, view.contact)
    framed = CameraView(
        framed.target_m + _NEARER * (framed.eye_m - framed.target_m), framed.target_m
    )
    sky = scene.sky if scene and SPLATS in paths else None
    fitted = {mount.name for mount in view.episode.mounts if flown}
    # A picture from a camera whose place is not known has none in 3D.
    never = [depth_path(name) for name in cameras]
    never += [image_path(name) for name in cameras if name not in fitted]

    def world(name: str, hidden: list[str], eye: rrb.EyeControls3D) -> rrb.Spatial3DView:
        daylight = sky and SPLATS not in hidden
        return rrb.Spatial3DView(
            origin="/world",
            name=name,
            contents=["+ /world/**", *(f"- {path}" for path in hidden + never)],
            background=[round(255 * c) for c in sky.horizon_rgb] if sky and daylight else _DARK,
            line_grid=not {SPLATS, MESH} & paths,
            eye_controls=eye,
        )

    beneath = [MESH] if SPLATS in paths else []
    views = [world("Overview", beneath, _eye(framed))]
    if flown is not None:
        # Rerun keeps the direction, and the overview's was chosen to face any contact.
        back_m, start_m = framed.eye_m - framed.target_m, flown.positions_m[0]
        behind = CameraView(start_m + _FOLLOW_M * back_m / np.linalg.norm(back_m), start_m)
        views.append(world("Follow", [*beneath, LANDMARKS], _eye(behind, BODY)))
    if {SPLATS, MESH} <= paths:
        views.append(world("Collision mesh", [SPLATS], _eye(framed)))
    return rrb.Tabs(*views, active_tab=0)


def _eye(each: CameraView, following: str | None = None) -> rrb.EyeControls3D:
    return rrb.EyeControls3D(
        kind="orbital",
        position=each.eye_m,
        look_target=each.target_m,
        eye_up=each.up,
        tracking_entity=following,
    )


def _time_axis() -> rrb.TimeAxis:
    """Return an axis that shows the whole flight, however long it comes to be."""
    whole = rr.TimeRange(rr.TimeRangeBoundary.infinite(), rr.TimeRangeBoundary.infinite())
    return rrb.TimeAxis(view_range=whole)


def _lanes() -> rrb.StateTimelineView:
    return rrb.StateTimelineView(
        origin=LANES, name="Stages", titlebar=False, time_view=_time_axis()
    )


def _traces(view: EpisodeView, of_policy: bool) -> rrb.Horizontal | None:
    """Return a row of SkyTwin's own plots, or of the numbers that the policy returned."""
    views = [
        rrb.TimeSeriesView(
            origin=child(TRACES, name),
            name=", ".join(filter(None, (trace.label, trace.unit))),
            axis_x=_time_axis(),
            plot_legend=rrb.PlotLegend(visible=False),
        )
        for name, trace in plotted(view).items()
        if name.startswith(POLICY_TRACE) == of_policy
    ]
    return rrb.Horizontal(*views) if views else None


def _pictures(paths: set[str], cameras: Sequence[str]) -> _Part | None:
    images = {name: image_path(name) for name in cameras}
    depths = {name if len(cameras) > 1 else "depth": depth_path(name) for name in cameras}
    seen, deep = (
        [rrb.Spatial2DView(origin=path, name=name) for name, path in named.items() if path in paths]
        for named in (images | {"goal": GOAL_PICTURE}, depths)
    )
    if len(seen) > 1 and deep:
        return rrb.Tabs(rrb.Grid(*seen, name="Images"), rrb.Grid(*deep, name="Depth"), active_tab=0)
    return rrb.Grid(*seen, *deep) if seen else None


def _words(paths: set[str]) -> rrb.Tabs | None:
    columns = [rrb.encodings.TextLogColumn(kind, visible=True) for kind in ("LogLevel", "Body")]
    events = rrb.TextLogView(
        origin=EVENTS, name="Events", columns=rrb.TextLogColumns(text_log_columns=columns)
    )
    decisions = rrb.TextDocumentView(origin=DECISIONS, name="Policy's answer")
    views = [each for each in (events, decisions) if each.origin in paths]
    return rrb.Tabs(*views, active_tab=0) if views else None
