"""The panels around the 3D view, as HTML for the element with each key's id.

All of it comes from templates that escape what they are given, so users' text stays text.
"""

from typing import Any

import numpy as np

from skytwin_viewer.listing import FACETS, SORTS
from skytwin_viewer.options import Branching
from skytwin_viewer.panels.charts import charts
from skytwin_viewer.panels.html import picture_url, render
from skytwin_viewer.panels.scores import score_table
from skytwin_viewer.panels.timeline import timeline
from skytwin_viewer.shown import Shown
from skytwin_viewer.sight import first_sight, sight
from skytwin_viewer.state import LAYERS, ViewState

_MOST_REPLY_CHARACTERS = 4000


def slow_panels(state: ViewState, branching: Branching | None) -> dict[str, str]:
    """Those that do not move with the playhead."""
    shown, entries = state.shown, state.shelf.entries.values()
    choices = {name: sorted({facet(entry) for entry in entries}) for name, facet in FACETS.items()}
    skipped = [
        item
        for run in state.shelf.runs
        for item in run.skipped
        if item.path.is_file() or run.results
    ]
    panels = {
        "filters": render("filters", query=state.query, choices=choices, sorts=SORTS),
        "episodes": render("episodes", state=state, skipped=skipped),
        "verdict": render("verdict", shown=shown),
        "layers": render("layers", layers=LAYERS),
    }
    if shown is None:
        return panels
    axis = timeline(shown)
    return panels | {
        "legend": render("legend", state=state, shown=shown),
        "lanes": render("lanes", axis=axis),
        "scores": render("scores", table=score_table(shown.entry.result)),
        "traces": render("traces", axis=axis, charts=charts(shown, axis)),
        "notes": render("notes", shown=shown),
        "details": render("details", shown=shown),
        "branch": render("branch", branching=branching),
    }


def sight_panel(shown: Shown, t_s: float, seen_s: float) -> dict[str, str]:
    """`seen_s` is when the newest frame was taken."""
    episode, scene, goal = shown.episode, shown.replay.scene, shown.episode.task.goal
    current = sight(episode, scene, seen_s)
    pictures = list(current.images.items())
    if len(pictures) == 1:
        first = first_sight(episode, scene).images.values()
        pictures = [("first", image) for image in first]
        pictures += [(f"step {shown.step_at(seen_s)}", image) for image in current.images.values()]
    decision = shown.decision_at(t_s)
    return {
        "sight": render(
            "sight",
            sight=current,
            pictures=[(label, picture_url(image)) for label, image in pictures],
            goal_url=picture_url(goal.picture) if goal and goal.picture else None,
            decision=decision,
            reply=decision and decision.reply and decision.reply[:_MOST_REPLY_CHARACTERS],
        )
    }


def now(state: ViewState, branching: bool) -> dict[str, Any]:
    """What changes from frame to frame, as plain values that the page's script puts in place."""
    playback, shown = state.playback, state.shown
    values: dict[str, Any] = {
        "playing": playback.playing or playback.following,
        "following": playback.following,
        "speed": f"{playback.speed:g}",
        "camera": state.camera,
        "layers": sorted(state.layers),
        "message": state.message,
        "branching": branching,
    }
    if shown is None:
        return values
    t_s = playback.t_s
    readings = {
        name: f"{np.interp(t_s, trace.t_s, trace.values):.1f} {trace.unit}"
        for name, trace in shown.traces.items()
    }
    clock = {"time": f"{t_s:.1f} s", "step": f"step {shown.step_at(t_s)}"}
    live = shown.entry.is_live()
    return values | {"episode": shown.entry.id, "t": t_s, "live": live, "text": readings | clock}
