"""The Why panel: a probe's findings, and one step's changed inputs with their answers."""

import binascii
import math
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.runs.probes.result import ProbedAnswer, ProbedStep, StoredPicture
from skytwin_viewer.app.options import Branching
from skytwin_viewer.app.panels.html import picture_url, render
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.entries import Entry
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.probes import heat_shares, is_flown_by


@dataclass(frozen=True)
class AnswerRow:
    """An answer, with the input that was changed for it beside the original."""

    answer: ProbedAnswer
    length_m: float
    pictures: list[str]
    """URLs: the original, if there was one, and then the changed picture."""
    words: list[tuple[str, str]]
    """The instruction in pieces, each `same`, `del` or `ins`."""


def why_panels(state: ViewState, branching: Branching | None) -> dict[str, str]:
    if (view := state.view) is None:
        return {}
    probes, step = state.probes, state.asked and state.asked.probed
    flew = [is_flown_by(view.episode, probe.policy) for probe in probes.whole]
    own = [probe for probe, it in zip(probes.whole, flew, strict=True) if it is not False]
    found = sum(len(probe.findings) for probe in own)
    return {
        "found": str(found) if found else "•" if probes.steps else "",
        "findings": render("findings", view=view, probes=probes, flew=flew),
        "probe": render(
            "probe",
            view=view,
            state=state,
            branching=branching,
            elsewhere=_elsewhere(state, view),
            is_flown_by=is_flown_by,
        ),
        "answers": _answers(step) if step else "",
    }


def _elsewhere(state: ViewState, view: EpisodeView) -> list[Entry]:
    """Return the run's other episodes in which a probe of the whole run has a step."""
    found = [
        entry
        for probe in state.probes.whole
        for step in probe.steps
        for entry in state.snapshot.flights_of(step.task_id)
        if entry.result.name == step.episode and entry.run is view.entry.run
    ]
    return [entry for entry in dict.fromkeys(found) if entry.id != view.entry.id]


def _answers(step: ProbedStep) -> str:
    return render(
        "answers",
        step=step,
        seen_url=_url(step.answers[0].picture),
        shares=heat_shares(step.heat_map).tolist() if step.heat_map else [],
        rows=[_row(step, answer) for answer in step.answers],
    )


def _row(step: ProbedStep, answer: ProbedAnswer) -> AnswerRow:
    original = step.answers[0]
    before = {
        "image": original.picture,
        "first_image": step.first_image,
        "prompt": step.goal_picture,
    }
    pair = (before[answer.input], answer.picture) if answer.input in before else ()
    return AnswerRow(
        answer,
        length_m=sum(map(math.dist, answer.path_m, answer.path_m[1:])),
        pictures=list(filter(None, map(_url, pair))) if answer.picture else [],
        words=_changed_words(original.prompt or "", answer.prompt) if answer.prompt else [],
    )


def _changed_words(before: str, after: str) -> list[tuple[str, str]]:
    """Return the pieces of an instruction. One that is mostly new follows the old one whole."""
    old, new = before.split(), after.split()
    matcher = SequenceMatcher(None, old, new)
    if matcher.ratio() < 0.6:
        return [("del", before), ("ins", after)]
    pieces = []
    for change, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        was, now = " ".join(old[old_from:old_to]), " ".join(new[new_from:new_to])
        pieces += [("same", was)] if change == "equal" else [("del", was), ("ins", now)]
    return [(kind, text) for kind, text in pieces if text]


def _url(picture: StoredPicture | None) -> str | None:
    with suppress(SkyTwinError, binascii.Error):
        return picture_url(picture.load()) if picture else None
    return None
