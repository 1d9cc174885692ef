"""The captions of a presentation, as HTML for the element with each key's id."""

from typing import Any

from skytwin_viewer.app.panels.html import picture_url, render
from skytwin_viewer.app.presentation import PresentationClip, Presenter, off_route_m
from skytwin_viewer.model.camera.storyboard import Phase
from skytwin_viewer.model.episode.observations import MESH_ONLY, images_at
from skytwin_viewer.model.episode.scores import score_table
from skytwin_viewer.model.episode.story import status_of, told_story
from skytwin_viewer.model.episode.view import EpisodeView

_FADE_S = 0.7


def captions(presenter: Presenter, clip: PresentationClip, view: EpisodeView) -> dict[str, Any]:
    state, result = presenter.state, view.entry.result
    phase, t_s = clip.at(presenter.clock_s)
    speed = clip.storyboard.speed
    scores = [row for row in score_table(result) if row.ours != "–" and row.label != "Success"]
    return {
        "title": render("title", view=view, place=presenter.place, of=len(state.snapshot.entries)),
        "legend": render("legend", state=state, view=view),
        "stages": render("stages", stages=_stages(view, t_s, phase)),
        "callout": render(
            "callout",
            view=view,
            phase=phase,
            off_m=off_route_m(view, t_s),
            scores=scores[:5],
            lines=told_story(result),
        ),
        "now": {
            "phase": phase,
            "dark": presenter.clock_s > clip.lasts_s - _FADE_S or presenter.clock_s == 0,
            "clock": f"{t_s - view.span_s[0]:.0f} s",
            "speed": f"{speed}× speed" if phase == "flight" and speed > 1 else "",
            "share": round(presenter.clock_s / clip.lasts_s, 3),
        },
    }


def inset(view: EpisodeView, seen_s: float) -> dict[str, str]:
    """Return the first camera's picture. A real camera's has the twin's beside it."""
    seen = images_at(view.episode, view.scene, seen_s)
    camera = next(iter(seen.images), None)
    pictures = []
    if camera in seen.twins:
        pictures = [("The real camera", seen.images[camera]), ("The twin", seen.twins[camera])]
    elif camera is not None and seen.origin != MESH_ONLY:
        label = "What the policy saw" if seen.exact else "Its camera, rendered in the twin"
        pictures = [(label, seen.images[camera])]
    urls = [(label, picture_url(image)) for label, image in pictures]
    return {"inset": render("inset", pictures=urls)}


def _stages(view: EpisodeView, t_s: float, phase: Phase) -> list[tuple[str, str]]:
    """Return each stage's name and status. Its result is shown only once it has been flown."""
    rows = []
    for stage in view.stages:
        status: str = status_of(view.entry.result, stage)
        if stage.span_s is None or t_s < stage.span_s[0]:
            status = "ahead"
        elif t_s < stage.span_s[1] and phase != "closing":
            status = "failed" if (phase, status) == ("pause", "failed") else "current"
        rows.append((stage.name, status))
    return rows
