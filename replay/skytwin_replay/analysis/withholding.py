"""Withholding the scores that would mislead: in a scene with no scale, or after a server failed."""

from dataclasses import replace

from skytwin_replay.analysis.analyse import Analysis
from skytwin_replay.analysis.causes import CAUSES
from skytwin_replay.analysis.collisions import reasons
from skytwin_replay.analysis.diagnosis.system import ended_by
from skytwin_replay.analysis.metrics.registry import metric_named
from skytwin_replay.analysis.verdict import Diagnosis
from skytwin_replay.episode.episode import Episode
from skytwin_scene.scene import Scene

_NO_SCORES = "There are no scores, because the policy's server failed. Fly it again."


def withheld_if_unscaled(analysis: Analysis, episode: Episode, scene: Scene | None) -> Analysis:
    """Withhold every score if the scene has no scale, or had none when it was flown in.

    Every tolerance is in metres. A failure that no measurement decided still stands.
    """
    if scene is not None and not scene.scaled:
        lack = f"the scene {scene.name} has no scale yet"
        why = (
            f"There are no scores, because {scene.name} is unscaled: its units are not metres. "
            "Measure a known distance in `skytwin scene edit`, or import it again with --between "
            "and --distance. Then fly again."
        )
    elif episode.metadata.scene_scaled is False:
        lack = f"the scene {episode.scene} had no scale when this was flown"
        why = f"There are no scores, because {lack}. Fly again."
    else:
        return analysis
    success, diagnosis = None, analysis.diagnosis
    if diagnosis and diagnosis.cause in CAUSES and not CAUSES[diagnosis.cause].is_measured:
        success = False
        diagnosis = Diagnosis(
            diagnosis.cause, diagnosis.summary, diagnosis.layer, diagnosis.step, diagnosis.t_s
        )
    elif diagnosis:
        diagnosis = Diagnosis("unknown", f"Not scored: {lack}.")
    metrics, notes = dict.fromkeys(analysis.metrics), (*analysis.notes, why)
    return Analysis(success, metrics, None, diagnosis, None, None, notes, None, reasons.UNSCALED)


def withheld_if_server_failed(analysis: Analysis, episode: Episode) -> Analysis:
    """Return the analysis without its scores, if the server ended the flight.

    Such a flight says nothing of how the policy would have done. A crash still stands.
    """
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
