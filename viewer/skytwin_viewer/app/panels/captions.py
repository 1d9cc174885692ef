"""The captions of a presentation, as HTML for the element with each key's id."""

from functools import lru_cache
from typing import Any

from skytwin_viewer.app.panels.html import picture_url, render
from skytwin_viewer.app.presentation import PresentationClip, Presenter, off_route_m
from skytwin_viewer.model.audience import facts
from skytwin_viewer.model.audience.crash import crash_in_words
from skytwin_viewer.model.audience.verdict import key_to_signs, plain_story, plain_verdict
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.audience.words import plain_stage
from skytwin_viewer.model.camera.storyboard import Phase
from skytwin_viewer.model.episode.observations import MESH_ONLY, images_at, last_clear_sight_s
from skytwin_viewer.model.episode.story import status_of

_FADE_S = 0.7
_TRACKS = {
    "estimated": "where it thought it was",
    "commanded": "where it was told to go",
    "original": facts.ORIGINAL,
}


def captions(presenter: Presenter, clip: PresentationClip, view: AudienceView) -> dict[str, Any]:
    state, speed = presenter.state, clip.storyboard.speed
    phase, t_s = clip.at(presenter.clock_s)
    count = len(state.snapshot.entries)
    tracks = [name for name in _TRACKS if name in state.layers and name in view.other_tracks]
    return {
        "title": render("title", view=view, facts=facts, place=presenter.place, of=count),
        "legend": render("key", view=view, facts=facts, tracks={n: _TRACKS[n] for n in tracks}),
        "stages": render("stages", stages=_stages(view, t_s, phase)),
        "callout": _callout(view, phase, t_s if phase == "pause" else 0.0),
        "now": {
            "phase": phase,
            "dark": presenter.clock_s > clip.lasts_s - _FADE_S or presenter.clock_s == 0,
            "clock": f"{int(round(t_s, 1))} s",
            "speed": f"{speed}× speed" if phase == "flight" and speed > 1 else "",
            "share": round(presenter.clock_s / clip.lasts_s, 3),
        },
    }


@lru_cache(maxsize=2)
def _callout(view: AudienceView, phase: Phase, t_s: float) -> str:
    lines = plain_story(view)
    return render(
        "callout",
        phase=phase,
        verdict=plain_verdict(view),
        crash="" if view.crash_s is None else crash_in_words(view),
        off_m=off_route_m(view, t_s),
        figures=facts.figures(view),
        lines=lines,
        key=key_to_signs(lines),
    )


def inset(view: AudienceView, seen_s: float, has_crashed: bool) -> dict[str, str]:
    """Return the first camera's picture. A real camera's has the twin's beside it."""
    seen_s = last_clear_sight_s(view.episode, view.scene, view.span_s[1]) if has_crashed else seen_s
    seen = images_at(view.episode, view.scene, seen_s)
    label = facts.picture_label(seen.origin, has_crashed * (view.span_s[1] - seen_s))
    camera = next(iter(seen.images), None)
    pictures = []
    if camera is not None and seen.origin != MESH_ONLY:
        pictures.append((label, seen.images[camera]))
    if camera in seen.twins:
        pictures.append(("the same view in the 3D model", seen.twins[camera]))
    urls = [(label, picture_url(image)) for label, image in pictures]
    return {"inset": render("inset", pictures=urls)}


def _stages(view: AudienceView, t_s: float, phase: Phase) -> list[tuple[str, str]]:
    """Return each stage's name and status. Its result is shown only once it has been flown."""
    rows = []
    for stage in view.stages:
        status: str = status_of(view.entry.result, stage)
        if stage.span_s is None or t_s < stage.span_s[0]:
            status = "ahead"
        elif t_s < stage.span_s[1] and phase != "closing":
            status = "failed" if (phase, status) == ("pause", "failed") else "current"
        rows.append((plain_stage(stage.name), status))
    return rows
