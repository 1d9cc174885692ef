"""Every tolerance is in metres, so nothing is judged in a scene whose units are unknown."""

from skytwin_replay.analysis import Analysis
from skytwin_replay.verdict import Diagnosis
from skytwin_scene.scene import Scene

_NOT_BY_DISTANCE = ("policy_error", "policy_stall", "server_error", "link_lost", "takeover")


def withheld_if_unscaled(analysis: Analysis, scene: Scene | None) -> Analysis:
    """Then it has no score, but a failure that no measurement decided still stands."""
    if scene is None or scene.scaled:
        return analysis
    success, diagnosis = None, analysis.diagnosis
    if diagnosis and diagnosis.cause in _NOT_BY_DISTANCE:
        success = False
        diagnosis = Diagnosis(
            diagnosis.cause, diagnosis.summary, diagnosis.layer, diagnosis.step, diagnosis.t_s
        )
    elif diagnosis:
        diagnosis = Diagnosis("unknown", f"Not scored: the scene {scene.name} has no scale yet.")
    why = (
        f"There are no scores, because {scene.name} is unscaled: its units are not metres. "
        "Measure a known distance in `skytwin scene edit`, or import it again with --between and "
        "--distance. Then fly again."
    )
    notes = (*analysis.notes, why)
    return Analysis(success, dict.fromkeys(analysis.metrics), None, diagnosis, None, None, notes)
