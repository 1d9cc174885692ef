"""An episode of `refly` beside its original, in figures and in words. It holds both tracks."""

from dataclasses import dataclass, replace

from skytwin_replay.analysis.gap.distance import APART_M, APART_S, Gap, gap_between
from skytwin_replay.analysis.gap.response import StepResponse, response_of
from skytwin_replay.analysis.verdict import Diagnosis, Finding
from skytwin_replay.episode.episode import Episode

_SHORT_S = 0.5


@dataclass(frozen=True)
class SideBySide:
    """A flight of the twin, and the original whose setpoints it was given."""

    gap: Gap
    original: StepResponse
    twin: StepResponse
    is_whole: bool
    """False if the twin's flight ended first, so that the gap is of only a part."""


def side_by_side(episode: Episode) -> SideBySide | None:
    """Return the figures of a reflown episode, or None if it ended before its setpoints began."""
    original, flown, info = episode.original, episode.flown, episode.metadata.refly
    if not (original and flown and info and (gap := gap_between(original, flown))):
        return None
    responses = (response_of(episode.commanded, track) for track in (original, flown))
    is_whole = gap.duration_s > info.span_s[1] - info.span_s[0] - _SHORT_S
    return SideBySide(gap, next(responses), next(responses), is_whole)


def gap_sentence(gap: Gap) -> str:
    return (
        f"The twin was {gap.rms_m:.2f} m RMS from the original over {gap.duration_s:.1f} s, and "
        f"{gap.max_m:.2f} m at most."
    )


def parting_sentence(gap: Gap, start_s: float) -> str:
    """Say when two flights parted, on a clock that read `start_s` when they began."""
    if gap.parted_s is None:
        return f"They never parted: they were not over {APART_M:g} m apart for {APART_S:g} s."
    return f"They parted at {start_s + gap.parted_s:.1f} s, by more than {APART_M:g} m."


def with_gap_told(diagnosis: Diagnosis, episode: Episode) -> Diagnosis:
    """Return the diagnosis of a reflown episode, with its gap, lag and overshoot."""
    both, info = side_by_side(episode), episode.metadata.refly
    if both is None or info is None or episode.original is None:
        return diagnosis
    gap, start_s = both.gap, float(episode.original.t_s[0])
    parted_s = None if gap.parted_s is None else start_s + gap.parted_s
    parting = parting_sentence(gap, start_s)
    if gap.parted_s is not None:
        parting += f" That is {info.span_s[0] + gap.parted_s:.1f} s on the original's clock."
    findings = [
        Finding("gap", parting, t_s=parted_s),
        Finding("gap", _compared(both, "Lag behind the setpoints", "lag_s", "s")),
        Finding("gap", _compared(both, "Overshoot", "overshoot_m", "m")),
    ]
    if diagnosis.cause == "none" and not (episode.task.route or episode.task.is_search):
        diagnosis = replace(diagnosis, summary=gap_sentence(gap))
    else:
        findings.insert(0, Finding("gap", gap_sentence(gap)))
    return replace(diagnosis, findings=(*findings, *diagnosis.findings))


def _compared(both: SideBySide, label: str, name: str, unit: str) -> str:
    values = [getattr(response, name) for response in (both.twin, both.original)]
    why = (both.twin.why_unknown | both.original.why_unknown).get(name, "")
    if values == [None, None]:
        return f"{label}: unknown. {why}"
    twin, original = ("unknown" if value is None else f"{value:.2f} {unit}" for value in values)
    return f"{label}: {twin} in the twin, and {original} in the original. {why}".strip()
