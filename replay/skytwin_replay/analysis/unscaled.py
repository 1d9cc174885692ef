"""Every tolerance is in metres, so nothing is judged in a scene whose units are unknown."""

from skytwin_replay.analysis.analyse import Analysis
from skytwin_replay.analysis.causes import CAUSES
from skytwin_replay.analysis.collisions import reasons
from skytwin_replay.analysis.verdict import Diagnosis
from skytwin_replay.episode.episode import Episode
from skytwin_scene.scene import Scene


def withheld_if_unscaled(analysis: Analysis, episode: Episode, scene: Scene | None) -> Analysis:
    """Withhold every score if the scene has no scale, or had none when it was flown in.

    A failure that no measurement decided still stands.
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
