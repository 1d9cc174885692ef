"""A flight that its policy's server cut short says nothing of how the policy would have done."""

from dataclasses import replace

from skytwin_replay.analysis.analyse import Analysis
from skytwin_replay.analysis.diagnosis.system import ended_by
from skytwin_replay.analysis.metrics.registry import metric_named
from skytwin_replay.episode.episode import Episode

_NO_SCORES = "There are no scores, because the policy's server failed. Fly it again."


def withheld_if_server_failed(analysis: Analysis, episode: Episode) -> Analysis:
    """Return the analysis without its scores, if the server ended the flight. A crash stands."""
    diagnosis, ended = analysis.diagnosis, ended_by(episode)
    if diagnosis is None or ended is None or ended.cause != "server_error":
        return analysis
    findings = tuple(f for f in diagnosis.findings if f.kind != "official_misleads")
    if diagnosis.cause == "none":  # The task was done so far, but the policy had not finished.
        diagnosis = replace(diagnosis, cause=ended.cause, summary=ended.text, layer=ended.layer)
        step = None if ended.t_s is None else episode.step_at(ended.t_s)
        diagnosis = replace(diagnosis, step=step, t_s=ended.t_s)
        findings = tuple(f for f in findings if f.kind != ended.cause)
    # The metrics of any flight still hold for the part that was flown.
    kept = {n: v for n, v in analysis.metrics.items() if metric_named(n).applies_to == "flights"}
    return replace(
        analysis,
        success=None if diagnosis.cause == "server_error" else analysis.success,
        metrics=dict.fromkeys(analysis.metrics) | kept,
        official=None,
        diagnosis=replace(diagnosis, findings=findings),
        notes=(*analysis.notes, _NO_SCORES),
    )
