"""The panels around the 3D view, as HTML for the element with each key's id.

All of it comes from templates that escape what they are given, so users' text stays text.
"""

from typing import Any

from skytwin_core.utils.arrays import Image
from skytwin_viewer.app.options import Branching
from skytwin_viewer.app.panels.events import MOST_ROWS, event_filters, event_rows
from skytwin_viewer.app.panels.html import picture_url, render
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.catalog import CatalogSnapshot
from skytwin_viewer.model.episode.answers import words_of
from skytwin_viewer.model.episode.charts import charts, reading, x_of
from skytwin_viewer.model.episode.observations import (
    CameraImages,
    first_sight,
    latest_frames,
    sight,
)
from skytwin_viewer.model.episode.scores import score_table
from skytwin_viewer.model.episode.story import story_of
from skytwin_viewer.model.episode.timeline import timeline
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.patterns import PatternCache
from skytwin_viewer.model.query import SORTS, catalogue_of


def slow_panels(state: ViewState, branching: Branching | None) -> dict[str, str]:
    """Those that do not move with the playhead."""
    shown, counts = state.shown, catalogue_of(state.shelf).counts
    # An empty folder is no fault here: flights may yet be written to it.
    skipped = [
        item
        for run in state.shelf.runs
        for item in run.skipped
        if item.path.is_file() or run.results
    ]
    panels = {
        "filters": render("filters", query=state.query, counts=counts, sorts=SORTS),
        "episodes": render("episodes", state=state, skipped=skipped),
        "verdict": render("verdict", shown=shown),
        "layers": render("layers", layers=state.offered_layers),
    }
    if shown is None:
        return panels
    axis, moments = timeline(shown), state.moments
    scores = score_table(shown.entry.result) if shown.entry.result.started else []
    return panels | {
        "legend": render("legend", state=state, shown=shown),
        "lanes": render("lanes", axis=axis, marks=axis.marks(moments)),
        "topics": render("topics", state=state, filters=event_filters(shown.moments)),
        "events": render("events", rows=event_rows(moments), most=MOST_ROWS),
        "scores": render("scores", table=scores),
        "traces": render("traces", axis=axis, charts=charts(shown, axis), x_of=x_of),
        "story": render("story", lines=story_of(shown.entry.result)),
        "notes": render("notes", shown=shown),
        "details": render("details", shown=shown),
        "branch": render("branch", branching=branching, shown=shown),
    }


def patterns_panel(shelf: CatalogSnapshot, cache: PatternCache) -> dict[str, str]:
    """Return what the failures share. In a large run this is too slow for a session's loop."""
    runs = zip(shelf.run_names(), map(cache.of, shelf.runs), strict=True)
    return {"patterns": render("patterns", runs=runs)}


def seen_at_s(shown: EpisodeView, t_s: float) -> float:
    """When the picture on show at a time was taken, or the time at which to render one."""
    if frames := latest_frames(shown.episode, t_s):
        return frames[-1].t_s
    if shown.has_step_at(t_s):
        return float(shown.step_times_s[shown.step_at(t_s)])
    return round(t_s, 1)


def sight_panel(shown: EpisodeView, t_s: float, seen_s: float) -> dict[str, str]:
    """`seen_s` is when the newest frame was taken."""
    episode, scene, goal = shown.episode, shown.replay.scene, shown.episode.task.goal
    current = sight(episode, scene, seen_s)
    pictures = _labelled(shown, current, seen_s)
    decision = shown.decision_at(t_s)
    return {
        "sight": render(
            "sight",
            sight=current,
            has_camera=bool(episode.mounts or episode.frames),
            has_policy=episode.step_t_s is not None,
            pictures=[(label, picture_url(image)) for label, image in pictures],
            goal_url=picture_url(goal.picture) if goal and goal.picture else None,
            decision=decision,
            reply=decision and words_of(decision),
        )
    }


def _labelled(shown: EpisodeView, current: CameraImages, seen_s: float) -> list[tuple[str, Image]]:
    if current.twins:
        pictures = []
        for camera, image in current.images.items():
            name = f"{camera}: " if len(current.images) > 1 else ""
            pictures.append((f"{name}real camera", image))
            pictures += [(f"{name}twin", current.twins[camera])] if camera in current.twins else []
        return pictures
    phase = shown.phase_at(seen_s)
    if len(current.images) != 1 or not shown.has_step_at(seen_s):
        # From left to right as they point, and then downwards.
        aims = {m.name: (abs(m.pitch_deg) > 60, -m.yaw_deg) for m in shown.episode.mounts}
        return sorted(current.images.items(), key=lambda named: aims.get(named[0], (False, 0)))
    first = first_sight(shown.episode, shown.replay.scene).images.values()
    (latest,) = current.images.values()
    return [*(("first", image) for image in first), (phase, latest)]


def now(state: ViewState, is_branching: bool) -> dict[str, Any]:
    """What changes from frame to frame, as plain values that the page's script puts in place."""
    playback, shown = state.playback, state.shown
    values: dict[str, Any] = {
        "playing": playback.playing or playback.following,
        "following": playback.following,
        "speed": f"{playback.speed:g}",
        "camera": state.camera,
        "layers": sorted(state.layers),
        "message": state.message,
        "branching": is_branching,
    }
    if shown is None:
        return values
    t_s = playback.t_s
    readings = {name: reading(shown, name, t_s) for name in shown.traces | shown.whole_traces}
    step, phase = shown.step_at(t_s), shown.phase_at(t_s)
    # A verdict names the step that a move leads to, so a pause in mid-move names both.
    if shown.has_step_at(t_s) and not values["playing"] and shown.episode.step_at(t_s) != step:
        phase += f" to {step + 1}"
    clock = {"time": f"{t_s:.1f} s", "step": phase, "branch": step}
    values["fault"] = shown.time_of("fault")
    live = shown.entry.is_live()
    return values | {"episode": shown.entry.id, "t": t_s, "live": live, "text": readings | clock}
