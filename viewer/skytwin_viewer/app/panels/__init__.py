"""The panels around the 3D view, as HTML for the element with each key's id.

All of it comes from templates that escape what they are given, so users' text stays text.
"""

from collections.abc import Sequence
from typing import Any

from skytwin_core.utils.arrays import Image
from skytwin_viewer.app.options import Branching
from skytwin_viewer.app.panels.events import MOST_ROWS, event_filters, event_rows
from skytwin_viewer.app.panels.html import picture_url, render
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.catalog import CatalogSnapshot
from skytwin_viewer.model.episode.answers import reply_text
from skytwin_viewer.model.episode.charts import charts, reading, x_of
from skytwin_viewer.model.episode.observations import (
    CameraImages,
    first_images,
    images_at,
    latest_frames,
)
from skytwin_viewer.model.episode.scores import score_table
from skytwin_viewer.model.episode.story import story_of
from skytwin_viewer.model.episode.timeline import timeline
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.patterns import PatternCache
from skytwin_viewer.model.query import SORTS, query_index_of


def slow_panels(state: ViewState, branching: Branching | None) -> dict[str, str]:
    """Return the panels that do not change with the playhead."""
    view, counts = state.view, query_index_of(state.snapshot).counts
    # An empty folder is no fault here: flights may yet be written to it.
    skipped = [
        item
        for run in state.snapshot.runs
        for item in run.skipped
        if item.path.is_file() or run.results
    ]
    # A row has little room, so it names only what differs between episodes, and is no heading.
    telling = [
        f
        for f in ("run", "split", "task", "scene", "cause")
        if len(counts[f]) > 1 and f != state.query.group
    ]
    panels = {
        "filters": render("filters", query=state.query, counts=counts, sorts=SORTS),
        "episodes": render("episodes", state=state, skipped=skipped, telling=telling),
        "verdict": render("verdict", view=view),
        "layers": render("layers", layers=state.offered_layers),
    }
    if view is None:
        return panels
    axis, events = timeline(view), state.events
    scores = score_table(view.entry.result) if view.entry.result.started else []
    return panels | {
        "legend": render("legend", state=state, view=view),
        "lanes": render("lanes", axis=axis, marks=axis.marks(events)),
        "topics": render("topics", state=state, filters=event_filters(view.events)),
        "events": render("events", rows=event_rows(events), most=MOST_ROWS),
        "scores": render("scores", table=scores),
        "traces": render("traces", axis=axis, charts=charts(view, axis), x_of=x_of),
        "story": render("story", lines=story_of(view.entry.result)),
        "notes": render("notes", view=view),
        "details": render("details", view=view),
        "branch": render("branch", branching=branching, view=view),
    }


def patterns_panel(snapshot: CatalogSnapshot, cache: PatternCache) -> dict[str, str]:
    """Return what the failures share. In a large run this is too slow for a session's loop."""
    runs = zip(snapshot.run_names(), map(cache.of, snapshot.runs), strict=True)
    return {"patterns": render("patterns", runs=runs)}


def seen_at_s(view: EpisodeView, t_s: float) -> float:
    """Return when the picture for a time was taken, or else the time at which to render one."""
    if frames := latest_frames(view.episode, t_s):
        return frames[-1].t_s
    if view.has_step_at(t_s):
        return float(view.step_times_s[view.step_at(t_s)])
    return round(t_s, 1)


def observation_panel(view: EpisodeView, t_s: float, seen_s: float) -> dict[str, str]:
    """Return the panel of what the policy saw. `seen_s` is when the newest frame was taken."""
    episode, scene, goal = view.episode, view.scene, view.episode.task.goal
    current = images_at(episode, scene, seen_s)
    pictures = _labelled(view, current, seen_s)
    decision = view.decision_at(t_s)
    return {
        "observation": render(
            "observation",
            images=current,
            has_camera=bool(episode.mounts or episode.frames),
            has_policy=episode.step_t_s is not None and not episode.metadata.refly,
            pictures=[(label, picture_url(image)) for label, image in pictures],
            goal_url=picture_url(goal.picture) if goal and goal.picture else None,
            decision=decision,
            reply=decision and reply_text(decision),
        )
    }


def _labelled(view: EpisodeView, current: CameraImages, seen_s: float) -> list[tuple[str, Image]]:
    if current.twins:
        pictures = []
        for camera, image in current.images.items():
            name = f"{camera}: " if len(current.images) > 1 else ""
            pictures.append((f"{name}real camera", image))
            pictures += [(f"{name}twin", current.twins[camera])] if camera in current.twins else []
        return pictures
    phase = view.phase_at(seen_s)
    if len(current.images) != 1 or not view.has_step_at(seen_s):
        # From left to right as they point, and then downwards.
        aims = {m.name: (abs(m.pitch_deg) > 60, -m.yaw_deg) for m in view.episode.mounts}
        return sorted(current.images.items(), key=lambda named: aims.get(named[0], (False, 0)))
    first = first_images(view.episode, view.scene).images.values()
    (latest,) = current.images.values()
    return [*(("first", image) for image in first), (phase, latest)]


def now(state: ViewState, busy: Sequence[str] = ()) -> dict[str, Any]:
    """Return what changes in every frame, as plain values for the page's script.

    `busy` names the actions whose work is under way.
    """
    playback, view, query, address = state.playback, state.view, state.query, state.address
    values: dict[str, Any] = {
        "playing": state.is_moving,
        "following": playback.following,
        "speed": f"{playback.speed:g}",
        "camera": state.camera,
        "layers": sorted(state.layers),
        "message": state.message or state.errors.get(view.entry.id if view else "", ""),
        "busy": busy,
        "tab": state.tab,
        "address": str(address),
        # Back undoes a change of these. A search counts once, and not for each letter.
        "visit": repr(
            (
                view and view.entry.id,
                bool(query.text),
                query.only,
                query.group,
                query.sort,
                state.tab,
            )
        ),
    }
    if view is None:
        return values
    t_s = playback.t_s
    readings = {name: reading(view, name, t_s) for name in view.traces | view.whole_traces}
    step, phase = view.step_at(t_s), view.phase_at(t_s)
    # A verdict names the step that a move leads to, so a pause in mid-move names both.
    if view.has_step_at(t_s) and not values["playing"] and view.episode.step_at(t_s) != step:
        phase += f" to {step + 1}"
    clock = {"time": f"{t_s:.1f} s", "step": phase, "branch": step}
    values["fault"] = view.time_of("fault")
    live = view.entry.is_live()
    return values | {"episode": view.entry.id, "t": t_s, "live": live, "text": readings | clock}
